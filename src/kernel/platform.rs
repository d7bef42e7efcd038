//! All that the kernel needs from what it runs on.
//!
//! `Native` is the implementation for this build, and the kernel's only import from above.

use super::{Scheduler, Task, WaitReason};
use crate::error::Result;
use crate::time::Instant;

pub use crate::platform::native::Native;
#[cfg(feature = "trace")]
pub use crate::platform::native::trace_sink;

/// A panic that has been caught.
pub type Panic = <Native as Platform>::Panic;

pub type NativeLock = <Native as Platform>::Lock;

/// Guards what is shared with other schedulers and with interrupt handlers.
///
/// # Safety
/// No two actions under one lock overlap, and each sees all that the one before it did.
pub unsafe trait Lock: Send + Sync {
    const NEW: Self;

    /// `action` must not block or panic.
    fn with<T>(&self, action: impl FnOnce() -> T) -> T;

    /// # Safety
    /// The caller holds another lock of this type.
    #[inline]
    unsafe fn with_nested<T>(&self, action: impl FnOnce() -> T) -> T {
        self.with(action)
    }
}

/// The contract between the kernel and a platform. The defaults suit one with no unwinding.
///
/// # Safety
/// `may_block` and `may_switch` are true only for code that runs as the current task of
/// `scheduler()`, and only `permit` unwinds.
pub unsafe trait Platform {
    /// The platform's part of each scheduler. At first `may_switch` must find it unusable.
    type State;
    const STATE: Self::State;
    type Lock: Lock;
    /// Finishes a `notify` when it is dropped, which is after every lock has been released.
    type Notice;
    type Panic;
    /// Whether events come by interrupts, so that `idle` does nothing but sleep.
    const HAS_INTERRUPTS: bool = false;

    /// The scheduler that the caller runs on, or has interrupted. It may be stopped.
    fn scheduler() -> &'static Scheduler;

    /// # Safety
    /// `task` is live.
    #[inline]
    unsafe fn scheduler_of(task: &Task) -> &'static Scheduler {
        // SAFETY: as the caller promises. Schedulers are never freed.
        unsafe { &*task.scheduler.load(core::sync::atomic::Ordering::Relaxed) }
    }

    /// False in an interrupt handler, and with interrupts masked.
    fn may_block(scheduler: &Scheduler) -> bool;

    /// Whether the caller is a task that may take the fast path. Every switch asks this.
    fn may_switch(scheduler: &Scheduler) -> bool;

    /// Makes `may_switch` false until the next `allow_fast_path`.
    fn request_reschedule(scheduler: &Scheduler);

    /// Says that the inbox holds a waiter, and ends an `idle`. Any context may call it.
    fn notify(scheduler: &'static Scheduler) -> Self::Notice;

    /// Ends a `request_reschedule`, before its causes are looked at. Returns whether to `poll`.
    fn allow_fast_path(scheduler: &Scheduler) -> bool;

    /// `may_switch`. But if only a `notify` forbids that, it may call `deliver` under the lock of the
    /// inbox. If that returns true, the inbox is empty, and the `notify` is undone.
    #[inline(always)]
    fn may_switch_after(scheduler: &Scheduler, _deliver: impl FnOnce() -> bool) -> bool {
        Self::may_switch(scheduler)
    }

    /// False only if there has been no `notify` since the last call.
    #[inline]
    fn take_notice(_scheduler: &Scheduler) -> bool {
        true
    }

    /// Whether a task waits for an event of the platform's own, which rules out a deadlock.
    #[inline]
    fn expects_events(_scheduler: &Scheduler) -> bool {
        false
    }

    /// Calls `Scheduler::expire_timers` if any may be due, and wakes for the platform's own events.
    fn poll(scheduler: &Scheduler);

    /// Sleeps until `deadline`, for which the alarm is set, or a `notify`. It may return early.
    fn idle(scheduler: &Scheduler, deadline: Instant);

    /// The time. The scheduler is running, and the caller is on it.
    fn now(scheduler: &Scheduler) -> Instant;

    /// The time, for any context. It may panic if no scheduler is running.
    fn now_anywhere() -> Instant;

    /// `now`, or a little before if that is cheaper. It stamps a task's birth.
    #[inline]
    fn recent_time(scheduler: &Scheduler) -> Instant {
        Self::now(scheduler)
    }

    /// Has the platform polled once `deadline` is reached. This replaces the last alarm.
    fn set_alarm(scheduler: &Scheduler, deadline: Instant);

    /// Says which tasks are deadlocked, if there is anywhere to say it.
    fn report_deadlock(scheduler: &Scheduler);

    /// Calls `action`, and catches its panic. A platform that cannot must abort.
    fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Self::Panic>;

    fn resume(panic: Self::Panic) -> !;

    /// Drops a panic that has been reported.
    fn discard(_panic: Self::Panic) {}

    #[inline]
    fn is_unwinding() -> bool {
        false
    }

    /// Told when `task` panics, and again, with `is_seen`, when a join returns that.
    #[inline]
    fn note_panic(_task: &Task, _is_seen: bool) {}

    /// May refuse a wait for `reason` that is off the fast path; or with `None`, a yield.
    #[inline]
    fn permit(_scheduler: &Scheduler, _reason: Option<WaitReason>) -> Result<()> {
        Ok(())
    }

    /// Called when a task ends off the fast path.
    #[inline]
    fn before_exit(_scheduler: &Scheduler) {}

    /// Calls `switch`, a switch off the fast path, with the caller's state out of others' sight.
    #[inline]
    fn while_others_run(switch: impl FnOnce()) {
        switch();
    }

    /// For a caller that is about to wait for another core: may repeat `attempt` for a moment.
    #[inline]
    fn spin_if_idle(_scheduler: &Scheduler, _attempt: impl FnMut() -> bool) {}

    /// May pick another than the first of `ready`, the tasks that could run next.
    #[inline]
    fn pick<'a>(_: &Scheduler, _ready: impl Iterator<Item = &'a Task> + Clone) -> Option<&'a Task> {
        None
    }
}
