//! Cortex-M, RISC-V and AArch64.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "firmware",
    ..Area::EMPTY
};
