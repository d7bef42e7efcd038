//! What must not compile: each line of `cases.rs` that ends in `//~ CODE` gets that error, and no
//! other line gets any.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

#[test]
fn unsound_programs_are_refused() {
    let root = env!("CARGO_MANIFEST_DIR");
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile_fail");
    let manifest = format!(
        "[package]\nname = 'cases'\nedition = '2024'\n[workspace]\n\
         [lib]\npath = '{root}/tests/compile_fail/cases.rs'\n\
         [dependencies]\ncokern = {{ path = '{root}', features = ['std'] }}\n"
    );
    std::fs::create_dir_all(&project).unwrap();
    std::fs::write(project.join("Cargo.toml"), manifest).unwrap();
    std::fs::copy(Path::new(root).join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args([
            "check",
            "--offline",
            "--message-format=short",
            "--color=never",
            "--target-dir=target",
        ])
        .current_dir(&project)
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);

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
