//! The port for Cortex-M, on SysTick. [`systick_port!`](crate::systick_port) starts it.

use crate::port::{self, Port};
use crate::{Duration, Instant, arch};

const CONTROL: *mut u32 = 0xE000_E010 as *mut u32;
const RELOAD: *mut u32 = 0xE000_E014 as *mut u32;
const COUNT: *mut u32 = 0xE000_E018 as *mut u32;
const HANDLER_CONTROL: *mut usize = 0xE000_ED24 as *mut usize;

/// Counting the core's clock, with the interrupt on.
const RUNNING: u32 = 0b111;
/// Set when the counter reaches zero, and cleared by reading it.
const WRAPPED: u32 = 1 << 16;
/// The counter's full range, in cycles.
const PERIOD: u32 = 1 << 24;
/// A shorter period would often end before the full one is put back.
const SHORTEST: u32 = 64;

/// The counter counts down, and always reloads to its full range. An alarm skips it to a low
/// count, and moves `end` back by as much.
///
/// The time is `end - (count * cycle + shortfall) / 2^32`.
struct Clock {
    /// When the counter will reach zero, in microseconds.
    end: u64,
    /// In 2^-32 microseconds, as is the length of a `cycle`.
    shortfall: u32,
    cycle: u32,
}

static mut CLOCK: Clock = Clock { end: 0, shortfall: 0, cycle: 0 };

#[inline(always)]
fn count() -> u32 {
    // SAFETY: reading the counter has no side effect.
    unsafe { COUNT.read_volatile() }
}

/// Whether the counter has reached zero since this was last asked.
#[inline(always)]
fn has_wrapped() -> bool {
    // SAFETY: only the clock reads the flag, so it counts each wrap once.
    unsafe { CONTROL.read_volatile() & WRAPPED != 0 }
}

/// Zero belongs to the period that is ending, so a new one is not read until it has begun.
#[inline(always)]
fn await_reload() {
    while count() == 0 {}
}

/// Makes the counter wrap in `cycles`, and clears the flag.
#[cfg_attr(not(tiny), inline(always))]
fn restart(cycles: u32) {
    // SAFETY: the port owns SysTick.
    unsafe {
        RELOAD.write_volatile(cycles - 1);
        COUNT.write_volatile(0);
        await_reload();
        RELOAD.write_volatile(PERIOD - 1);
    }
}

impl Clock {
    #[inline(always)]
    fn with<T>(body: impl FnOnce(&mut Self) -> T) -> T {
        let clock = &raw mut CLOCK;
        // SAFETY: one core uses the port, its interrupts are masked, and no `body` nests.
        arch::masked(
            #[inline(always)]
            || body(unsafe { &mut *clock }),
        )
    }

    /// The counter, with `end` brought up to date.
    #[cfg_attr(not(tiny), inline(always))]
    fn count(&mut self) -> u32 {
        let count = count();
        if has_wrapped() { self.wrap() } else { count }
    }

    #[cold]
    #[inline(never)]
    fn wrap(&mut self) -> u32 {
        self.postpone(PERIOD as i32);
        await_reload();
        count()
    }

    #[inline(always)]
    fn time_at(&self, count: u32) -> u64 {
        let left = u64::from(count) * u64::from(self.cycle) + u64::from(self.shortfall);
        self.end - (left >> 32)
    }

    #[cfg_attr(not(tiny), inline(always))]
    fn now(&mut self) -> Instant {
        let count = self.count();
        Instant::from_micros(self.time_at(count))
    }

    /// Moves the end of the period.
    #[cfg_attr(not(tiny), inline)]
    #[cfg_attr(tiny, inline(never))]
    fn postpone(&mut self, cycles: i32) {
        let left = i64::from(self.shortfall) - i64::from(cycles) * i64::from(self.cycle);
        self.end = self.end.wrapping_sub((left >> 32) as u64);
        self.shortfall = left as u32;
    }

    /// Makes the counter wrap in `cycles`. It was at `earlier` a moment ago.
    #[inline(always)]
    fn skip(&mut self, earlier: u32, cycles: u32) {
        let latest = count();
        restart(cycles);
        // This also counts a wrap since `earlier`, whose flag is now gone.
        let mut later_by = (cycles + earlier.wrapping_sub(latest) % PERIOD).wrapping_sub(earlier);
        // If that took so long that the short period was loaded twice, the alarm has rung.
        if has_wrapped() {
            restart(PERIOD);
            later_by = later_by.wrapping_add(PERIOD);
        }
        self.postpone(later_by as i32);
    }
}

/// A clock and an alarm on SysTick, with no periodic tick: it interrupts at a deadline, and
/// when its 24 bits run out.
pub struct SysTick<Idle = fn(Instant)> {
    /// Cycles in a microsecond, with 16 binary places.
    rate: u32,
    sleep: Idle,
}

