//! A channel's buffer. Unlike `heapless::Deque` it works through `&self`, and may have no room.

use crate::hint::FAST;
use core::cell::{Cell, UnsafeCell};
use core::mem::{ManuallyDrop, MaybeUninit};

#[repr(C)]
pub struct Ring<T, const N: usize> {
    /// The `len` values from `head` on, wrapping round, are initialised.
    head: Cell<usize>,
    len: Cell<usize>,
    /// `N`, or zero once closed, so that a push has one thing to test.
    room: Cell<usize>,
    values: [UnsafeCell<MaybeUninit<T>>; N],
}

impl<T, const N: usize> Ring<T, N> {
    pub const fn new() -> Self {
        Self {
            head: Cell::new(0),
            len: Cell::new(0),
            room: Cell::new(N),
            values: [const { UnsafeCell::new(MaybeUninit::uninit()) }; N],
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.get()
    }

    /// Refuses every push from now on.
    pub fn close(&self) {
        self.room.set(0);
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        N > 0 && self.len.get() < self.room.get()
    }

    /// There must be room.
    #[inline(always)]
    pub unsafe fn push(&self, value: T) {
        let len = self.len.get();
        // SAFETY: the index is below `N`, and that place is empty.
        unsafe { copy(&*ManuallyDrop::new(value), self.at(Self::wrap(self.head.get() + len))) };
        self.len.set(len + 1);
    }

    /// Gives up the oldest value, which stays where it is until the next push.
    #[inline(always)]
    pub fn pop_in_place(&self) -> Option<*const T> {
        let (head, len) = (self.head.get(), self.len.get());
        self.len.set(len.checked_sub(1).filter(|_| N > 0)?);
        self.head.set(Self::wrap(head + 1));
        Some(self.at(head))
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        // SAFETY: that place was full.
        self.pop_in_place().map(|value| unsafe { read(value) })
    }

    /// `index % N`, for an index below `2 * N`, without a division.
    #[inline(always)]
    fn wrap(index: usize) -> usize {
        match N.is_power_of_two() {
            true => index & N.wrapping_sub(1),
            false => index.checked_sub(N).unwrap_or(index),
        }
    }

    #[inline(always)]
    fn at(&self, index: usize) -> *mut T {
        UnsafeCell::raw_get(self.values.as_ptr().wrapping_add(index)).cast()
    }
}

impl<T, const N: usize> Drop for Ring<T, N> {
    fn drop(&mut self) {
        while core::mem::needs_drop::<T>() && self.pop().is_some() {}
    }
}

/// Moves a value of a few words one word at a time. The optimiser then keeps it in registers,
/// where it would otherwise copy it from one `Option` or `Result` on the stack to the next.
#[inline(always)]
unsafe fn copy<T>(from: *const T, to: *mut T) {
    let words = size_of::<T>() / size_of::<usize>();
    // SAFETY: the caller gives room for a `T` at each; a `T` so aligned is whole words.
    unsafe {
        if !(FAST && align_of::<T>() >= align_of::<usize>() && matches!(words, 3 | 4)) {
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

#[inline(always)]
pub unsafe fn read<T>(from: *const T) -> T {
    let mut value = MaybeUninit::uninit();
    // SAFETY: the caller gives up the value at `from`.
    unsafe {
        copy(from, value.as_mut_ptr());
        value.assume_init()
    }
}
