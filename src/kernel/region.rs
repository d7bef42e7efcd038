//! What is in force for the length of a call: a deadline, a shield, a scope, a task-local value.
//!
//! A task's regions form a chain through its frames, innermost first. A deadline that passes, or a
//! scope that fails, *trips* its region, and a wait fails if a tripped region is nearer than a shield.

use super::task::flags;
use super::{Scheduler, Task, Timer, WaitReason, scheduler};
use crate::error::{Error, Result};
use crate::hint::{Used, unlikely};
use crate::time::Instant;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

/// Marked by whatever can fail a task's waits: a deadline, a cancellation or a scope.
static INTERRUPTIONS: Used = Used::new();

#[derive(Clone, Copy)]
pub enum Region<'a> {
    /// Waits fail once this timer is no longer armed.
    Deadline(&'a Timer),
    /// Waits ignore every outer region, and cancellation.
    Shield,
    /// Waits fail once this is set.
    Scope {
        has_failed: &'a Cell<bool>,
    },
    Local {
        key: *const (),
        value: *const (),
    },
}

impl Region<'_> {
    /// The error of the waits inside, if it has tripped.
    fn error(self) -> Option<Error> {
        match self {
            Self::Deadline(timer) if !timer.is_armed() => Some(Error::TimedOut),
            Self::Scope { has_failed } if has_failed.get() => Some(Error::Cancelled),
            _ => None,
        }
    }
}

/// A link of the chain.
pub struct Entered<'a> {
    region: Region<'a>,
    outer: *mut Entered<'static>,
}

/// Closes a region, also on a panic.
struct Exit<'a>(&'a Task, *mut Entered<'static>);

impl Drop for Exit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.region.store(self.1, Relaxed);
    }
}

impl Task {
    /// Runs `action` inside a region. The caller must be this task.
    #[inline(always)]
    pub fn within<T>(&self, region: Region<'_>, action: impl FnOnce() -> T) -> T {
        let entered = Entered { region, outer: self.region.load(Relaxed) };
        let _exit = Exit(self, entered.outer);
        self.region.store(ptr::from_ref(&entered).cast_mut().cast(), Relaxed);
        action()
    }

    /// Innermost first. Each is good until the task leaves it.
    #[inline]
    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        let mut next = self.region.load(Relaxed);
        core::iter::from_fn(move || {
            // SAFETY: a region is in the chain only while its frame lives.
            let entered = unsafe { next.as_ref() }?;
            next = entered.outer;
            Some(entered.region)
        })
    }

    /// The address of the innermost region, or zero. Any context may ask.
    #[inline]
    pub fn innermost_region(&self) -> usize {
        self.region.load(Relaxed).addr()
    }

    #[allow(dead_code, reason = "only platforms that unwind ask")]
    pub fn is_shielded(&self) -> bool {
        self.regions().any(|region| matches!(region, Region::Shield))
    }

    /// The earliest deadline in force.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        let in_force = self.regions().take_while(|region| !matches!(region, Region::Shield));
        let deadline = |region| match region {
            Region::Deadline(timer) => Some(timer.deadline),
            _ => None,
        };
        in_force.filter_map(deadline).min()
    }

    /// Fails if an interruption is in force. A cancellation counts for more than a deadline, since
    /// it outlasts the `timeout`.
    #[inline]
    pub fn check_interruption(&self) -> Result<()> {
        if !INTERRUPTIONS.is_marked() || self.flags.get() == 0 {
            return Ok(());
        }
        let mut outcome = Ok(());
        for region in self.regions() {
            match (region, region.error()) {
                (Region::Shield, _) => return outcome,
                (_, Some(Error::Cancelled)) => return Err(Error::Cancelled),
                (_, error) => outcome = error.map_or(outcome, Err),
            }
        }
        if self.has(flags::CANCELLED) { Err(Error::Cancelled) } else { outcome }
    }

    /// Notes whether any region has tripped. Call it when one does, and when one that had has closed.
    pub fn review_regions(&self) {
        INTERRUPTIONS.mark();
        self.set_flag(flags::REGION_TRIPPED, self.regions().any(|it| it.error().is_some()));
        if self.flags.get() == 0 {
            self.overdue_calls.set(0);
        }
    }

    /// Whether it was cancelled by `Scheduler::dismiss`.
    #[inline]
    pub fn is_dismissed(&self) -> bool {
        self.has(flags::DISMISSED)
    }
}

impl Scheduler {
    /// Runs `action` in `task`, the caller, with a deadline that may be known to have passed.
    ///
    /// The timer is armed for the whole call, so the waits inside stay on the fast path.
    #[inline(always)]
    pub fn with_deadline<T>(
        &self,
        task: &'static Task,
        deadline: Instant,
        has_passed: bool,
        action: impl FnOnce() -> T,
    ) -> T {
        struct Disarm<'a>(&'a Timer);
        impl Drop for Disarm<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                if !self.0.disarm() {
                    unlikely();
                    scheduler().current().inspect(|task| task.review_regions());
                }
            }
        }
        INTERRUPTIONS.mark();
        let timer = Timer::new(deadline);
        if has_passed {
            task.set_flag(flags::REGION_TRIPPED, true);
        } else {
            // SAFETY: the caller is a task, and `Disarm` unlinks the timer before this frame ends.
            unsafe { self.arm(&timer, task, trip) };
        }
        let _disarm = Disarm(&timer);
        task.within(Region::Deadline(&timer), action)
    }

    /// Makes the waits of a live task fail from now on.
    #[inline]
    pub fn cancel(&self, task: &Task) {
        INTERRUPTIONS.mark();
        task.set_flag(flags::CANCELLED, true);
        self.deliver_interruption(task);
    }

    /// `cancel`, for a task whose `Cancelled` will not be taken for an error.
    pub fn dismiss(&self, task: &Task) {
        task.set_flag(flags::DISMISSED, true);
        self.cancel(task);
    }

    /// Wakes a live task if it is parked where a cancellation or a deadline reaches it.
    #[cfg_attr(not(compact), inline(always))]
    pub fn deliver_interruption(&self, task: &Task) {
        if task.waiters.get().is_some()
            && let Err(error) = task.check_interruption()
        {
            self.interrupt(task, error);
        }
    }
}

/// Fails the waits under a deadline that has just come.
///
/// # Safety
/// The timer's owner is a live task of the caller's scheduler.
unsafe fn trip(timer: &Timer) {
    // SAFETY: as the caller promises. The source of a sleep is its timer.
    unsafe {
        let task = &*timer.owner.get().cast::<Task>();
        task.set_flag(flags::REGION_TRIPPED, true);
        // A sleep that ends at the same instant is about to fire, and has not run over.
        let sleep = task.first_waiter().filter(|waiter| waiter.reason == WaitReason::Sleep);
        if sleep.is_none_or(|it| it.source::<Timer>().deadline > timer.deadline) {
            scheduler().deliver_interruption(task);
        }
    }
}
