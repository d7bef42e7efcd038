//! Task dumps, debuggers and traces.

use anyhow::{Result, bail};
use xshell::Shell;

use crate::area::Area;

pub const AREA: Area = Area {
    name: "debug",
    ..Area::EMPTY
};

/// `cargo xtask trace`.
pub fn command(_sh: &Shell, _args: &[String]) -> Result<()> {
    bail!("not written yet")
}
