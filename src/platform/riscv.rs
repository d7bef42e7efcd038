//! The port for RISC-V, on the machine timer. [`machine_timer_port!`](crate::machine_timer_port)
//! starts it.

use crate::port::{self, Port};
use crate::{Duration, Instant, arch};
use core::ptr::with_exposed_provenance_mut;

const MICROS_PER_SECOND: u64 = 1_000_000;
/// Leaves room for 2^32 ticks of a second each.
const LAST_EPOCH: u64 = u64::MAX - (MICROS_PER_SECOND << 32);

/// Division is slow, so the time is worked out exactly only when `mtime`'s high word changes.
struct Clock {
    /// The addresses of `mtime` and `mtimecmp`, or zero before the start.
    time: usize,
    compare: usize,
    /// The high word when it was last read, and the microseconds at which it began.
    high: u32,
    epoch: u64,
    /// With 32 binary places: microseconds in a tick, rounded down, and the reverse, rounded up.
    tick: u64,
    rate: u64,
    hz: u64,
    /// Microseconds that the timer did not count.
    slept: u64,
}

static mut CLOCK: Clock =
    Clock { time: 0, compare: 0, high: 0, epoch: 0, tick: 0, rate: 0, hz: 0, slept: 0 };

/// Multiplies by a factor with 32 binary places, and rounds down.
#[inline]
fn scale(count: u32, factor: u64) -> u64 {
    let count = u64::from(count);
    count * (factor >> 32) + ((count * u64::from(factor as u32)) >> 32)
}

impl Clock {
    #[inline(always)]
    fn with<T>(body: impl FnOnce(&mut Self) -> T) -> T {
        let clock = &raw mut CLOCK;
        // SAFETY: one hart uses the port, its interrupts are masked, and no `body` nests.
        arch::masked(|| body(unsafe { &mut *clock }))
    }

    /// The low and the high word of `mtime`. They belong together if the high one is `self.high`.
    #[inline]
    fn read(&self) -> (u32, u32) {
        let words = with_exposed_provenance_mut::<u32>(self.time);
        // SAFETY: `start`'s caller vouched for the address.
        unsafe { (words.read_volatile(), words.add(1).read_volatile()) }
    }

