//! The layout of a stack's memory.
//!
//! ```text
//! | guard | frames, growing down ... | closure, then result | stagger |
//!         ^ limit                                           ^ top
//! ```

use crate::arch::{GUARD, MIN_STACK, PAGED, STACK_ALIGN};
use crate::error::{Error, Result};
use core::alloc::Layout;

const COPIES: usize = if cfg!(debug_assertions) { 6 } else { 3 };
const CACHE_LINE: usize = 64;
const MOST_LINES: usize = 32;

/// The distance between neighbouring stacks of `size` bytes.
pub const fn stride(size: usize) -> usize {
    size.next_multiple_of(GUARD) + GUARD
}

/// The bytes that `count` stacks of `size` bytes take. Panics if no machine could have that many.
pub const fn pool_bytes(count: usize, size: usize) -> usize {
    let fits = size <= isize::MAX as usize && count <= isize::MAX as usize / stride(size);
    assert!(fits, "the pool is larger than the address space: lower `count` or `size`");
    count * stride(size)
}

/// The part of a stack that is still free.
#[derive(Clone, Copy)]
pub struct Stack {
    pub limit: *mut u8,
    pub top: *mut u8,
}

impl Stack {
    /// Stack number `index` in `memory`, which is aligned to `GUARD`.
    #[inline]
    pub fn in_pool(memory: *mut u8, size: usize, index: usize) -> Self {
        let guard = memory.wrapping_add(index * stride(size));
        // Page-aligned tops would all compete for the same few cache sets.
        let lines = (size / 16 / CACHE_LINE).clamp(1, MOST_LINES);
        let stagger = if PAGED { index % lines * CACHE_LINE } else { 0 };
        Self { limit: guard.wrapping_add(GUARD), top: guard.wrapping_add(stride(size) - stagger) }
    }

    #[inline(always)]
    pub fn guard(self) -> *mut u8 {
        self.limit.wrapping_sub(GUARD)
    }

    #[inline(always)]
    pub fn contains(self, address: usize) -> bool {
        (self.limit.addr()..self.top.addr()).contains(&address)
    }

    /// Takes room for a `T` off the top.
    ///
    /// A closure or a result is copied on its way into and out of a call, so there must be room
    /// below for two more, and in a debug build for five.
    #[inline(always)]
    pub fn carve<T>(&mut self) -> Result<*mut T> {
        let layout = Layout::new::<T>();
        let align = layout.align().max(STACK_ALIGN);
        let needed = layout.size().saturating_mul(COPIES).saturating_add(align + MIN_STACK);
        if needed > self.top.addr() - self.limit.addr() {
            return Err(Error::TooLarge);
        }
        self.top = self.top.map_addr(|top| (top - layout.size()) & !(align - 1));
        Ok(self.top.cast())
    }
}

/// The whole stack of `size` bytes whose top `Stack::in_pool` put at `top`.
#[inline(always)]
pub fn with_top(top: *mut u8, size: usize) -> Stack {
    let round_up = |value: usize| (value + (GUARD - 1)) & !(GUARD - 1);
    // Without a stagger, the top is aligned already.
    let limit = top.map_addr(|top| if PAGED { round_up(top) } else { top } - round_up(size));
    Stack { limit, top }
}
