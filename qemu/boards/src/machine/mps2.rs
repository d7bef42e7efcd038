//! The first CMSDK timer of the MPS2 boards.

use super::write;

const AN505: bool = cfg!(machine = "an505");

pub const HZ: u32 = if AN505 { 20_000_000 } else { 25_000_000 };
pub const BASE: usize = if AN505 { 0x5000_0000 } else { 0x4000_0000 };
pub const INTERRUPT: u16 = if AN505 { 3 } else { 8 };

const CONTROL: usize = 0x0;
const VALUE: usize = 0x4;
const RELOAD: usize = 0x8;
const ACKNOWLEDGE: usize = 0xC;
const RUN_WITH_INTERRUPT: u32 = 0b1001;

pub fn start(ticks: u32) {
    write(RELOAD, u32::MAX);
    write(VALUE, ticks);
    write(CONTROL, RUN_WITH_INTERRUPT);
}

pub fn stop() {
    write(CONTROL, 0);
    write(ACKNOWLEDGE, 1);
}