    /// The low word of `mtime`, with `high` and `epoch` brought up to date.
    #[inline(always)]
    fn count(&mut self) -> u32 {
        loop {
            match self.read() {
                (low, high) if high == self.high => return low,
                (_, high) => self.begin(high),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn now_slowly() -> Instant {
        Self::with(|clock| {
            let count = clock.count();
            clock.time_at(count)
        })
    }

    #[cold]
    #[inline(never)]
    fn begin(&mut self, high: u32) {
        let ticks = u64::from(high) << 32;
        let (seconds, rest) = (ticks / self.hz, ticks % self.hz);
        let micros = seconds * MICROS_PER_SECOND + rest * MICROS_PER_SECOND / self.hz;
        (self.high, self.epoch) = (high, micros.saturating_add(self.slept).min(LAST_EPOCH));
    }

    #[inline]
    fn time_at(&self, count: u32) -> Instant {
        Instant::from_micros(self.epoch + scale(count, self.tick))
    }

    #[inline(always)]
    fn set_compare(&mut self, ticks: u64) {
        let words = with_exposed_provenance_mut::<u32>(self.compare);
        if !words.is_null() {
            // SAFETY: `start`'s caller vouched for the address. Half a value is never seen: the
            // interrupt is a level, and is masked until both halves are in.
            unsafe {
                words.write_volatile(ticks as u32);
                words.add(1).write_volatile((ticks >> 32) as u32);
            }
        }
    }
}

/// A clock and an alarm on `mtime` and `mtimecmp`, with no periodic tick.
pub struct MachineTimer<Idle = fn(Instant)> {
    sleep: Idle,
}

impl MachineTimer {
    /// Starts the port on the CLINT at `clint`, whose timer counts at `hz`, and enables
    /// interrupts. For firmware with a trap entry of its own;
    /// [`machine_timer_port!`](crate::machine_timer_port) suits riscv-rt's.
    ///
    /// # Safety
    /// As for [`start_at`](Self::start_at).
    pub unsafe fn start(clint: usize, hz: u32) -> Self {
        // SAFETY: passed on.
        unsafe { Self::start_at(clint + 0xBFF8, clint + 0x4000 + 8 * arch::hart(), hz) }
    }

    /// Like [`start`](Self::start), given the addresses of `mtime` and this hart's `mtimecmp`.
    ///
    /// # Safety
    /// The addresses are right, nothing else uses `mtimecmp`, only this hart uses the port, and
    /// the caller is not in a critical section. The timer's handler must call
    /// [`MachineTimer::interrupt`].
    ///
    /// # Panics
    /// If `hz` is zero.
    pub unsafe fn start_at(time: usize, compare: usize, hz: u32) -> Self {
        assert!(hz > 0, "give the timer's frequency in Hz");
        let hz = u64::from(hz);
        Clock::with(|clock| {
            (clock.time, clock.compare, clock.hz) = (time, compare, hz);
            clock.tick = (MICROS_PER_SECOND << 32) / hz;
            clock.rate = (hz << 32).div_ceil(MICROS_PER_SECOND);
            clock.begin(0);
            clock.set_compare(u64::MAX);
        });
        // SAFETY: passed on.
        unsafe { arch::enable_timer_interrupt() };
        Self { sleep: |_| arch::wait_for_interrupt() }
    }

    /// The body of the machine timer's handler.
    #[inline]
    pub fn interrupt() {
        Clock::with(|clock| clock.set_compare(u64::MAX));
        port::alarm();
    }

    /// Adds time that `mtime` did not count, because an idle hook stopped its clock.
    pub fn advance(slept: Duration) {
        Clock::with(|clock| {
            for micros in [&mut clock.slept, &mut clock.epoch] {
                *micros = (Instant::from_micros(*micros) + slept).as_micros().min(LAST_EPOCH);
            }
        });
        port::alarm();
    }

    /// Replaces `wfi` with `hook`, which is given the next deadline when no task is ready.
    ///
    /// It runs with interrupts masked, so no wake is lost before it sleeps; a pending interrupt
    /// still ends `wfi`, and is handled when the hook returns. It may return at any time.
    pub fn with_idle<Idle: Fn(Instant)>(self, hook: Idle) -> MachineTimer<Idle> {
        MachineTimer { sleep: hook }
    }
}

// SAFETY: the clock never falls, the alarm is a level, and `idle` checks while masked.
unsafe impl<Idle: Fn(Instant)> Port for MachineTimer<Idle> {
    #[inline]
    fn now(&self) -> Instant {
        let now = Clock::with(|clock| {
            let (low, high) = clock.read();
            (high == clock.high).then(|| clock.time_at(low))
        });
        now.unwrap_or_else(Clock::now_slowly)
    }

    fn set_alarm(&self, deadline: Instant) {
        Clock::with(|clock| {
            if deadline == Instant::MAX {
                return clock.set_compare(u64::MAX);
            }
            let count = clock.count();
            // A deadline more than 71 minutes off rings early.
            let delay = deadline.as_micros().saturating_sub(clock.time_at(count).as_micros());
            let ticks = scale(delay.try_into().unwrap_or(u32::MAX), clock.rate) + 1;
            clock.set_compare((u64::from(clock.high) << 32 | u64::from(count)) + ticks);
        });
    }

    fn idle(&self, deadline: Instant) {
        port::sleep_unless_woken(|| (self.sleep)(deadline));
    }
}

/// Panics, naming the task, if the trap being handled is a stack overflow. Otherwise returns.
///
/// Only a trap entry other than [`machine_timer_port!`](crate::machine_timer_port)'s needs it.
#[inline]
pub fn report_overflow() {
    arch::report_overflow();
}

/// Moves riscv-rt's handlers to a guarded stack of their own, and reports overflows, as
/// [`machine_timer_port!`](crate::machine_timer_port) does. For a port on another timer.
///
/// # Safety
/// Only one hart may call it, and not from a handler.
///
/// # Panics
/// If `mtvec` is not riscv-rt's direct trap entry.
#[inline]
pub unsafe fn use_handler_stack() {
    // SAFETY: passed on.
    unsafe { arch::use_handler_stack() };
}

/// Starts the [`MachineTimer`](crate::ports::riscv::MachineTimer) port beside riscv-rt, and
/// enables interrupts. Give it the timer's frequency, and either `clint` or `mtime` and `mtimecmp`.
///
/// It defines the `MachineTimer` handler, and moves all of riscv-rt's handlers to a stack of
/// their own. It needs `unsafe`, for the reasons given at
/// [`start_at`](crate::ports::riscv::MachineTimer::start_at).
///
/// ```ignore
/// let port = unsafe { cokern::machine_timer_port!(10_000_000, clint = 0x0200_0000) };
/// cokern::run_on(&port, first_task);
/// ```
#[macro_export]
macro_rules! machine_timer_port {
    ($hz:expr, clint = $clint:expr) => {
        $crate::machine_timer_port!(@start($clint, $hz))
    };
    ($hz:expr, mtime = $time:expr, mtimecmp = $compare:expr) => {
        $crate::machine_timer_port!(@start_at($time, $compare, $hz))
    };
    (@$start:ident $arguments:tt) => {{
        #[unsafe(export_name = "MachineTimer")]
        extern "C" fn cokern_machine_timer() {
            $crate::ports::riscv::MachineTimer::interrupt();
        }
        $crate::ports::riscv::use_handler_stack();
        $crate::ports::riscv::MachineTimer::$start $arguments
    }};
}
