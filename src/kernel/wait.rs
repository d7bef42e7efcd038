//! The one wait path.
//!
//! A blocking call links waiters, which live in its own frame, into the sources that it waits
//! for, and parks. The first source to fire wins, and the other waiters are withdrawn at once, so
//! a waiter that a source finds always belongs to a task that is still waiting.

use super::groups::Groups;
use super::latch::LATCH_WAITS;
use super::list::Linked;
use super::platform::{Native, Platform};
use super::task::NOT_DIRECT;
use super::trace::Event;
use super::waiter::{AT_LATCH, HAS_NEXT, HAS_WITHDRAW, HAS_WON};
use super::{Latch, Scheduler, Task, WaitReason, Waiter, scheduler};
use crate::error::{Error, Result};
use crate::hint::{SHORTCUTS, Used};
use core::ptr::NonNull;

static SEVERAL_WAITERS: Used = Used::new();

/// The calling task's permission to wait. Between `begin` and `park` there may be no switch and no
/// wake, and so no user code.
pub struct Wait {
    scheduler: &'static Scheduler,
    task: &'static Task,
    reason: WaitReason,
    is_fast: bool,
}

impl Wait {
    /// Fails if the task has been interrupted, and panics if the caller is not a task.
    #[inline(always)]
    pub fn begin(reason: WaitReason) -> Result<Self> {
        Self::begin_fast(reason).map_or_else(|| Self::begin_slowly(reason), Ok)
    }

    /// `begin`, if nothing is unusual.
    #[inline(always)]
    pub(super) fn begin_fast(reason: WaitReason) -> Option<Self> {
        let scheduler = scheduler();
        // SAFETY: only the running task may switch.
        let task =
            (SHORTCUTS && Native::may_switch(scheduler)).then(|| unsafe { scheduler.running() })?;
        (task.flags.get() == 0).then_some(Self { scheduler, task, reason, is_fast: true })
    }

    #[inline(always)]
    pub(super) fn begin_slowly(reason: WaitReason) -> Result<Self> {
        let scheduler = scheduler();
        scheduler.check_wait(reason)?;
        // SAFETY: the check has shown that the caller is the running task.
        Ok(Self { scheduler, task: unsafe { scheduler.running() }, reason, is_fast: false })
    }

    #[inline]
    pub fn waiter(&self) -> Waiter {
        Waiter::new(self.task, self.reason)
    }

    #[inline(always)]
    pub fn waiters<const N: usize>(&self) -> [Waiter; N] {
        core::array::from_fn(|_| self.waiter())
    }

    /// Parks the caller until a source wakes one of `waiters`, or the wait is interrupted. None of
    /// them is linked when this returns.
    ///
    /// # Safety
    /// There is at least one. Each is from `waiter`, and is linked into a source.
    #[inline(always)]
    pub unsafe fn park(self, waiters: &[Waiter]) -> Result<()> {
        let Self { scheduler, task, .. } = self;
        for waiter in &waiters[..waiters.len() - 1] {
            SEVERAL_WAITERS.mark();
            waiter.set(HAS_NEXT);
            task.set_direct_priority(NOT_DIRECT);
        }
        task.waiters.set(Some(NonNull::from(waiters).cast()));
        scheduler.trace(task, Event::Wait(self.reason));
        // SAFETY: the caller is the running task, so it is the head of the open ring.
        unsafe {
            match self.is_fast.then(|| Linked::<()>::unlink(task)).flatten() {
                Some(next) => scheduler.switch(task, next),
                None => scheduler.park_slowly(task),
            }
        }
        waiters[0].interruption.get().map_or(Ok(()), Err)
    }
}

impl Scheduler {
    #[cfg_attr(not(tiny), cold, inline(never))]
    #[cfg_attr(tiny, inline(always))]
    fn check_wait(&self, reason: WaitReason) -> Result<()> {
        let task = self.task();
        Native::permit(self, Some(reason))?;
        // It still yields, or a task that ignores the error would freeze the rest.
        task.check_interruption().inspect_err(|_| self.yield_slowly())
    }

    /// Whether `winner` is its task's only waiter, and that task has the running priority.
    #[inline]
    pub(super) fn can_wake_directly(&self, winner: &Waiter) -> bool {
        self.ready.is_direct(winner.task.direct_priority.get())
    }

    /// The fast path of `wake`.
    ///
    /// # Safety
    /// The wait is still on, and `can_wake_directly`. The caller takes `winner` out of its source.
    #[inline(always)]
    pub(super) unsafe fn wake_directly(&self, winner: &Waiter, running: &Task) {
        let task = winner.task;
        task.waiters.set(None);
        self.trace(task, Event::Wake);
        // SAFETY: a parked task is in no ring, and the running task's is open.
        unsafe { Linked::<()>::link_before(task, running) };
    }

    /// Ends a wait in favour of `winner`.
    ///
    /// # Safety
    /// The wait is still on, and `winner` has just been taken out of its source.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn wake(&self, winner: &Waiter) {
        /// # Safety
        /// As for `withdraw_losers`.
        #[inline(never)]
        unsafe fn withdraw_others(first: NonNull<Waiter>) {
            // SAFETY: as the caller promises.
            unsafe { withdraw_losers(first) };
        }
        winner.set(HAS_WON);
        // SAFETY: as the caller promises.
        unsafe {
            let first = self.end_wait(winner.task);
            if SEVERAL_WAITERS.is_marked() && first.as_ref().has(HAS_NEXT) {
                withdraw_others(first);
            }
        }
    }

    /// Ends the wait of `task` with `error`, if it is parked.
    #[inline]
    pub fn interrupt(&self, task: &Task, error: Error) {
        if let Some(waiter) = task.first_waiter() {
            waiter.interruption.set(Some(error));
            // SAFETY: it is parked.
            unsafe { withdraw_losers(self.end_wait(task)) };
        }
    }

    /// Makes `task` ready, and returns its first waiter. That comes before any withdrawal, which may
    /// change its priority.
    ///
    /// # Safety
    /// It is parked on this scheduler.
    #[cfg_attr(not(tiny), inline(always))]
    unsafe fn end_wait(&self, task: &Task) -> NonNull<Waiter> {
        let priority = task.priority.get();
        task.set_direct_priority(priority);
        self.trace(task, Event::Wake);
        // SAFETY: as the caller promises. The waiters last until the task runs again.
        unsafe {
            let first = task.waiters.take().unwrap_unchecked();
            self.make_ready(task, priority, true);
            first
        }
    }
}

/// # Safety
/// `waiter` is the first of a wait that has just ended.
#[inline]
unsafe fn withdraw_losers(mut waiter: NonNull<Waiter>) {
    loop {
        // SAFETY: each is still in its source, unless it has won; and they are an array.
        unsafe {
            let it = waiter.as_ref();
            if !it.has(HAS_WON | AT_LATCH | HAS_WITHDRAW) {
                it.source::<Groups>().remove(it);
            } else if it.has(HAS_WON) {
                // Its source has taken it out.
            } else if LATCH_WAITS.is_marked() && it.has(AT_LATCH) {
                it.source::<Latch>().withdraw(it);
            } else {
                it.withdraw.get()(it);
            }
            if !(SEVERAL_WAITERS.is_marked() && it.has(HAS_NEXT)) {
                return;
            }
            waiter = waiter.add(1);
        }
    }
}
