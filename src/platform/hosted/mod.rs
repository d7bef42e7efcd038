//! The platform where there is `std`: a scheduler on each thread, polling, and unwinding.

pub mod background;
mod budget;
mod heartbeat;
#[cfg(feature = "asan")]
mod leaks;
mod memory;
mod overflow;
mod panics;
mod run;
mod sleep;
pub mod spin;
mod stacks;
pub mod stand_ins;
#[cfg(feature = "trace")]
pub mod trace_sink;
mod trim;
mod unwinding;
mod valgrind;

use super::Port;
use crate::error::{Error, Result};
use crate::kernel::platform::{Lock, Platform};
use crate::kernel::{Scheduler, Task, WaitReason, scheduler};
use crate::time::Instant;
use budget::Budget;
use core::cell::Cell;
pub use panics::{Panic, catch, discard, is_unwinding, resume};
pub use run::{assert_stopped, run_on, run_supervised};
#[cfg(shuttle)]
use shuttle::sync::Mutex;
pub use sleep::unparker;
use sleep::{Notice, Sleep};
#[cfg(not(shuttle))]
use std::sync::Mutex;
use std::sync::{Once, PoisonError};

/// Logs an error. The format must suit both defmt and core.
macro_rules! report {
    ($($line:tt)*) => {
        // `eprintln!` is what the test harness captures, but it panics if stderr is closed.
        drop($crate::platform::hosted::catch(|| std::eprintln!($($line)*)))
    };
}
pub(crate) use report;

pub struct Native;

/// What a simulation decides, beyond what any port does.
pub trait Supervisor {
    /// How many switches may be made before the next poll.
    fn switches_per_poll(&self) -> u32;

    /// Told of a wait for `reason`, or with `None` of a yield. It may unwind the caller.
    fn permit(&self, reason: Option<WaitReason>);

    /// Which of `count` ready tasks runs next.
    fn pick(&self, count: &dyn Fn() -> usize) -> Option<usize>;

    /// As `Platform::note_panic`.
    fn note_panic(&self, task: &Task, is_seen: bool);
}

#[repr(C)]
pub struct State {
    pub budget: Budget,
    /// The port is being polled. A simulated interrupt may be running.
    is_polling: Cell<bool>,
    /// This is the child of a `fork` in a task. The other tasks and the descriptors are the parent's.
    is_forked: Cell<bool>,
    port: Cell<Option<&'static dyn Port>>,
    supervisor: Cell<Option<&'static dyn Supervisor>>,
    /// The latest exact reading of the clock.
    latest: Cell<Instant>,
    sleep: Sleep,
}

impl State {
    /// The scheduler must be running.
    #[inline(always)]
    fn port(&self) -> &dyn Port {
        // SAFETY: `run_supervised` sets it for the length of the run.
        unsafe { self.port.get().unwrap_unchecked() }
    }

    /// From now on, the calling task is the only one that runs.
    pub fn note_fork(&self) {
        self.is_forked.set(true);
        self.budget.request_poll();
    }
}

/// The host's monotonic clock, of which `id` picks the exact or the coarse form.
#[inline]
pub fn host_clock(id: rustix::time::ClockId) -> Instant {
    let time = rustix::time::clock_gettime(id);
    Instant::from_micros(time.tv_sec as u64 * 1_000_000 + u64::from(time.tv_nsec as u32 / 1000))
}

#[inline]
pub fn request_poll(scheduler: &Scheduler) {
    scheduler.platform.budget.request_poll();
}

#[inline]
pub fn is_wake_pending(scheduler: &Scheduler) -> bool {
    scheduler.platform.sleep.has_mail()
}

/// Stacks are guarded without help here.
pub fn guard_stacks_with(_unmap: fn(*mut u8, usize) -> Result<()>) {}

/// A lock for each object, where one critical section would make every thread wait for every other.
pub struct ThreadLock(Mutex<()>);

// SAFETY: it is a mutex.
unsafe impl Lock for ThreadLock {
    const NEW: Self = Self(Mutex::new(()));

    #[inline(always)]
    fn with<T>(&self, action: impl FnOnce() -> T) -> T {
        let _held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        action()
    }
}

// SAFETY: a thread reaches only its own scheduler, or the stopped one. The only code that runs on
// that thread outside its tasks is the port's, during which the budget is empty.
unsafe impl Platform for Native {
    type State = State;
    const STATE: State = State {
        budget: Budget::new(),
        is_polling: Cell::new(false),
        is_forked: Cell::new(false),
        port: Cell::new(None),
        supervisor: Cell::new(None),
        latest: Cell::new(Instant::ZERO),
        sleep: Sleep::new(),
    };
    type Lock = ThreadLock;
    type Notice = Notice;
    type Panic = Panic;

