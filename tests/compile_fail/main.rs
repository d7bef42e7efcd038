//! What must not compile: each line of `cases.rs` that ends in `//~ CODE` gets that error, and no
//! other line gets any.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Runs cargo in a project of one file. Returns its messages, and the project's folder.
fn cargo(file: &str, args: &[&str], rustflags: &str) -> (String, PathBuf) {
    let root = env!("CARGO_MANIFEST_DIR");
    let projects = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile_fail");
    let project = projects.join(file);
    let manifest = format!(
        "[package]\nname = '{file}'\nedition = '2024'\n[workspace]\n\
         [lib]\npath = '{root}/tests/compile_fail/{file}.rs'\n\
         [dependencies]\ncokern = {{ path = '{root}' }}\n"
    );
    std::fs::create_dir_all(&project).unwrap();
    std::fs::write(project.join("Cargo.toml"), manifest).unwrap();
    std::fs::copy(Path::new(root).join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args([args[0], "--offline", "--message-format=short", "--color=never"])
        .args(&args[1..])
        .envs([("CARGO_TARGET_DIR", "../target"), ("RUSTFLAGS", rustflags)])
        .current_dir(&project)
        .output()
        .unwrap();
    (String::from_utf8_lossy(&output.stderr).into(), project)
}

#[test]
fn a_pool_whose_size_would_wrap_is_refused_in_a_release_build() {
    let (log, _) = cargo("huge_pools", &["check", "--release"], "");
    assert_eq!(log.matches("larger than the address space").count(), 3, "{log}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn no_value_stays_in_an_apx_register_across_a_switch() {
    // Keeps the flag from the build scripts, which have to run here.
    const TARGET: &str = "--target=x86_64-unknown-linux-gnu";
    const APX: &str = "-Ctarget-cpu=diamondrapids";
    let (log, project) =
        cargo("apx", &["rustc", "--release", TARGET, "--", "--emit=asm=apx.s"], APX);
    let assembly = std::fs::read_to_string(project.join("apx.s")).expect(&log);
    let function = assembly.split("\nlive_across_a_switch:").nth(1).unwrap();
    let function = function.split(".cfi_endproc").next().unwrap();
    assert!(
        function.contains("arch3cpu6switch") && !function.contains("cokern_switch"),
        "{function}"
    );

    let (log, _) = cargo("apx", &["rustc", "--release", TARGET, "--", APX], "");
    assert!(log.contains("built for APX and cokern is not"), "{log}");
}

#[test]
fn unsound_programs_are_refused() {
    let (log, _) = cargo("cases", &["check", "--features=cokern/std"], "");
    let expected: BTreeSet<_> = (1..)
        .zip(include_str!("cases.rs").lines())
        .filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1)))
        .collect();
    let found: BTreeSet<_> = log
        .lines()
        .filter_map(|line| {
            let (number, rest) = line.split_once("cases.rs:")?.1.split_once(':')?;
            let rest = rest.split_once(": error")?.1;
            let code = rest.strip_prefix('[').map_or("lifetime", |rest| &rest[..5]);
            Some((number.parse::<usize>().ok()?, code))
        })
        .collect();
    assert!(!expected.is_empty());
    assert_eq!(found, expected, "{log}");
}
