//! Makes this repository's `cokern-runner` the one that cargo and the tests start.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::paths;

/// Builds the runner, puts it first on the shell's `PATH`, and returns its path.
pub fn install(sh: &Shell) -> Result<PathBuf> {
    let target_dir = paths::target_dir();
    let root = sh.push_dir(paths::root());
    cmd!(sh, "cargo build --quiet --package cokern-runner --target-dir {target_dir}")
        .quiet()
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_BUILD_TARGET")
        .run()?;
    drop(root);

    let dir = target_dir.join("debug");
    let runner = dir.join("cokern-runner");
    let path = sh.var_os("PATH").context("PATH is not set")?;
    let dirs = [dir].into_iter().chain(env::split_paths(&path));
    sh.set_var("PATH", env::join_paths(dirs)?);
    Ok(runner)
}

/// Builds `cokern-timeline`, beside the runner, and returns its path.
pub fn install_timeline(sh: &Shell) -> Result<PathBuf> {
    let runner = install(sh)?;
    cmd!(sh, "cargo build --quiet --package cokern-timeline").quiet().run()?;
    Ok(runner.with_file_name("cokern-timeline"))
}
