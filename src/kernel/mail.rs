//! Waiting at a latch, and waking the tasks whose waiters have come to the inbox.

use super::latch::{Inbox, LATCH_WAITS};
use super::list::Linked;
use super::platform::{Lock, Native, Platform};
use super::{Latch, Scheduler, Task, Wait, WaitReason};
use crate::error::Result;
use crate::hint::unlikely;
use core::ptr;

impl Scheduler {
    /// Wakes the task of each waiter in the inbox.
    #[inline]
    pub(super) fn deliver_mail(&self) {
        let Inbox { lock, waiters } = &self.inbox;
        let mut has_more = LATCH_WAITS.is_marked();
        while has_more {
            let waiter;
            (waiter, has_more) = lock.with(|| (waiters.pop_front(), !waiters.is_empty()));
            let Some(waiter) = waiter else { return };
            self.count_latch_waiter(-1);
            // SAFETY: a waiter is withdrawn from the inbox when its wait ends, so that is still on.
            unsafe { self.wake(waiter) };
        }
    }

    /// `Platform::may_switch`, with the fast path after an interrupt: if all that has happened is
    /// one wake that can be direct, this makes it.
    ///
    /// # Safety
    /// `current` is `self.current()`.
    #[cfg_attr(any(not(compact), feature = "std"), inline(always))]
    pub(super) unsafe fn may_switch_after_mail(&self, current: Option<&Task>) -> bool {
        let waiters = &self.inbox.waiters;
        // SAFETY: the lock is held. The waiter is in the inbox, so its wait is still on.
        Native::may_switch_after(
            self,
            #[inline(always)]
            || unsafe {
                let only = waiters.first().filter(|first| ptr::eq(first.next(), *first));
                // A trace needs the general path, which ends the turn first.
                let direct =
                    only.filter(|it| !cfg!(feature = "trace") && self.can_wake_directly(it));
                let Some(waiter) = direct else { return false };
                self.wake_directly(waiter, current.unwrap_unchecked());
                self.count_latch_waiter(-1);
                waiters.set_first(None);
                true
            },
        )
    }
}

impl Latch {
    /// Waits until the flag is up, and takes it down. If that is interrupted, no raise was taken.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn take(&self, reason: WaitReason) -> Result<()> {
        if self.try_take() { Ok(()) } else { self.take_next(reason) }
    }

    /// `take`, for a caller that has just found the flag down.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn take_next(&self, reason: WaitReason) -> Result<()> {
        // A raise that came before the interruption, but was not delivered in time, still counts.
        self.wait(reason, || self.lower()).or_else(|error| {
            unlikely();
            self.try_take().then_some(()).ok_or(error)
        })
    }

    /// Waits to be woken, as `enlist` describes.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn wait(&self, reason: WaitReason, is_granted: impl FnOnce() -> bool) -> Result<()> {
        #[cold]
        #[inline(never)]
        fn slowly(
            latch: &Latch,
            reason: WaitReason,
            is_granted: impl FnOnce() -> bool,
        ) -> Result<()> {
            latch.park(Wait::begin_slowly(reason)?, is_granted)
        }
        match Wait::begin_fast(reason) {
            Some(wait) => self.park(wait, is_granted),
            None => slowly(self, reason, is_granted),
        }
    }

    #[inline(always)]
    fn park(&self, wait: Wait, is_granted: impl FnOnce() -> bool) -> Result<()> {
        let waiters = [wait.waiter()];
        // SAFETY: the latch is borrowed until the wait is over.
        unsafe {
            self.enlist(&waiters[0], is_granted);
            wait.park(&waiters)
        }
    }
}
