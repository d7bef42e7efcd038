//! Pools in memory that is given at run time.
//!
//! A heapless pool is a type, so there cannot be one for each call; these link their own slots.
//!
//! ```text
//! | header | slots ... | padding | guard | stack | guard | stack | ...
//! ```

use super::stack::stride;
use super::{FreeList, PoolState, Slot, Spaced, StackPool, marks};
use crate::arch::GUARD;
use crate::error::{Error, Result};
use core::cell::Cell;
use core::mem::MaybeUninit;

struct Header {
    pool: StackPool,
    state: PoolState,
    free_list: GivenSlots,
}

struct GivenSlots {
    slots: *mut Slot,
    free: Cell<Option<&'static Slot>>,
}

// SAFETY: a free list is called only under its pool's lock.
unsafe impl Sync for GivenSlots {}

impl Spaced for GivenSlots {
    const SPACING: usize = size_of::<Slot>();
}

impl FreeList for GivenSlots {
    unsafe fn create(&self, pool: &'static StackPool, index: usize) -> &'static Slot {
        // SAFETY: there is room for the pool's count of slots, for ever.
        unsafe {
            self.slots.add(index).write(Slot::new(pool, index));
            &*self.slots.add(index)
        }
    }

    fn take(&self) -> Option<&'static Slot> {
        let slot = self.free.get()?;
        // SAFETY: `give` wrote the link.
        self.free.set(unsafe { slot.token::<Option<&Slot>>().read() });
        Some(slot)
    }

    unsafe fn give(&self, slot: &'static Slot) {
        // SAFETY: the token is the free list's to use.
        unsafe { slot.token::<Option<&Slot>>().write(self.free.replace(Some(slot))) };
    }
}

impl StackPool {
    /// How many bytes [`from_memory`](Self::from_memory) needs for `count` stacks of `size` bytes,
    /// wherever they start. It saturates at `usize::MAX`.
    pub const fn memory_needed(count: usize, size: usize) -> usize {
        if size > isize::MAX as usize {
            return usize::MAX;
        }
        let padding = align_of::<Header>() + align_of::<Slot>() + GUARD;
        let each = stride(size) + size_of::<Slot>();
        count.saturating_mul(each).saturating_add(size_of::<Header>() + padding)
    }

    /// Makes a pool of as many stacks of `size` bytes as fit in `memory`, which it keeps for ever.
    /// Fails with `NoMemory` if not one does.
    ///
    /// ```
    /// use cokern::StackPool;
    ///
    /// let memory = Box::leak(Box::new_uninit_slice(StackPool::memory_needed(2, 256 * 1024)));
    /// assert_eq!(StackPool::from_memory("workers", memory, 256 * 1024)?.count(), 2);
    /// # Ok::<_, cokern::Error>(())
    /// ```
    pub fn from_memory(
        name: &'static str,
        memory: &'static mut [MaybeUninit<u8>],
        size: usize,
    ) -> Result<&'static Self> {
        let pool = Self::from_zeros(name, memory, size)?;
        // SAFETY: these are the pool's stacks, and none has been taken.
        unsafe { marks::clear(pool.memory()) };
        Ok(pool)
    }

    /// High-water marks are right only if the memory is all zero.
    pub(crate) fn from_zeros(
        name: &'static str,
        memory: &'static mut [MaybeUninit<u8>],
        size: usize,
    ) -> Result<&'static Self> {
        let fixed = Self::memory_needed(0, size);
        if memory.len() < Self::memory_needed(1, size) {
            return Err(Error::NoMemory);
        }
        let count = (memory.len() - fixed) / (Self::memory_needed(1, size) - fixed);
        let align =
            |pointer: *mut u8, to: usize| pointer.map_addr(|address| address.next_multiple_of(to));
        // SAFETY: `memory_needed` has counted each part and its padding, and the memory is ours.
        unsafe {
            let header = align(memory.as_mut_ptr().cast(), align_of::<Header>()).cast::<Header>();
            let slots = align(header.add(1).cast(), align_of::<Slot>()).cast::<Slot>();
            let stacks = align(slots.add(count).cast(), GUARD);
            let free = Cell::new(None);
            (&raw mut (*header).free_list).write(GivenSlots { slots, free });
            (&raw mut (*header).state).write(PoolState::new());
            let pool = Self::new(name, count, size, stacks, &(*header).state, &(*header).free_list);
            (&raw mut (*header).pool).write(pool);
            Ok(&(*header).pool)
        }
    }
}
