//! Freestanding x86_64 images.

use crate::area::Area;

pub const AREA: Area = Area {
    name: "image",
    ..Area::EMPTY
};
