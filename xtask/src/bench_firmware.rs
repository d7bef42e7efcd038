//! cokern beside its peers on Cortex-M.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "bench_firmware",
    ..Area::EMPTY
};
