//! Without `std` there are no simulations, so each pool serves for itself.

use super::{Slot, StackPool};
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use portable_atomic::AtomicPtr;

/// The slot given back last.
pub struct Spares(AtomicPtr<Slot>);

pub type SpareLink = ();

impl Spares {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    pub fn take(&self) -> Option<&'static Slot> {
        // SAFETY: slots are never freed.
        unsafe { self.0.swap(ptr::null_mut(), SeqCst).as_ref() }
    }

    /// Returns the slot that it displaces.
    #[inline(always)]
    pub fn give(&self, slot: &'static Slot) -> Option<&'static Slot> {
        // SAFETY: slots are never freed.
        unsafe { self.0.swap(ptr::from_ref(slot).cast_mut(), SeqCst).as_ref() }
    }
}

#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    pool
}
