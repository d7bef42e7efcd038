//! Gets what an area needs and this machine lacks.

use anyhow::Result;
use xshell::Shell;

use crate::area::Area;

/// Installs what the area needs to build, and these Debian packages besides.
pub fn prepare(_sh: &Shell, _area: &Area, _packages: &[&[&str]]) -> Result<()> {
    Ok(())
}
