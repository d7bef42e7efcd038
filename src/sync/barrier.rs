//! A meeting point.

use crate::error::Result;
use crate::sched::{WaitQueue, WaitReason};
use core::cell::Cell;

/// Holds tasks until a whole party has arrived. It can be used again and again.
pub struct Barrier {
    party: usize,
    /// At least the number waiting: an interrupted task leaves without being counted out.
    arrived: Cell<usize>,
    waiters: WaitQueue,
}

impl Barrier {
    /// A barrier for a party of `party` tasks.
    pub const fn new(party: usize) -> Self {
        Self { party, arrived: Cell::new(0), waiters: WaitQueue::new() }
    }

    /// Waits for the rest of the party. Returns true to the last to arrive.
    ///
    /// If the wait is interrupted, the task no longer counts as having arrived.
    pub fn wait(&self) -> Result<bool> {
        self.arrived.set(self.arrived.get() + 1);
        if self.arrived.get() >= self.party {
            self.arrived.set(self.waiters.len() + 1);
        }
        if self.arrived.get() < self.party {
            return self.waiters.wait(WaitReason::Barrier, &()).map(|()| false);
        }
        self.arrived.set(0);
        self.waiters.wake_all();
        Ok(true)
    }
}
