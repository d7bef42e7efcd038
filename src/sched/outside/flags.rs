//! Latches for opt-level "z", which take a byte each.
//!
//! A raise only sets a flag and raises attention. The scheduler then looks through the tasks that
//! wait for such flags, of which the smallest firmware has few.

use crate::hint::Usage;
use crate::sched::{Scheduler, Waiter, scheduler};
use core::sync::atomic::Ordering;
use portable_atomic::AtomicBool;

static LISTENING: Usage = Usage::new();

/// A flag that any context may raise, and that one waiting task takes.
pub struct Latch(AtomicBool);

impl Latch {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline(always)]
    pub fn raise(&self) {
        self.0.store(true, Ordering::Release);
        scheduler().attention.raise();
    }

    #[inline(always)]
    pub fn is_up(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn try_take(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Acquire)
    }
}

/// What a wait for a `Latch` needs besides its record.
pub struct Listener;

impl Listener {
    pub const fn new() -> Self {
        Self
    }

    /// Links `waiter`. The caller must be a task that has found the latch down, and must park on
    /// the record and then call `leave`. A raise since then has raised attention, so it is seen.
    #[inline(always)]
    pub unsafe fn listen(&self, latch: &Latch, waiter: &Waiter) {
        LISTENING.note();
        waiter.set_payload(latch);
        // SAFETY: as the caller promises.
        unsafe { scheduler().remote_waits.insert(waiter) };
    }

    /// A raise is taken only for the record that wins, so there is nothing to give back.
    #[inline(always)]
    pub fn leave(&self, _latch: &Latch, _has_won: bool) {}
}

/// The scheduler needs nothing besides its `remote_waits`.
pub struct Inbox;

impl Inbox {
    pub const fn new() -> Self {
        Self
    }

    pub fn open(&self) {}

    /// Whether there are any besides those.
    #[inline(always)]
    pub fn has_listeners(&self) -> bool {
        false
    }
}

impl Scheduler {
    #[inline(always)]
    pub(in crate::sched) fn deliver_remote_wakes(&self) {
        let records = self.remote_waits.records();
        let mut next = if LISTENING.is_possible() { records.first() } else { None };
        while let Some(waiter) = next {
            // SAFETY: each record here was linked by `listen`, and its wait borrows the latch.
            // A wake may unlink other records too, so the walk starts again after it.
            unsafe {
                next = if waiter.payload::<Latch>().try_take() {
                    self.remote_waits.wake(waiter);
                    records.first()
                } else {
                    records.after(waiter)
                };
            }
        }
    }
}
