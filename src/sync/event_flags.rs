//! Bits that tasks wait for.

use crate::error::Result;
use crate::sched::{WaitQueue, WaitReason};
use core::cell::Cell;

/// 32 bits that tasks can wait for, singly or together.
///
/// Each wait returns the bits of its mask that were set when it ended, even if they have been
/// cleared since. The `take_` forms also clear those bits. An interrupted wait has cleared none.
pub struct EventFlags {
    bits: Cell<u32>,
    waiters: WaitQueue<Wish>,
}

struct Wish {
    mask: u32,
    needs_all: bool,
    takes: bool,
    found: Cell<u32>,
}

impl EventFlags {
    /// Flags that are all clear.
    pub const fn new() -> Self {
        Self { bits: Cell::new(0), waiters: WaitQueue::new() }
    }

    /// The bits that are set.
    pub fn get(&self) -> u32 {
        self.bits.get()
    }

    /// Sets the bits of `mask`, and wakes the tasks that this satisfies, in turn.
    pub fn set(&self, mask: u32) {
        self.bits.set(self.bits.get() | mask);
        // Once these bits have been taken again, nobody else can be satisfied.
        let choose = |wish: &Wish| (self.bits.get() & mask != 0).then(|| self.grant(wish));
        // SAFETY: flags have no event for `select!`, so a wait has one record here.
        unsafe { self.waiters.wake_where(choose) };
    }

    /// Clears the bits of `mask`.
    pub fn clear(&self, mask: u32) {
        self.bits.set(self.bits.get() & !mask);
    }

    /// Waits until any bit of `mask` is set.
    pub fn wait_any(&self, mask: u32) -> Result<u32> {
        self.wait(mask, false, false)
    }

    /// Waits until every bit of `mask` is set.
    pub fn wait_all(&self, mask: u32) -> Result<u32> {
        self.wait(mask, true, false)
    }

    /// Waits until any bit of `mask` is set, and clears those that are.
    pub fn take_any(&self, mask: u32) -> Result<u32> {
        self.wait(mask, false, true)
    }

    /// Waits until every bit of `mask` is set, and clears them.
    pub fn take_all(&self, mask: u32) -> Result<u32> {
        self.wait(mask, true, true)
    }

    #[inline]
    fn wait(&self, mask: u32, needs_all: bool, takes: bool) -> Result<u32> {
        let found = Cell::new(0);
        let wish = Wish { mask, needs_all, takes, found };
        if !self.grant(&wish) {
            self.waiters.wait(WaitReason::EventFlags, &wish)?;
        }
        Ok(wish.found.get())
    }

    #[inline]
    fn grant(&self, wish: &Wish) -> bool {
        let found = self.bits.get() & wish.mask;
        let is_met = if wish.needs_all { found == wish.mask } else { found != 0 };
        if is_met && wish.takes {
            self.clear(found);
        }
        wish.found.set(found);
        is_met
    }
}

impl Default for EventFlags {
    fn default() -> Self {
        Self::new()
    }
}
