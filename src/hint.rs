//! Advice to the optimiser.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether to have fast paths. Each only shortens a general path, so opt-level "z" drops them.
pub const SHORTCUTS: bool = !cfg!(tiny);

/// Marks the branch that calls it as the one to lay out of line.
#[cold]
#[inline]
pub fn unlikely() {}

/// Keeps the scheduler's part of a feature out of a small firmware that does not use it. If a
/// program has no call of `mark`, link-time optimisation finds that `is_marked` is always false.
pub struct Used(AtomicBool);

impl Used {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline(always)]
    pub fn mark(&self) {
        if cfg!(tiny) {
            self.0.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn is_marked(&self) -> bool {
        !cfg!(tiny) || self.0.load(Relaxed)
    }
}
