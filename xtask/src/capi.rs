//! The C library and its hooks.

use anyhow::{Result, bail};
use xshell::Shell;

use crate::area::Area;

pub const AREA: Area = Area {
    name: "capi",
    ..Area::EMPTY
};

/// `cargo xtask capi`.
pub fn command(_sh: &Shell, _args: &[String]) -> Result<()> {
    bail!("not written yet")
}
