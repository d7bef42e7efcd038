//! Time from the time-stamp counter, and a one-shot alarm from the local APIC's timer.
//!
//! Neither tells its rate, so boot measures both against the PIT, whose rate is fixed.
use crate::apic::Local;
use cokern::Instant;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use x86_64::instructions::port::Port;

const PIT_HERTZ: u64 = 1_193_182;
/// Four milliseconds.
const CALIBRATION_TICKS: u32 = 4773;

/// The cycle count at time zero.
static ORIGIN: AtomicU64 = AtomicU64::new(0);
/// Times 2^64.
static MICROSECONDS_PER_CYCLE: AtomicU64 = AtomicU64::new(0);
/// Of the APIC's timer, times 2^32.
static TICKS_PER_MICROSECOND: AtomicU64 = AtomicU64::new(0);

fn cycles() -> u64 {
    // SAFETY: every x86_64 processor has the counter.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// The time since the clock was calibrated, and zero until then.
#[inline]
pub fn now() -> Instant {
    let elapsed = u128::from(cycles().wrapping_sub(ORIGIN.load(Relaxed)));
    Instant::from_micros(
        ((elapsed * u128::from(MICROSECONDS_PER_CYCLE.load(Relaxed))) >> 64) as u64,
    )
}

/// A deadline beyond the 32-bit timer's reach rings early, and the kernel then sets it again.
pub fn set_alarm(deadline: Instant) {
    if deadline == Instant::MAX {
        return Local::InitialCount.write(0);
    }
    let delay = deadline.as_micros().saturating_sub(now().as_micros());
    let ticks = (u128::from(delay) * u128::from(TICKS_PER_MICROSECOND.load(Relaxed))) >> 32;
    Local::InitialCount.write(u32::try_from(ticks + 1).unwrap_or(u32::MAX));
}

/// The moment at which a falling counter reached a value.
#[derive(Clone, Copy)]
struct Edge {
    count: u32,
    cycles: u64,
}

/// Watches a counter fall several times and keeps the fall that was timed most tightly, since a
/// virtual processor can be stopped at any moment. `None` once the counter has run out.
fn edge(read: impl Fn() -> Option<u32>) -> Option<Edge> {
    let (mut best, mut best_width, mut falls) = (None, u64::MAX, 0);
    let (mut previous_start, mut previous) = (cycles(), read()?);
    while falls < 32 {
        let (start, count, end) = (cycles(), read()?, cycles());
        if count != previous {
            falls += 1;
            let width = end - previous_start;
            if width < best_width {
                (best, best_width) = (Some(Edge { count, cycles: end - width / 2 }), width);
            }
        }
        (previous_start, previous) = (start, count);
    }
    best
}

/// The count of the PIT's first channel, or `None` if it has passed zero.
fn read_pit() -> Option<u32> {
    const LATCH_STATUS_AND_COUNT: u8 = 0xc2;
    const EXPIRED: u8 = 0x80;
    // SAFETY: nothing else uses the PIT during boot.
    let [status, low, high] = unsafe {
        Port::new(0x43).write(LATCH_STATUS_AND_COUNT);
        [(); 3].map(|()| Port::<u8>::new(0x40).read())
    };
    assert!(status != 0xff, "the machine has no PIT to calibrate the clock with");
    (status & EXPIRED == 0).then_some(u16::from_le_bytes([low, high]).into())
}

fn read_timer() -> Option<u32> {
    Some(Local::CurrentCount.read()).filter(|&count| count != 0)
}

/// `None` if the processor was stopped for so long that a counter ran out.
fn calibrate() -> Option<()> {
    const COUNT_DOWN_ONCE: u8 = 0x30;
    // SAFETY: as in `read_pit`. This also ends the periodic tick that firmware leaves running.
    unsafe {
        Port::new(0x43).write(COUNT_DOWN_ONCE);
        Port::new(0x40).write(0xff_u8);
        Port::new(0x40).write(0xff_u8);
    }
    Local::InitialCount.write(u32::MAX);

    let first = [edge(read_pit)?, edge(read_timer)?];
    while first[0].count.checked_sub(read_pit()?)? < CALIBRATION_TICKS {}
    let last = [edge(read_pit)?, edge(read_timer)?];
    let [(pit_ticks, pit_cycles), (timer_ticks, timer_cycles)] = [0, 1].map(|index| {
        let (first, last) = (first[index], last[index]);
        (u128::from(first.count - last.count), u128::from(last.cycles - first.cycles))
    });

    let cycle_hertz = pit_cycles * u128::from(PIT_HERTZ) / pit_ticks;
    let timer_hertz = timer_ticks * cycle_hertz / timer_cycles;
    ORIGIN.store(cycles(), Relaxed);
    MICROSECONDS_PER_CYCLE.store(((1_000_000 << 64) / cycle_hertz) as u64, Relaxed);
    TICKS_PER_MICROSECOND.store(((timer_hertz << 32) / 1_000_000) as u64, Relaxed);
    Some(())
}

pub fn init() {
    while calibrate().is_none() {}
    set_alarm(Instant::MAX);
}
