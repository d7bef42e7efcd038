//! The nRF51's TIMER0.

use super::write;

pub const HZ: u32 = 16_000_000;
pub const BASE: usize = 0x4000_8000;
pub const INTERRUPT: u16 = 8;

const START: usize = 0x000;
const STOP: usize = 0x004;
const CLEAR: usize = 0x00C;
const EXPIRED: usize = 0x140;
const ENABLE_INTERRUPTS: usize = 0x304;
const WIDTH: usize = 0x508;
const PRESCALER: usize = 0x510;
const COMPARE: usize = 0x540;

pub fn start(ticks: u32) {
    write(WIDTH, 3);
    write(PRESCALER, 0);
    write(CLEAR, 1);
    write(COMPARE, ticks);
    write(ENABLE_INTERRUPTS, 1 << 16);
    write(START, 1);
}

pub fn stop() {
    write(STOP, 1);
    write(EXPIRED, 0);
}
