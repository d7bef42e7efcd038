//! Timers, and the platform's alarm that serves them.

use super::platform::{Native, Platform};
use super::{Scheduler, Timer, Wait, WaitReason, Waiter, scheduler};
use crate::error::Result;
use crate::time::Instant;
use core::ptr;

impl Scheduler {
    /// The time. Panics if the caller is not a task.
    #[inline]
    pub fn now_in_task(&self) -> Instant {
        self.task();
        Native::now(self)
    }

    /// Has `fire` called once the timer's deadline has come, with `owner` in the timer.
    ///
    /// # Safety
    /// The caller is a task. `timer` is not armed, and stays put until it fires or is disarmed.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn arm<T>(&self, timer: &Timer, owner: &T, fire: unsafe fn(&Timer)) {
        timer.owner.set(ptr::from_ref(owner).cast());
        timer.fire.set(fire);
        // SAFETY: as the caller promises.
        unsafe { self.wheel.arm(timer) };
        if timer.deadline < self.alarm.get() {
            self.set_alarm(timer.deadline);
        }
    }

    #[inline(never)]
    pub(super) fn set_alarm(&self, deadline: Instant) {
        self.alarm.set(deadline);
        Native::set_alarm(self, deadline);
    }

    /// Fires the timers that are due at `now`, and sets the alarm for the rest.
    /// Returns whether any are left.
    #[inline(never)]
    pub fn expire_timers(&self, now: Instant) -> bool {
        // SAFETY: `arm` has set the function, for this timer.
        let next = self.wheel.expire(now, |timer| unsafe { timer.fire.get()(timer) });
        self.set_alarm(next.unwrap_or(Instant::MAX));
        next.is_some()
    }
}

impl Timer {
    /// Links `waiter`, to be woken at the deadline.
    ///
    /// # Safety
    /// The timer is not armed, `waiter` is new, and the caller parks on it while the timer lasts.
    #[inline]
    pub unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: the two point at each other, and whichever is taken out, the other is too.
        unsafe {
            waiter.set_source(self, |waiter| _ = waiter.source::<Self>().disarm());
            scheduler().arm(self, waiter, |timer| scheduler().wake(&*timer.owner.get().cast()));
        }
    }

    /// Parks the calling task until `deadline`.
    #[inline]
    pub fn wait_until(deadline: Instant, reason: WaitReason) -> Result<()> {
        let wait = Wait::begin(reason)?;
        let (timer, waiters) = (Self::new(deadline), [wait.waiter()]);
        // SAFETY: the timer lasts until the wait is over.
        unsafe {
            timer.enlist(&waiters[0]);
            wait.park(&waiters)
        }
    }
}
