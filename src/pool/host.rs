//! All that a pool needs from what it runs on.

use super::{Slot, Stack, StackPool};
use crate::error::Result;
use core::ops::{ControlFlow, Range};

/// The contract between the pools and a platform. The defaults suit one with no OS.
///
/// # Safety
/// No two actions under one pool's `lock` overlap, and an overflow of a stack that has been added
/// does not go unnoticed.
pub unsafe trait StackHost {
    /// The platform's part of each pool.
    type PoolState: Sync;
    const POOL_STATE: Self::PoolState;
    /// Whether the place that `lock` lends keeps a slot from one call to the next.
    const CACHES: bool;
    /// Whether it may clear a free stack, after `Slot::keep_mark`.
    const CLEARS_STACKS: bool = false;

    /// Runs `action`, which must not block or panic, with a place for the slot given back last.
    fn lock<T>(pool: &StackPool, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T;

    /// Puts the guard below stack number `index` of `pool`.
    ///
    /// # Safety
    /// That stack has not been used.
    unsafe fn add_stack(pool: &StackPool, index: usize, stack: Stack) -> Result<()>;

    /// The pool that serves for `pool` where the caller runs.
    #[inline]
    fn stand_in(pool: &'static StackPool) -> &'static StackPool {
        pool
    }

    /// Has overflows reported, before the caller runs on a pool's stack.
    #[inline]
    fn watch_thread() {}

    #[inline]
    fn note_taken(_slot: &Slot) {}

    #[inline]
    fn note_given(_pool: &StackPool) {}

    /// Calls `visit` on each part of `memory` that may have been written to, from the lowest up.
    #[inline]
    fn visit_touched<T>(
        memory: Range<usize>,
        mut visit: impl FnMut(Range<usize>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        visit(memory)
    }
}
