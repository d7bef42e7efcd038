//! Counted permits.

use crate::error::Result;
use crate::hint::unlikely;
use crate::kernel::{WaitQueue, WaitReason};
use crate::select::{Event, queued};
use core::cell::Cell;

/// Counted permits. With none to begin with, it is a signal from one task to another.
///
/// ```
/// let permits = cokern::sync::Semaphore::new(1);
/// cokern::run(|| permits.acquire())?;
/// assert!(!permits.try_acquire());
/// permits.release();
/// # Ok::<_, cokern::Error>(())
/// ```
#[repr(C)]
pub struct Semaphore {
    permits: Cell<usize>,
    waiters: WaitQueue,
}

impl Semaphore {
    /// A semaphore that holds `permits`.
    pub const fn new(permits: usize) -> Self {
        Self { permits: Cell::new(permits), waiters: WaitQueue::new() }
    }

    /// Takes one permit, waiting its turn if there is none.
    ///
    /// If the wait is interrupted, no permit was taken.
    #[inline(always)]
    pub fn acquire(&self) -> Result<()> {
        if self.try_acquire() {
            return Ok(());
        }
        unlikely();
        self.waiters.wait(WaitReason::Semaphore, &())
    }

    /// Takes one permit if there is one. Returns whether it did.
    #[inline]
    pub fn try_acquire(&self) -> bool {
        self.permits.get().checked_sub(1).map(|left| self.permits.set(left)).is_some()
    }

    /// [`acquire`](Self::acquire), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_acquire(&self) -> impl Event<Output = ()> + '_ {
        queued(self, |it| &it.waiters, (), |it, ()| it.try_acquire(), drop)
    }

    /// Gives one permit to the first waiter, or keeps it. The count stops at `usize::MAX`.
    #[inline(always)]
    pub fn release(&self) {
        let permits = self.permits.get();
        if !self.waiters.is_empty() {
            unlikely();
            self.waiters.wake_one();
        } else if let Some(permits) = permits.checked_add(1) {
            self.permits.set(permits);
        }
    }

    /// How many permits are free.
    pub fn available(&self) -> usize {
        self.permits.get()
    }
}
