//! The platform where there is no `std`: one scheduler, interrupts, and no unwinding.

mod stacks;
#[cfg(feature = "trace")]
pub mod trace_sink;

use super::{ALREADY_RUNNING, Port};
use crate::arch;
use crate::hint::{SHORTCUTS, unlikely};
use crate::kernel::platform::{Lock, Platform};
use crate::kernel::{Scheduler, Task, scheduler};
use crate::time::Instant;
use core::cell::Cell;
use core::convert::Infallible;
use core::mem;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering, compiler_fence};
pub use stacks::guard_stacks_with;

/// Logs an error, if there is a log. The format must suit both defmt and core.
macro_rules! report {
    ($format:literal $(, $argument:expr)*) => {{
        #[cfg(feature = "defmt")]
        defmt::error!($format $(, $argument)*);
        #[cfg(not(feature = "defmt"))]
        let _ = || ($($argument,)*);
    }};
}
pub(crate) use report;

pub struct Native;

/// At most this many spawns in a row take their time of birth from one reading of the clock.
const BIRTHS_PER_READING: usize = 16;

#[repr(C)]
pub struct State {
    /// One while the fast path is allowed, or else zero. Any context may clear it.
    is_quiet: AtomicU8,
    /// One while nothing but mail is pending, or else zero.
    is_settled: AtomicU8,
    has_rung: AtomicBool,
    /// The id of the next task for whose birth the clock is read.
    next_reading: Cell<usize>,
    /// The latest reading of the clock by a task.
    latest: Cell<Instant>,
    /// It changes in a critical section, so that a handler sees all of it or none.
    port: Cell<Option<&'static dyn Port>>,
}

struct Shared(Scheduler);

// SAFETY: any context but a task's touches only the inbox and the atomics; see `Port`.
unsafe impl Sync for Shared {}

static SCHEDULER: Shared = Shared(Scheduler::new());

/// The scheduler must be running.
#[inline]
fn port(scheduler: &Scheduler) -> &dyn Port {
    // SAFETY: `run_on` sets it for the length of the run.
    unsafe { scheduler.platform.port.get().unwrap_unchecked() }
}

/// Has the clock read for the next birth.
#[inline(always)]
fn forget_reading(scheduler: &Scheduler) {
    if SHORTCUTS {
        scheduler.platform.next_reading.set(scheduler.next_id().into());
    }
}

#[inline(always)]
pub fn run_on<T>(port: &dyn Port, body: impl FnOnce() -> T) -> T {
    let scheduler = scheduler();
    // SAFETY: the port is forgotten before this returns. The scheduler was stopped, and nothing
    // unwinds between `enter` and `leave`.
    unsafe {
        let port = mem::transmute::<&dyn Port, &'static dyn Port>(port);
        let is_stopped = critical_section::with(
            #[inline(always)]
            |_| {
                let is_stopped = scheduler.platform.port.get().is_none();
                is_stopped.then(|| scheduler.platform.port.set(Some(port))).is_some()
            },
        );
        assert!(is_stopped, "{}", ALREADY_RUNNING);
        forget_reading(scheduler);
        arch::enter();
        let Ok(value) = scheduler.run(body);
        arch::leave();
        critical_section::with(|_| scheduler.platform.port.set(None));
        value
    }
}

#[inline]
pub fn request_poll(scheduler: &Scheduler) {
    scheduler.platform.has_rung.store(true, Ordering::Relaxed);
    Native::request_reschedule(scheduler);
}

#[inline]
pub fn is_wake_pending(scheduler: &Scheduler) -> bool {
    scheduler.platform.is_quiet.load(Ordering::Relaxed) == 0
}

/// Every one is the same lock.
pub struct CriticalSection;

// SAFETY: that is the contract of the `critical-section` crate.
unsafe impl Lock for CriticalSection {
    const NEW: Self = Self;

    #[inline(always)]
    fn with<T>(&self, action: impl FnOnce() -> T) -> T {
        critical_section::with(|_| action())
    }

    #[inline(always)]
    unsafe fn with_nested<T>(&self, action: impl FnOnce() -> T) -> T {
        action()
    }
}

// SAFETY: `arch` forbids blocking in a handler and on another core, and no port unwinds.
unsafe impl Platform for Native {
    type State = State;
    const STATE: State = State {
        is_quiet: AtomicU8::new(0),
        is_settled: AtomicU8::new(0),
        has_rung: AtomicBool::new(false),
        next_reading: Cell::new(0),
        latest: Cell::new(Instant::ZERO),
        port: Cell::new(None),
    };
    type Lock = CriticalSection;
    type Notice = ();
    type Panic = Infallible;
    const HAS_INTERRUPTS: bool = true;

