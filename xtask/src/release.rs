//! What a user gets: a new project, outside the checkout, runs the demo on Linux and as an image.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::area::{Area, Crate};
use crate::{paths, runner};

const IMAGE: &str = "x86_64-unknown-none";

pub const AREA: Area = Area {
    name: "release",
    packages: &["git", "qemu-system-x86"],
    crates: &[Crate { targets: &[IMAGE], args: &["--lib"], ..Crate::DEFAULT }],
    test: Some(test),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    runner::install(sh)?;
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();

    let kernel = unpack(sh, ".", "cokern", scratch)?;
    let runtime = unpack(sh, "qemu/x86_64", "cokern-x86", scratch)?;
    // The packaged runtime asks the registry for the kernel.
    let patch = format!("[patch.crates-io]\ncokern = {{ {kernel} }}\n");
    run_demos(sh, &scratch.join("packaged"), &kernel, &runtime, &patch)?;

    let git = format!("git = 'file://{}'", paths::root().display());
    run_demos(sh, &scratch.join("git"), &git, &git, "")
}

/// Packages the crate in `dir`, unpacks it in `scratch`, and says how to depend on that.
fn unpack(sh: &Shell, dir: &str, name: &str, scratch: &Path) -> Result<String> {
    let _dir = sh.push_dir(dir);
    let flags = ["--quiet", "--allow-dirty", "--no-verify", "--exclude-lockfile"];
    cmd!(sh, "cargo package -p {name} {flags...} --target-dir {scratch}").run()?;
    let id = cmd!(sh, "cargo pkgid {name}").read()?;
    let folder = format!("{name}-{}", id.rsplit(['@', '#']).next().unwrap_or_default());
    cmd!(sh, "tar -xzf {scratch}/package/{folder}.crate -C {scratch}").run()?;
    Ok(format!("path = '{}'", scratch.join(folder).display()))
}

fn run_demos(sh: &Shell, dir: &Path, kernel: &str, runtime: &str, patch: &str) -> Result<()> {
    let hosted = format!("cokern = {{ {kernel}, features = ['std'] }}\n{patch}");
    run_demo(sh, &dir.join("hosted"), "examples/demo.rs", &hosted)?;

    let project = dir.join("image");
    for file in ["build.rs", ".cargo/config.toml"] {
        sh.write_file(project.join(file), sh.read_file(format!("starters/x86_64/{file}"))?)?;
    }
    let image =
        format!("cokern = {{ {kernel} }}\ncokern-x86 = {{ {runtime} }}\ndefmt = '1'\n{patch}");
    run_demo(sh, &project, "qemu/x86_64/images/src/bin/demo.rs", &image)
}

fn run_demo(sh: &Shell, project: &Path, source: &str, dependencies: &str) -> Result<()> {
    sh.write_file(project.join("src/main.rs"), sh.read_file(source)?)?;
    let manifest =
        format!("[package]\nname = 'newcomer'\nedition = '2024'\n[dependencies]\n{dependencies}");
    sh.write_file(project.join("Cargo.toml"), manifest)?;
    let _dir = sh.push_dir(project);
    let output = cmd!(sh, "cargo run --quiet").env_remove("RUSTFLAGS").stdin("").read()?;
    let mut steps: Vec<_> = output.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    // On a slow machine, one task's late step can overtake another's.
    steps.sort_unstable();
    ensure!(
        steps == ["A-1", "A-2", "B-1", "B-2", "B-3"],
        "{} printed:\n{output}",
        project.display()
    );
    Ok(())
}
