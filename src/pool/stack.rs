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
    ((size + (GUARD - 1)) & !(GUARD - 1)) + GUARD
}

/// The bytes that `count` stacks of `size` bytes take. Panics if no machine could have that many.
pub const fn pool_bytes(count: usize, size: usize) -> usize {
    let fits = size <= isize::MAX as usize && count <= isize::MAX as usize / stride(size);
    assert!(fits, "the pool is larger than the address space: lower `count` or `size`");
    count * stride(size)
}

/// How many cache lines to leave above stack number `index`. Page-aligned tops would all compete
/// for the same few cache sets.
#[inline]
pub fn stagger(size: usize, index: usize) -> u8 {
    if PAGED { (index % (size / 16 / CACHE_LINE).clamp(1, MOST_LINES)) as u8 } else { 0 }
}

/// The part of a stack that is still free.
#[derive(Clone, Copy)]
pub struct Stack {
    pub limit: *mut u8,
    pub top: *mut u8,
}

impl Stack {
    /// The stack of `size` bytes above `limit`, less `stagger` cache lines.
    #[inline]
    pub fn new(limit: *mut u8, size: usize, stagger: u8) -> Self {
        let unused = if PAGED { usize::from(stagger) * CACHE_LINE } else { 0 };
        Self { limit, top: limit.wrapping_add(((size + (GUARD - 1)) & !(GUARD - 1)) - unused) }
    }

    #[inline]
    pub fn guard(self) -> *mut u8 {
        self.limit.wrapping_sub(GUARD)
    }

    #[inline]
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
