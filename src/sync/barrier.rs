//! A meeting point.

use crate::error::Result;
use crate::kernel::{WaitQueue, WaitReason};
use core::cell::Cell;

/// Holds tasks until a whole party has arrived. It can be used again and again.
///
/// ```
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
/// let start = cokern::sync::Barrier::new(2);
/// cokern::run(|| {
///     cokern::scope(|tasks| {
///         tasks.spawn(&STACKS, || start.wait().map(drop))?;
///         start.wait()
///     })
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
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
            let change = |has_joined| if has_joined { 1 } else { usize::MAX };
            let count = |it| self.waiting.set(self.waiting.get().wrapping_add(change(it)));
            self.waiters.wait_observed(WaitReason::Barrier, &(), count)?;
            return Ok(false);
        }
        self.waiting.set(0);
        self.waiters.wake_all();
        Ok(true)
    }
}