    #[inline]
    fn scheduler() -> &'static Scheduler {
        &SCHEDULER.0
    }

    #[inline]
    unsafe fn scheduler_of(_task: &Task) -> &'static Scheduler {
        scheduler()
    }

    #[inline]
    fn may_block(_scheduler: &Scheduler) -> bool {
        arch::blocking_forbidden() == 0
    }

    #[inline]
    fn may_switch(scheduler: &Scheduler) -> bool {
        arch::blocking_test()(scheduler.platform.is_quiet.load(Ordering::Relaxed).into())
    }

    #[inline(always)]
    fn request_reschedule(scheduler: &Scheduler) {
        if SHORTCUTS {
            scheduler.platform.is_settled.store(0, Ordering::Relaxed);
        }
        scheduler.platform.is_quiet.store(0, Ordering::Relaxed);
    }

    #[inline]
    fn notify(scheduler: &'static Scheduler) {
        // The critical section that it is called in orders it.
        scheduler.platform.is_quiet.store(0, Ordering::Relaxed);
    }

    #[inline(always)]
    fn allow_fast_path(scheduler: &Scheduler) -> bool {
        let State { is_quiet, is_settled, has_rung, .. } = &scheduler.platform;
        if SHORTCUTS {
            is_settled.store(1, Ordering::Relaxed);
        }
        is_quiet.store(1, Ordering::Relaxed);
        // The alarm's handler is on this core, and the inbox's lock orders a `notify`.
        compiler_fence(Ordering::SeqCst);
        let must_poll = has_rung.load(Ordering::Relaxed);
        if must_poll {
            unlikely();
            has_rung.store(false, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
        }
        must_poll
    }

    #[inline(always)]
    fn may_switch_after(scheduler: &Scheduler, deliver: impl FnOnce() -> bool) -> bool {
        let State { is_quiet, is_settled, .. } = &scheduler.platform;
        let passes = arch::blocking_test();
        if passes(is_quiet.load(Ordering::Relaxed).into()) {
            return true;
        }
        unlikely();
        // It is read again, since the alarm may ring before the critical section.
        let allow = || is_quiet.store(is_settled.load(Ordering::Relaxed), Ordering::Relaxed);
        passes(is_settled.load(Ordering::Relaxed).into())
            && critical_section::with(
                #[inline(always)]
                |_| deliver().then(allow).is_some(),
            )
    }

    #[inline]
    fn poll(scheduler: &Scheduler) {
        scheduler.expire_timers(Self::now(scheduler));
    }

    #[inline]
    fn idle(scheduler: &Scheduler, deadline: Instant) {
        arch::check_before_idle();
        forget_reading(scheduler);
        port(scheduler).idle(deadline);
    }

    #[inline(always)]
    fn now(scheduler: &Scheduler) -> Instant {
        let now = port(scheduler).now();
        if SHORTCUTS {
            scheduler.platform.latest.set(now);
        }
        now
    }

    /// Reading a timer would add a tenth to a spawn.
    #[inline]
    fn recent_time(scheduler: &Scheduler) -> Instant {
        let State { next_reading, latest, .. } = &scheduler.platform;
        if SHORTCUTS {
            if next_reading.get() != scheduler.next_id().into() {
                return latest.get();
            }
            unlikely();
            next_reading.set(next_reading.get().wrapping_add(BIRTHS_PER_READING));
        }
        Self::now(scheduler)
    }

    #[inline(always)]
    fn now_anywhere() -> Instant {
        #[cold]
        fn outside_a_task() -> Instant {
            let now = critical_section::with(|_| scheduler().platform.port.get().map(Port::now));
            now.unwrap_or_else(|| scheduler().refuse())
        }
        scheduler().try_task().map_or_else(outside_a_task, |_| Self::now(scheduler()))
    }

    #[inline]
    fn set_alarm(scheduler: &Scheduler, deadline: Instant) {
        port(scheduler).set_alarm(deadline);
    }

    #[inline]
    fn report_deadlock(scheduler: &Scheduler) {
        if cfg!(feature = "defmt") {
            super::report_deadlock(scheduler);
        }
    }

    /// If this is a no_std library in a program that unwinds, a panic aborts here, since unwinding
    /// further would free what other tasks still borrow.
    #[inline(always)]
    fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Infallible> {
        struct Abort;
        impl Drop for Abort {
            fn drop(&mut self) {
                panic!("without cokern's `std` feature, a panic cannot unwind out of a task");
            }
        }
        let abort = Abort;
        let value = action();
        mem::forget(abort);
        Ok(value)
    }

    fn resume(panic: Infallible) -> ! {
        match panic {}
    }
}
