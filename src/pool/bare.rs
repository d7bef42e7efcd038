//! Without `std` there are no simulations, so each pool serves for itself.

use super::{Slot, StackPool};

pub const CACHES: bool = false;

pub struct PoolLock;

impl PoolLock {
    pub const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub fn with<T>(&self, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T {
        critical_section::with(|_| action(&mut None))
    }
}

pub struct Trimming;

impl Trimming {
    pub const fn new() -> Self {
        Self
    }
}

#[inline(always)]
pub fn before_new_stack(_pool: &StackPool, _index: usize) {}

#[inline(always)]
pub fn after_give(pool: &StackPool) {
    let Trimming = pool.state.trimming;
}

#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    pool
}
