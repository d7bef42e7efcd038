//! Blocking-style I/O over epoll.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "net",
    ..Area::EMPTY
};
