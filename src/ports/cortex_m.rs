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
/// A shorter period could end before the full one is put back.
const SHORTEST: u32 = 128;

/// The counter always reloads to its full range. An alarm skips it forward, to shortly before
/// it wraps, and moves `origin` back by as much.
#[repr(C)]
struct Clock {
    /// When the present period began, in microseconds.
    origin: u64,
    /// The rest of that, in 2^-32 microseconds.
    fraction: u32,
    /// The length of a cycle, in 2^-32 microseconds.
    cycle: u32,
}

static mut CLOCK: Clock = Clock { origin: 0, fraction: 0, cycle: 0 };

impl Clock {
    #[inline(always)]
    fn with<T>(body: impl FnOnce(&mut Self) -> T) -> T {
        let clock = &raw mut CLOCK;
        // SAFETY: one core uses the port, its interrupts are masked, and no `body` nests.
        arch::masked(|| body(unsafe { &mut *clock }))
    }

    /// How many cycles of its period the counter has counted.
    #[inline(always)]
    fn position() -> u32 {
        // SAFETY: reading the counter has no side effect.
        unsafe { COUNT.read_volatile() }.wrapping_neg() % PERIOD
    }

    /// The time, and the position that it was read at.
    #[inline(always)]
    fn read(&mut self) -> (u64, u32) {
        let mut position = Self::position();
        // SAFETY: only this reads the flag, so each wrap is counted once.
        if unsafe { CONTROL.read_volatile() } & WRAPPED != 0 {
            self.wrap();
            position = Self::position();
        }
        let elapsed = u64::from(position) * u64::from(self.cycle) + u64::from(self.fraction);
        (self.origin.wrapping_add(elapsed >> 32), position)
    }

    #[cold]
    #[inline]
    fn wrap(&mut self) {
        self.shift(PERIOD as i32);
    }

    #[inline]
    fn shift(&mut self, cycles: i32) {
        let sum = i64::from(cycles) * i64::from(self.cycle) + i64::from(self.fraction);
        self.origin = self.origin.wrapping_add_signed(sum >> 32);
        self.fraction = sum as u32;
    }

    /// Makes the counter wrap in `cycles`. It was at `position` a moment ago.
    #[inline(always)]
    fn skip(&mut self, position: u32, cycles: u32) {
        // SAFETY: the port owns SysTick.
        let count = unsafe {
            let count = COUNT.read_volatile();
            RELOAD.write_volatile(cycles - 1);
            COUNT.write_volatile(0);
            while COUNT.read_volatile() == 0 {}
            RELOAD.write_volatile(PERIOD - 1);
            count
        };
        // Counts a wrap since `position` too, whose flag the write has cleared.
        let reached = position + count.wrapping_neg().wrapping_sub(position) % PERIOD;
        self.shift((reached + cycles) as i32 - PERIOD as i32);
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
        Clock::with(|clock| unsafe {
            // A second start carries on from the time that the first has reached.
            if clock.cycle != 0 {
                clock.origin = clock.read().0 + 1;
            }
            clock.cycle = cycle;
            RELOAD.write_volatile(PERIOD - 1);
            COUNT.write_volatile(0);
            CONTROL.write_volatile(RUNNING);
            if arch::FAULT_ENABLE != 0 {
                HANDLER_CONTROL
                    .write_volatile(HANDLER_CONTROL.read_volatile() | arch::FAULT_ENABLE);
            }
        });
        Self {
            rate: ((u64::from(hz) << 16) / 1_000_000) as u32,
            sleep: |_| arch::wait_for_interrupt(),
        }
    }

    /// The body of the `SysTick` handler.
    #[inline]
    pub fn interrupt() {
        now();
        port::alarm();
    }

    /// Adds time that SysTick did not count, because an idle hook stopped its clock.
    pub fn advance(slept: Duration) {
        Clock::with(|clock| {
            let now = Instant::from_micros(clock.read().0);
            let gained = (now + slept).as_micros() - now.as_micros();
            clock.origin = clock.origin.wrapping_add(gained);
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

#[inline]
fn now() -> Instant {
    Instant::from_micros(Clock::with(|clock| clock.read().0))
}

// SAFETY: the clock never falls, every wrap calls `alarm`, and `idle` checks while masked.
unsafe impl<Idle: Fn(Instant)> Port for SysTick<Idle> {
    #[inline]
    fn now(&self) -> Instant {
        now()
    }

    fn set_alarm(&self, deadline: Instant) {
        Clock::with(|clock| {
            let (now, position) = clock.read();
            let micros = deadline.as_micros().saturating_sub(now).min(PERIOD.into());
            let cycles = ((micros * u64::from(self.rate)) >> 16).max(SHORTEST.into());
            // Otherwise the wrap that is coming anyway serves as an early alarm.
            if cycles < u64::from(PERIOD - position) {
                clock.skip(position, cycles as u32);
            }
        });
    }

    fn idle(&self, deadline: Instant) {
        assert!(
            !arch::priority_raised(),
            "a task blocked with interrupts masked by BASEPRI or FAULTMASK"
        );
        arch::check_handler_stack();
        arch::masked(|| {
            if !port::wake_pending() {
                (self.sleep)(deadline);
            }
        });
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
