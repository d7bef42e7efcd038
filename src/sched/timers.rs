//! Keeps the port's alarm in step with the timer wheel.

use super::Scheduler;
use super::wait::Waiter;
use crate::error::Error;
use crate::time::Instant;
use crate::wheel::Timer;

impl Scheduler {
    /// Links a record that has a deadline. The caller must be a task, and must park on it.
    /// If the deadline has passed, it fires when the clock is next read.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn arm(&self, timer: &Waiter) {
        // SAFETY: `park` unlinks the record before its frame ends.
        unsafe { self.wheel.arm(timer) };
        if timer.deadline() < self.alarm.get() {
            self.set_alarm(timer.deadline());
        }
    }

    #[inline(never)]
    pub(super) fn set_alarm(&self, deadline: Instant) {
        self.alarm.set(deadline);
        self.port().set_alarm(deadline);
    }

    /// Fires the timers that are due at `now`, and sets the alarm for the rest.
    /// Returns whether any are left.
    #[inline(never)]
    pub(super) fn expire_timers(&self, now: Instant) -> bool {
        let next = self.wheel.expire(now, |timer| {
            if timer.reason().is_none() {
                timer.task().interruption.set(Some(Error::TimedOut));
            }
            // SAFETY: the wheel has just unlinked the record.
            unsafe { self.grant(timer) };
        });
        self.set_alarm(next.unwrap_or(Instant::MAX));
        next.is_some()
    }
}
