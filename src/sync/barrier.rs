//! A meeting point.

use crate::error::Result;
use crate::sched::{WaitQueue, WaitReason};
use core::cell::Cell;

/// Holds tasks until a whole party has arrived. It can be used again and again.
pub struct Barrier {
    party: usize,
    waiting: Cell<usize>,
    waiters: WaitQueue,
}

impl Barrier {
    /// A barrier for a party of `party` tasks.
    pub const fn new(party: usize) -> Self {
        Self { party, waiting: Cell::new(0), waiters: WaitQueue::new() }
    }

    /// Waits for the rest of the party. Returns true to the last to arrive.
    ///
    /// If the wait is interrupted, the task no longer counts as having arrived.
    pub fn wait(&self) -> Result<bool> {
        if self.waiting.get() + 1 < self.party {
            let count_in = |_| self.waiting.set(self.waiting.get() + 1);
            let count_out = || self.waiting.set(self.waiting.get() - 1);
            self.waiters.wait_observed(WaitReason::Barrier, &(), count_in, &count_out)?;
            return Ok(false);
        }
        self.waiting.set(0);
        self.waiters.wake_all();
        Ok(true)
    }
}