impl SysTick {
    /// Starts the clock, given the core's frequency. For firmware that defines the handlers
    /// itself; [`systick_port!`](crate::systick_port) does both.
    ///
    /// # Safety
    /// Nothing else may use SysTick, and only this core may use the port. The `SysTick` handler
    /// must call [`SysTick::interrupt`].
    ///
    /// # Panics
    /// If `hz` is less than a million.
    #[inline(always)]
    pub unsafe fn start(hz: u32) -> Self {
        assert!(hz >= 1_000_000, "give the core's clock in Hz, at least 1 MHz");
        let cycle = ((1_000_000 << 32) / u64::from(hz)).min(u32::MAX.into()) as u32;
        // SAFETY: the caller gives us SysTick. Enabling a fault only changes who handles it.
        Clock::with(
            #[inline(always)]
            |clock| unsafe {
                RELOAD.write_volatile(PERIOD - 1);
                CONTROL.write_volatile(RUNNING);
                // A second start carries on from the time that the first has reached.
                let end = clock.now().as_micros();
                restart(PERIOD);
                (clock.end, clock.shortfall) = (end, 0);
                // Volatile, or the compiler keeps a flag for it, and tests that in every `now`.
                (&raw mut clock.cycle).write_volatile(cycle);
                clock.postpone(PERIOD as i32);
                if arch::FAULT_ENABLE != 0 {
                    HANDLER_CONTROL
                        .write_volatile(HANDLER_CONTROL.read_volatile() | arch::FAULT_ENABLE);
                }
            },
        );
        Self {
            rate: ((u64::from(hz) << 16) / 1_000_000) as u32,
            sleep: |_| arch::wait_for_interrupt(),
        }
    }

    /// The body of the `SysTick` handler.
    #[inline]
    pub fn interrupt() {
        Clock::with(Clock::count);
        port::alarm();
    }

    /// Adds time that SysTick did not count, because an idle hook stopped its clock.
    pub fn advance(slept: Duration) {
        Clock::with(|clock| {
            clock.end = (Instant::from_micros(clock.end) + slept).as_micros();
        });
        port::alarm();
    }

    /// Replaces `wfi` with `hook`, which is given the next deadline when no task is ready.
    ///
    /// It runs with interrupts masked, so no wake is lost before it sleeps; a pending interrupt
    /// still ends `wfi`, and is handled when the hook returns. It may return at any time.
    pub fn with_idle<Idle: Fn(Instant)>(self, hook: Idle) -> SysTick<Idle> {
        SysTick { rate: self.rate, sleep: hook }
    }
}

// SAFETY: the clock never falls, every wrap calls `alarm`, and `idle` checks while masked.
unsafe impl<Idle: Fn(Instant)> Port for SysTick<Idle> {
    #[inline]
    fn now(&self) -> Instant {
        Clock::with(Clock::now)
    }

    fn set_alarm(&self, deadline: Instant) {
        Clock::with(|clock| {
            let count = clock.count();
            let micros = deadline.as_micros().saturating_sub(clock.time_at(count));
            let Ok(micros) = u32::try_from(micros) else { return };
            let cycles = (u64::from(micros) * u64::from(self.rate)) >> 16;
            // Otherwise the wrap that is coming anyway serves as an early alarm.
            if cycles < count.into() {
                clock.skip(count, (cycles as u32).max(SHORTEST));
            }
        });
    }

    fn idle(&self, deadline: Instant) {
        port::sleep_unless_woken(|| (self.sleep)(deadline));
    }
}

/// Panics, naming the task, if the fault being handled is a stack overflow. Otherwise returns.
///
/// Call it first in a `HardFault` handler: an overflow in a critical section arrives there.
#[inline]
pub fn report_overflow() {
    arch::report_overflow();
}

/// The body of the fault handler that [`systick_port!`](crate::systick_port) defines.
#[doc(hidden)]
#[inline]
pub fn fault() {
    report_overflow();
    // With this handler off, the instruction faults again, into the user's `HardFault`.
    // SAFETY: that only changes who handles the fault.
    unsafe {
        HANDLER_CONTROL.write_volatile(HANDLER_CONTROL.read_volatile() & !arch::FAULT_ENABLE)
    };
}

/// Starts the [`SysTick`](crate::ports::cortex_m::SysTick) port, given the core's clock in Hz.
///
/// It defines the `SysTick` handler, and the handler of the fault that an overflow raises:
/// `MemoryManagement` on ARMv7-M, `UsageFault` on ARMv8-M Mainline. Any other fault goes on to
/// `HardFault`. Use it once in a program, on the core that runs the tasks.
///
/// ```ignore
/// let port = cokern::systick_port!(64_000_000);
/// cokern::run_on(&port, first_task);
/// ```
#[macro_export]
macro_rules! systick_port {
    ($hz:expr) => {{
        #[unsafe(export_name = "SysTick")]
        extern "C" fn cokern_systick() {
            $crate::ports::cortex_m::SysTick::interrupt();
        }
        $crate::overflow_handler!();
        let hz: u32 = $hz;
        // SAFETY: the linker allows no other `SysTick` handler.
        unsafe { $crate::ports::cortex_m::SysTick::start(hz) }
    }};
}

/// Defines `overflow_handler!`, which is expanded where the profile's `cfg` is not set.
macro_rules! overflow_raises {
    ($($fault:literal)?) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! overflow_handler {
            () => {$(
                #[unsafe(export_name = $fault)]
                extern "C" fn cokern_fault() {
                    $crate::ports::cortex_m::fault();
                }
            )?};
        }
    };
}

#[cfg(cortex_m = "baseline")]
overflow_raises!();
#[cfg(cortex_m = "v7")]
overflow_raises!("MemoryManagement");
#[cfg(cortex_m = "v8")]
overflow_raises!("UsageFault");
