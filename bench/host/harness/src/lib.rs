//! What every contender shares: the workloads' definitions and the meter.
//!
//! A contender is a program that takes `ROW LOAD` and prints one figure. It calls [`start`], sets the
//! workload up, loops over [`rounds`], calls [`tick`] for each operation that it has really done, and
//! ends with [`finish`], which refuses a figure whose ticks do not add up.

mod meter;
mod rows;
mod system;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use meter::{TIME_LIMIT, UNSUPPORTED, finish, median, next_batch, rounds, start, unsupported};
pub use rows::{BURST, FAN_OUT, Measure, Needs, PENDING_TIMERS, ROWS, Row};

/// The environment variable that picks cokern's clock: `real`, `virtual` or `stopped`.
pub const CLOCK: &str = "BENCH_CLOCK";
/// A deadline that no run reaches.
pub const FAR: Duration = Duration::from_secs(3600);
/// The sleep whose lateness is measured.
pub const NAP: Duration = Duration::from_micros(100);

/// Operations done so far. Only one thread at a time writes it.
#[unsafe(no_mangle)]
static TICKS: AtomicU64 = AtomicU64::new(0);

/// Counts one operation.
#[inline(always)]
pub fn tick() {
    add_ticks(1);
}

/// Counts many operations, for loops so short that a [`tick`] in each would show.
#[inline(always)]
pub fn add_ticks(count: u64) {
    TICKS.store(ticks() + count, Relaxed);
}

/// Operations counted so far.
#[inline(always)]
pub fn ticks() -> u64 {
    TICKS.load(Relaxed)
}

/// Ticks when dropped: proof that a cancelled task was cleaned up.
pub struct TickOnDrop;

impl Drop for TickOnDrop {
    fn drop(&mut self) {
        tick();
    }
}

/// The next of a fixed pseudo-random sequence, from `least` to `least + span` microseconds.
fn scattered(least: u64, span: u64) -> Duration {
    static STATE: AtomicU64 = AtomicU64::new(1);
    let state = STATE.load(Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
    STATE.store(state, Relaxed);
    Duration::from_micros(least + (((state >> 32) * span) >> 32))
}

/// A random timeout that no run reaches, from one to sixty minutes.
pub fn far_timeout() -> Duration {
    scattered(60_000_000, 3_540_000_000)
}

/// A random timeout short enough that so many waiters keep a scheduler busy.
pub fn near_timeout(waiters: usize) -> Duration {
    scattered(20, waiters as u64 / 16)
}

/// Starts a thread on a second core that offers 0, 1, 2 and so on, tagged with its `index`, for ever.
pub fn feed_from_thread(index: usize, mut try_send: impl FnMut(u64) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        system::move_to_second_core();
        for count in 0.. {
            while !try_send(count << 8 | index as u64) {
                std::thread::yield_now();
            }
        }
    });
}

/// Checks that the messages of each [`feed_from_thread`] arrive once and in order.
#[derive(Default)]
pub struct Arrivals([u64; 16]);

impl Arrivals {
    /// Checks and counts one message.
    #[inline]
    pub fn check(&mut self, message: u64) {
        let expected = &mut self.0[message as u8 as usize];
        assert!(message >> 8 == *expected);
        *expected += 1;
        tick();
    }
}

/// Evaluates `$body` with `$kind` as one of eight constants, so that tasks run different machine code.
#[macro_export]
macro_rules! with_kind {
    ($kind:ident = $index:expr, $body:expr) => {
        $crate::with_kind!($kind, $index, $body, 0 1 2 3 4 5 6 7)
    };
    ($kind:ident, $index:expr, $body:expr, $($value:literal)*) => {
        match $index % 8 {
            $($value => {
                const $kind: usize = $value;
                $body
            })*
            _ => unreachable!(),
        }
    };
}

/// Costs no instruction, but keeps the compiler from merging two kinds of code or making a tail call.
#[inline(always)]
pub fn mark<const KIND: usize>() {
    // SAFETY: the template is only a comment.
    unsafe { std::arch::asm!("/* {} */", const KIND, options(nomem, nostack, preserves_flags)) }
}

/// Runs `$body` under eight real calls, whose code is particular to `$kind`.
#[macro_export]
macro_rules! eight_deep {
    ($kind:expr, $body:expr) => {
        $crate::eight_deep!($kind, $body, 1 2 3 4 5 6 7 8)
    };
    ($kind:expr, $body:expr,) => { $body };
    ($kind:expr, $body:expr, $level:tt $($rest:tt)*) => {
        $crate::call::<{ $kind }, _>(
            #[inline(always)]
            || $crate::eight_deep!($kind, $body, $($rest)*),
        )
    };
}

/// One level of [`eight_deep`].
#[inline(never)]
pub fn call<const KIND: usize, T>(body: impl FnOnce() -> T) -> T {
    let value = body();
    mark::<KIND>();
    value
}
