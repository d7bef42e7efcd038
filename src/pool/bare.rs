//! Without `std` there are no simulations, so each pool serves for itself.

use super::{Slot, StackPool};

/// There are none: a critical section is all that the source costs.
pub struct Spares;

pub type SpareLink = ();

impl Spares {
    pub const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub fn take(&self) -> Option<&'static Slot> {
        None
    }

    /// Returns the slot that it has no room for.
    #[inline(always)]
    pub fn give(&self, slot: &'static Slot) -> Option<&'static Slot> {
        Some(slot)
    }
}

#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    pool
}
