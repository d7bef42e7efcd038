//! What the images share: a driver for the PIT, as a source of real interrupts, and a stopwatch.
#![no_std]

use cokern::Duration;
use cokern_x86::{Error, Interrupt, Trigger};
use core::cell::Cell;
use critical_section::Mutex;
use x86_64::instructions::port::Port;

/// The PIT's line, on every board.
pub const TIMER_LINE: usize = 2;

#[derive(Clone, Copy)]
struct Countdown {
    /// The ticks that are left once the 16-bit counter has run out.
    later: u64,
    handler: fn(),
}

static COUNTDOWN: Mutex<Cell<Option<Countdown>>> = Mutex::new(Cell::new(None));

/// A one-shot timer that has nothing to do with the kernel's alarm.
pub struct Timer {
    _interrupt: Interrupt,
}

impl Timer {
    /// Takes the PIT's line.
    pub fn open() -> Result<Self, Error> {
        let _interrupt = Interrupt::register(TIMER_LINE, Trigger::Edge, || {
            match critical_section::with(|section| COUNTDOWN.borrow(section).take()) {
                Some(Countdown { later: 0, handler }) => handler(),
                Some(Countdown { later, handler }) => count_down(later, handler),
                None => {}
            }
        })?;
        Ok(Self { _interrupt })
    }

    /// Calls `handler` in an interrupt, once, in place of any that was still to come.
    pub fn after(&self, delay: Duration, handler: fn()) {
        count_down((delay.as_nanos() * 1_193_182).div_ceil(1_000_000_000) as u64, handler);
    }
}

/// Starts the PIT, whose output then stays low for `ticks` and high afterwards.
pub fn start_pit(ticks: u16) {
    // SAFETY: the runtime has finished with the PIT, which reaches no memory.
    unsafe {
        Port::new(0x43).write(0x30_u8);
        ticks.to_le_bytes().into_iter().for_each(|byte| Port::new(0x40).write(byte));
    }
}

fn count_down(ticks: u64, handler: fn()) {
    let now = ticks.clamp(2, 0xffff);
    critical_section::with(|section| {
        COUNTDOWN
            .borrow(section)
            .set(Some(Countdown { later: ticks.saturating_sub(now), handler }));
        start_pit(now as u16);
    });
}

/// The time-stamp counter, which counts instructions under the runner's `--icount 0`.
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86_64 processor has the counter.
    unsafe { core::arch::x86_64::_rdtsc() }
}
