//! What a user gets.

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::area::{Area, Crate, system_test};
use crate::setup;

const IMAGE: &str = "x86_64-unknown-none";

pub const AREA: Area = Area {
    name: "release",
    packages: &["git", "qemu-system-x86"],
    crates: &[Crate { targets: &[IMAGE], args: &["--lib"], ..Crate::DEFAULT }],
    test: Some(test),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version=1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let kernel = packages.find(|package| package["name"] == "cokern");
    let version = kernel.and_then(|it| it["rust_version"].as_str()).context("no rust-version")?;
    sh.set_var("COKERN_OLDEST_RUST", setup::toolchain(sh, version)?);
    system_test(sh, "release")
}
