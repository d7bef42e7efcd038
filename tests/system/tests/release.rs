//! What a user gets: a new project, outside the checkout, runs the demo on Linux and as an image.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rig::paths;
use xshell::{Shell, cmd};

rig::tests![::a_new_project_builds_from_a_package_a_path_and_git];

fn a_new_project_builds_from_a_package_a_path_and_git(sh: &Shell) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();

    let kernel_dir = unpack(sh, ".", "cokern", scratch)?;
    let runtime_dir = unpack(sh, "qemu/x86_64", "cokern-x86", scratch)?;
    let [kernel, runtime] = [&kernel_dir, &runtime_dir].map(|dir| format!("path = {dir:?}"));
    // The packaged runtime asks the registry for the kernel.
    let patch = format!("[patch.crates-io]\ncokern = {{ {kernel} }}\n");
    run_demos(sh, &scratch.join("packaged"), &kernel, &runtime, &patch)?;

    resolve_by_path(sh, &scratch.join("paths"))?;

    let git = format!("git = 'file://{}'", paths::root().display());
    run_demos(sh, &scratch.join("git"), &git, &git, "")?;

    build_with_oldest(sh, &kernel_dir)
}

/// Cargo can take a nested workspace's member for the outer one's, by the order that it reads them in.
fn resolve_by_path(sh: &Shell, project: &Path) -> Result<()> {
    let path = |dir| format!("{{ path = {:?} }}", paths::root().join(dir));
    let (kernel, virtio) = (path("."), path("qemu/x86_64/virtio"));
    let dependencies = format!("cokern = {kernel}\ncokern-virtio = {virtio}");
    write_project(sh, project, "examples/demo.rs", &dependencies)?;
    let _dir = sh.push_dir(project);
    Ok(cmd!(sh, "cargo generate-lockfile --quiet").run()?)
}

/// Builds the package with its `rust-version`, and the lowest dependencies that it allows.
fn build_with_oldest(sh: &Shell, package: &Path) -> Result<()> {
    let _dir = sh.push_dir(package);
    let bin = sh.var("COKERN_OLDEST_RUST").context("`cargo xtask test release` installs that")?;
    let bin = Path::new(&bin);
    let lock = cmd!(sh, "cargo generate-lockfile --quiet -Zdirect-minimal-versions");
    lock.env("RUSTC_BOOTSTRAP", "1").run()?;
    // `cargo check` would not assemble the switch.
    let build = cmd!(sh, "{bin}/cargo build --quiet --features=std,trace,embedded-hal");
    Ok(build.env("RUSTC", bin.join("rustc")).run()?)
}

/// Packages the crate in `dir`, and unpacks it in `scratch`.
fn unpack(sh: &Shell, dir: &str, name: &str, scratch: &Path) -> Result<PathBuf> {
    let _dir = sh.push_dir(dir);
    let flags = ["--quiet", "--allow-dirty", "--no-verify", "--exclude-lockfile"];
    cmd!(sh, "cargo package -p {name} {flags...} --target-dir {scratch}").run()?;
    let id = cmd!(sh, "cargo pkgid {name}").read()?;
    let folder = format!("{name}-{}", id.rsplit(['@', '#']).next().unwrap_or_default());
    cmd!(sh, "tar -xzf {scratch}/package/{folder}.crate -C {scratch}").run()?;
    let unpacked = scratch.join(folder);
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        ensure!(sh.path_exists(unpacked.join(licence)), "{name} is packaged without {licence}");
    }
    Ok(unpacked)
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

fn write_project(sh: &Shell, project: &Path, source: &str, dependencies: &str) -> Result<()> {
    sh.write_file(project.join("src/main.rs"), sh.read_file(source)?)?;
    let manifest =
        format!("[package]\nname = 'newcomer'\nedition = '2024'\n[dependencies]\n{dependencies}");
    Ok(sh.write_file(project.join("Cargo.toml"), manifest)?)
}

fn run_demo(sh: &Shell, project: &Path, source: &str, dependencies: &str) -> Result<()> {
    write_project(sh, project, source, dependencies)?;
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
