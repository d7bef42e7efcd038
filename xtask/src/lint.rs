//! rustfmt, clippy and rustdoc, with warnings denied.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::area::{Crate, HOST};

/// Selections that clippy accepts and rustdoc does not.
const CLIPPY_ONLY: &[&str] = &["--all-targets", "--tests", "--benches", "--examples"];

/// Runs every check, even after one fails, and names those that did.
pub fn check(sh: &Shell, crates: &[Crate]) -> Result<()> {
    let mut failed = String::new();
    for krate in crates {
        let _dir = sh.push_dir(krate.dir);
        eprintln!("In {}:", krate.dir);
        for check in checks(sh, krate) {
            if check.run().is_err() {
                failed += &format!("\n    in {}: {check}", krate.dir);
            }
        }
    }
    ensure!(failed.is_empty(), "these found faults:{failed}");
    Ok(())
}

/// rustfmt once, then clippy and rustdoc for each target and feature set.
fn checks<'a>(sh: &'a Shell, krate: &Crate) -> Vec<Cmd<'a>> {
    let mut checks = vec![cmd!(sh, "cargo fmt --check")];
    let args = krate.args;
    for &target in krate.targets {
        let target = (target != HOST).then(|| format!("--target={target}"));
        for features in krate.features {
            let features = (!features.is_empty()).then(|| format!("--features={features}"));
            let build: &Vec<_> = &target.iter().chain(&features).collect();
            checks.push(cmd!(sh, "cargo clippy --quiet {build...} {args...} -- -D warnings"));

            let args = args.iter().filter(|arg| !CLIPPY_ONLY.contains(arg));
            let doc = cmd!(sh, "cargo doc --quiet --no-deps {build...} {args...}");
            checks.push(doc.env("RUSTDOCFLAGS", "-D warnings"));
        }
    }
    checks
}
