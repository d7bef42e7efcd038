//! The runner and xtask itself.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "tools",
    ..Area::EMPTY
};
