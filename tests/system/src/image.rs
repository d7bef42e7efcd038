//! Building x86_64 images.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::paths;

pub const TARGET: &str = "x86_64-unknown-none";
pub const IMAGES: &str = "qemu/x86_64/images";
pub const BARE: &str = "qemu/x86_64/bare";
pub const STARTER: &str = "starters/x86_64";
pub const BOARDS: &[&str] = &["microvm", "q35", "pc"];

/// Builds images in `dir`, and returns the directory that they are in.
pub fn build(sh: &Shell, dir: &str, release: bool, selection: &[&str]) -> Result<PathBuf> {
    build_with(sh, dir, if release { "release" } else { "dev" }, selection)
}

/// [`build`], in any of the workspace's profiles.
pub fn build_with(sh: &Shell, dir: &str, profile: &str, selection: &[&str]) -> Result<PathBuf> {
    let _dir = sh.push_dir(dir);
    let folder = if profile == "dev" { "debug" } else { profile };
    // RUSTFLAGS would replace the flags that an image needs.
    cmd!(sh, "cargo build --quiet --profile {profile} {selection...}")
        .env_remove("RUSTFLAGS")
        .quiet()
        .run()?;
    Ok(paths::target_dir().join(TARGET).join(folder))
}
