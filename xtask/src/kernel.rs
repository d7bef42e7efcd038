//! The kernel crate on the host.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "kernel",
    ..Area::EMPTY
};
