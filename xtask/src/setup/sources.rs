//! Where parts of Rust come from: rustup, or else conda-forge.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use rig::paths;

/// An unreachable server can keep rustup waiting for ever.
const RUSTUP_SECONDS: &str = "120";

static RUSTUP_FAILED: AtomicBool = AtomicBool::new(false);

/// Runs rustup unless the user forbids it or it has failed before.
/// The caller looks for itself at what that has brought.
pub fn rustup(sh: &Shell, args: &[&str]) -> Result<()> {
    let may_ask = match sh.var("COKERN_TARGETS").unwrap_or_default().to_lowercase().trim() {
        "" | "rustup" => !RUSTUP_FAILED.load(Relaxed),
        "source" => false,
        other => bail!("COKERN_TARGETS is `{other}`, not `rustup` or `source`"),
    };
    let command = cmd!(sh, "timeout --foreground {RUSTUP_SECONDS} rustup {args...}");
    if may_ask && command.run().is_err() {
        RUSTUP_FAILED.store(true, Relaxed);
    }
    Ok(())
}

/// Installs these packages, and nothing that they depend on, in a directory named for the first.
pub fn conda_forge(sh: &Shell, packages: &[&str], version: &str) -> Result<PathBuf> {
    let prefix = paths::target_dir().join(format!("{}-{version}", packages[0]));
    let complete = prefix.join("complete");
    if !complete.exists() {
        sh.remove_path(&prefix)?;
        cmd!(sh, "micromamba create --yes --quiet --no-deps --prefix {prefix} --override-channels --channel conda-forge")
            .args(packages.iter().map(|package| format!("{package}={version}")))
            .ignore_stdout()
            .run()?;
        sh.write_file(complete, "")?;
    }
    Ok(prefix)
}