    #[inline(always)]
    fn scheduler() -> &'static Scheduler {
        run::this_threads()
    }

    #[inline(always)]
    fn may_block(scheduler: &Scheduler) -> bool {
        !scheduler.platform.is_polling.get()
    }

    #[inline(always)]
    fn may_switch(scheduler: &Scheduler) -> bool {
        (scheduler.platform.budget.spend() && !is_unwinding()) || budget::renew(scheduler)
    }

    #[inline]
    fn request_reschedule(scheduler: &Scheduler) {
        scheduler.platform.budget.suspend();
    }

    #[inline]
    fn notify(scheduler: &'static Scheduler) -> Notice {
        let notice = scheduler.platform.sleep.notify();
        Self::request_reschedule(scheduler);
        notice
    }

    #[inline]
    fn allow_fast_path(scheduler: &Scheduler) -> bool {
        scheduler.platform.budget.resume()
    }

    #[inline]
    fn take_notice(scheduler: &Scheduler) -> bool {
        scheduler.platform.sleep.take_mail()
    }

    fn expects_events(scheduler: &Scheduler) -> bool {
        scheduler.platform.port().expects_events()
    }

    fn poll(scheduler: &Scheduler) {
        let state = &scheduler.platform;
        state.budget.suspend();
        state.is_polling.set(true);
        let now = state.port().poll();
        state.is_polling.set(false);
        if now >= scheduler.alarm.get() {
            scheduler.expire_timers(now);
        }
        budget::refill(now);
    }

    fn idle(scheduler: &Scheduler, deadline: Instant) {
        scheduler.platform.budget.note_sleep();
        sleep::until_mail(scheduler, deadline);
    }

    #[inline(always)]
    fn now(scheduler: &Scheduler) -> Instant {
        scheduler.platform.latest.set(scheduler.platform.port().now());
        scheduler.platform.latest.get()
    }

    #[inline]
    fn now_anywhere() -> Instant {
        match scheduler().current() {
            Some(_) => Self::now(scheduler()),
            None => host_clock(rustix::time::ClockId::Monotonic),
        }
    }

    /// The exact clock would take longer than the rest of a spawn.
    #[inline]
    fn recent_time(scheduler: &Scheduler) -> Instant {
        scheduler.platform.port().coarse_now().max(scheduler.platform.latest.get())
    }

    fn set_alarm(scheduler: &Scheduler, deadline: Instant) {
        scheduler.platform.port().set_alarm(deadline);
    }

    fn report_deadlock(scheduler: &Scheduler) {
        super::report_deadlock(scheduler);
    }

    #[inline(always)]
    fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Panic> {
        catch(action)
    }

    fn resume(panic: Panic) -> ! {
        resume(panic)
    }

    fn discard(panic: Panic) {
        discard(panic);
    }

    #[inline(always)]
    fn is_unwinding() -> bool {
        is_unwinding()
    }

    #[cold]
    fn note_panic(task: &Task, is_seen: bool) {
        scheduler().platform.supervisor.get().inspect(|it| it.note_panic(task, is_seen));
    }

    #[inline]
    fn permit(scheduler: &Scheduler, reason: Option<WaitReason>) -> Result<()> {
        scheduler.platform.supervisor.get().inspect(|supervisor| supervisor.permit(reason));
        if scheduler.platform.is_forked.get() {
            reason.inspect(|&reason| refuse_after_fork(reason));
            return Err(Error::Deadlock);
        }
        match reason {
            Some(_) if is_unwinding() && !scheduler.task().is_shielded() => Err(Error::Panicked),
            _ => Ok(()),
        }
    }

    /// The child of a `fork` ends when its only task has, as it would with its last thread.
    fn before_exit(scheduler: &Scheduler) {
        if scheduler.platform.is_forked.get() {
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(0) }
        }
    }

    #[inline(always)]
    fn while_others_run(switch: impl FnOnce()) {
        unwinding::without_unwinding(switch);
    }

    #[inline]
    fn spin_if_idle(scheduler: &Scheduler, mut attempt: impl FnMut() -> bool) {
        sleep::retry_if_idle(scheduler, &mut attempt);
    }

    #[inline]
    fn pick<'a>(
        scheduler: &Scheduler,
        mut ready: impl Iterator<Item = &'a Task> + Clone,
    ) -> Option<&'a Task> {
        /// How far down the ready ring a simulation can reach.
        const DEPTH: usize = 16;
        let supervisor = scheduler.platform.supervisor.get()?;
        let index = supervisor.pick(&|| ready.clone().take(DEPTH).count())?;
        ready.nth(index)
    }
}

/// Says why a task may not wait in the child of a `fork`. Ends the process if it has to wait.
#[cold]
fn refuse_after_fork(reason: WaitReason) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        report!("cokern: no task can wait in the child of a `fork`: fork before or after `run`")
    });
    if reason == WaitReason::Children {
        std::process::abort();
    }
}
