//! rustfmt, clippy and rustdoc, with warnings denied.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::area::{Crate, HOST};

/// Selections that clippy accepts and rustdoc does not.
const CLIPPY_ONLY: &[&str] = &["--all-targets", "--tests", "--benches", "--examples"];

/// Lints the crate for each of its targets and feature sets.
pub fn check(sh: &Shell, krate: &Crate) -> Result<()> {
    let _dir = sh.push_dir(krate.dir);
    eprintln!("In {}:", krate.dir);
    cmd!(sh, "cargo fmt --check").run()?;

    let args = krate.args;
    for &target in krate.targets {
        let target = (target != HOST).then(|| format!("--target={target}"));
        for features in krate.features {
            let features = (!features.is_empty()).then(|| format!("--features={features}"));
            let build: &Vec<_> = &target.iter().chain(&features).collect();
            cmd!(sh, "cargo clippy --quiet {build...} {args...} -- -D warnings").run()?;

            let args = args.iter().filter(|arg| !CLIPPY_ONLY.contains(arg));
            cmd!(sh, "cargo doc --quiet --no-deps {build...} {args...}")
                .env("RUSTDOCFLAGS", "-D warnings")
                .run()?;
        }
    }
    Ok(())
}
