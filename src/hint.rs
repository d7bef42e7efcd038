//! Advice to the optimiser.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether to have fast paths. Each only shortens a general one, so opt-level "z" drops them.
pub const FAST: bool = !cfg!(tiny);

/// Marks the branch that calls it as the one to lay out of line.
#[cold]
#[inline(always)]
pub fn unlikely() {}

/// Lets the scheduler's part of a feature fall away at opt-level "z". If a program has no call of
/// `note`, link-time optimisation finds that `is_possible` is always false.
pub struct Usage(AtomicBool);

impl Usage {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline(always)]
    pub fn note(&self) {
        if !FAST {
            self.0.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_possible(&self) -> bool {
        FAST || self.0.load(Relaxed)
    }
}
