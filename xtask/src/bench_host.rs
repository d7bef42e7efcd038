//! cokern beside its peers on Linux.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "bench_host",
    ..Area::EMPTY
};
