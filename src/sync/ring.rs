//! A channel's buffer. Unlike `heapless::Deque` it works through `&self`, and may have no room.

use crate::hint::SHORTCUTS;
use core::cell::{Cell, UnsafeCell};
use core::mem::{ManuallyDrop, MaybeUninit, offset_of};
use core::ptr;

#[repr(C)]
pub struct Ring<T, const N: usize> {
    /// The values from `head` up to `tail` are initialised. These positions go round twice or
    /// more, so that a full ring differs from an empty one.
    head: Cell<usize>,
    tail: Cell<usize>,
    /// `N`, but at least one; or zero once closed, so that a push has one thing to test.
    room: Cell<usize>,
    values: [UnsafeCell<MaybeUninit<T>>; N],
}

impl<T, const N: usize> Ring<T, N> {
    /// Where positions wrap. For a power of two that is the end of the word, which costs nothing.
    const END: usize = if N.is_power_of_two() { 0 } else { N.saturating_mul(2) };

    pub const fn new() -> Self {
        Self {
            head: Cell::new(0),
            tail: Cell::new(0),
            room: Cell::new(if N == 0 { 1 } else { N }),
            values: [const { UnsafeCell::new(MaybeUninit::uninit()) }; N],
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        let (len, has_wrapped) = self.tail.get().overflowing_sub(self.head.get());
        if has_wrapped { len.wrapping_add(Self::END) } else { len }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        N == 0 || self.head == self.tail
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.room.get() == 0
    }

    /// Refuses every push from now on.
    pub fn close(&self) {
        self.room.set(0);
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        N > 0 && self.len() < self.room.get()
    }

    /// # Safety
    /// There is room.
    #[inline(always)]
    pub unsafe fn push(&self, value: T) {
        // SAFETY: that place is empty.
        unsafe { copy(&*ManuallyDrop::new(value), self.advance(&self.tail)) };
    }

    /// # Safety
    /// There is a value.
    #[inline(always)]
    pub unsafe fn pop_unchecked(&self) -> T {
        // SAFETY: that place is full.
        unsafe { read(self.advance(&self.head)) }
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        // SAFETY: there is a value.
        if self.is_empty() { None } else { Some(unsafe { self.pop_unchecked() }) }
    }

    /// Moves a position on by one, and returns the place that it was at.
    #[inline(always)]
    fn advance(&self, position: &Cell<usize>) -> *mut T {
        let (old, new) = (position.get(), position.get().wrapping_add(1));
        position.set(if new == Self::END { 0 } else { new });
        let index = match N.is_power_of_two() {
            true => old & N.wrapping_sub(1),
            false => old.checked_sub(N).unwrap_or(old),
        };
        // With the constant added last, it becomes a part of each load and store.
        let base = ptr::from_ref(self).cast::<T>().cast_mut();
        base.wrapping_add(index).wrapping_byte_add(offset_of!(Self, values))
    }
}

impl<T, const N: usize> Drop for Ring<T, N> {
    fn drop(&mut self) {
        while core::mem::needs_drop::<T>() && self.pop().is_some() {}
    }
}

/// Moves a value of a few words one word at a time. The optimiser then keeps it in registers,
/// where it would otherwise copy it from one `Option` or `Result` on the stack to the next.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, of one value.
#[inline(always)]
unsafe fn copy<T>(from: *const T, to: *mut T) {
    let words = size_of::<T>() / size_of::<usize>();
    // SAFETY: the caller gives room for a `T` at each; a `T` so aligned is whole words.
    unsafe {
        if !(SHORTCUTS && align_of::<T>() >= align_of::<usize>() && matches!(words, 3 | 4)) {
            return to.copy_from_nonoverlapping(from, 1);
        }
        let (from, to) = (from.cast::<MaybeUninit<usize>>(), to.cast::<MaybeUninit<usize>>());
        // No loop, which would be turned back into a block copy.
        to.write(from.read());
        to.add(1).write(from.add(1).read());
        to.add(2).write(from.add(2).read());
        to.add(words - 1).write(from.add(words - 1).read());
    }
}

/// # Safety
/// As for `ptr::read`.
#[inline(always)]
pub unsafe fn read<T>(from: *const T) -> T {
    let mut value = MaybeUninit::uninit();
    // SAFETY: the caller gives up the value at `from`.
    unsafe {
        copy(from, value.as_mut_ptr());
        value.assume_init()
    }
}
