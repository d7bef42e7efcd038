//! Pools of stacks.
//!
//! Each stack has a `Slot`, made when the stack is first needed, so that an unused stack costs no
//! touched page. Slots sit together, apart from the stacks: a walk along the ready ring then stays
//! in a few pages, and an overflow cannot reach a control block.

mod given;
mod host;
mod marks;
pub(crate) mod overflow;
mod slot;
mod stack;
mod statics;

pub use host::StackHost;
pub use slot::{FREE, Phase, Slot};
pub use stack::{Stack, pool_bytes};
pub use statics::{StaticMemory, StaticSlots};

use crate::arch::GUARD;
use crate::error::{Error, Result};
use crate::hint::Used;
use crate::interruption::yield_now;
use crate::kernel::platform::{Lock, Native, NativeLock};
use crate::kernel::{Latch, WaitReason, scheduler};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use portable_atomic::{AtomicPtr, AtomicUsize};

/// A fixed number of equal stacks, each with a guard below it. Any thread may use it.
///
/// Declare one with [`stack_pool!`](crate::stack_pool), or make one with
/// [`from_memory`](Self::from_memory). A stack is taken from a spawn until the task has ended and
/// its handle has been joined or dropped.
///
/// ```
/// cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// cokern::run(|| {
///     let task = cokern::spawn(&STACKS, || ()).unwrap();
///     assert_eq!(STACKS.try_reserve().err(), Some(cokern::Error::NoStack));
///     task.join().unwrap();
///     assert_eq!(STACKS.available(), 1);
/// });
/// ```
pub struct StackPool {
    name: &'static str,
    count: usize,
    size: usize,
    memory: *mut u8,
    state: &'static PoolState,
    free_list: &'static dyn FreeList,
    /// The distance from each slot to the next, in bytes.
    spacing: usize,
}

// SAFETY: the memory is reached only through slots, each of which has one owner at a time.
unsafe impl Sync for StackPool {}

/// Where a pool's slots are, and which are free. It is called under the pool's lock.
#[doc(hidden)]
pub trait FreeList: Sync {
    /// Makes slot number `index` in its place, and takes it.
    ///
    /// # Safety
    ///
    /// The index is below the pool's count, and has not been used.
    unsafe fn create(&self, pool: &'static StackPool, index: usize) -> &'static Slot;

    fn take(&self) -> Option<&'static Slot>;

    /// # Safety
    ///
    /// The slot was taken from this free list, and is no longer in use.
    unsafe fn give(&self, slot: &'static Slot);
}

/// The part of a `FreeList` that is a constant.
#[doc(hidden)]
pub trait Spaced {
    const SPACING: usize;
}

/// The part of a pool that changes. It starts as zero.
#[doc(hidden)]
pub struct PoolState {
    host: <Native as StackHost>::PoolState,
    /// How many tasks are in `reserve`, and what wakes one of them.
    waiting: AtomicUsize,
    freed: Latch,
    /// How many slots have been made, and where the first is.
    made: AtomicUsize,
    first_slot: AtomicPtr<Slot>,
    /// The chain of the pools used, for reports. It only grows.
    older_pool: AtomicPtr<StackPool>,
    cleared: marks::Cleared,
}

static RESERVATIONS: Used = Used::new();
static NEWEST_POOL: AtomicPtr<StackPool> = AtomicPtr::new(ptr::null_mut());

impl PoolState {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            host: Native::POOL_STATE,
            waiting: AtomicUsize::new(0),
            freed: Latch::new(),
            made: AtomicUsize::new(0),
            first_slot: AtomicPtr::new(ptr::null_mut()),
            older_pool: AtomicPtr::new(ptr::null_mut()),
            cleared: marks::Cleared::new(),
        }
    }
}

impl StackPool {
    /// # Safety
    ///
    /// `memory` is aligned to a guard and holds `count` stacks of `size` bytes; `free_list` has room
    /// for as many slots; and they and `state` serve only this pool.
    #[doc(hidden)]
    pub const unsafe fn new<List: FreeList + Spaced>(
        name: &'static str,
        count: usize,
        size: usize,
        memory: *mut u8,
        state: &'static PoolState,
        free_list: &'static List,
    ) -> Self {
        Self { name, count, size, memory, state, free_list, spacing: List::SPACING }
    }

    /// The name that reports give it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many stacks it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The size of each stack, in bytes.
    pub fn stack_size(&self) -> usize {
        self.size
    }

    /// How many stacks are free. It looks at each one that has ever been used.
    pub fn available(&'static self) -> usize {
        self.count - Native::stand_in(self).slots().filter(|slot| slot.is_taken()).count()
    }

    #[allow(dead_code, reason = "not every platform keeps state")]
    #[inline]
    pub(crate) fn host(&self) -> &<Native as StackHost>::PoolState {
        &self.state.host
    }

    /// Its stacks and their guards.
    pub(crate) fn memory(&self) -> Range<*mut u8> {
        self.memory..self.memory.wrapping_add(self.count * stack::stride(self.size))
    }

    /// The low end of stack number `index`.
    #[inline]
    fn limit_of(&self, index: usize) -> *mut u8 {
        self.memory.wrapping_add(index * stack::stride(self.size) + GUARD)
    }

    /// The slots that have been made, newest first. Any context may walk them.
    pub(crate) fn slots(&self) -> impl ExactSizeIterator<Item = &'static Slot> {
        let made = self.state.made.load(Acquire);
        let (first, spacing) = (self.state.first_slot.load(Relaxed).addr(), self.spacing);
        // SAFETY: slots are never freed, and are complete and exposed before they are counted.
        let slot = move |index| unsafe { &*ptr::with_exposed_provenance(first + index * spacing) };
        (0..made).rev().map(slot)
    }

    /// The pools that have been used. Any context may walk them.
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        // SAFETY: pools are never freed.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        core::iter::successors(follow(&NEWEST_POOL), move |pool| follow(&pool.state.older_pool))
    }

    /// Takes a slot of this very pool, not of its stand-in.
    #[inline]
    pub(crate) fn take(&'static self) -> Result<&'static Slot> {
        let slot = Native::lock(self, |cached| -> Result<_> {
            let slot = match cached.take().or_else(|| self.free_list.take()) {
                Some(slot) => slot,
                None => self.make_slot()?,
            };
            slot.usage.store(0, Relaxed);
            Ok(slot)
        })?;
        // SAFETY: the slot is ours, and its stack is not in use yet.
        unsafe { slot.renew() };
        Ok(slot)
    }

    /// The lock must be held.
    #[cold]
    fn make_slot(&'static self) -> Result<&'static Slot> {
        let state = self.state;
        let index = state.made.load(Relaxed);
        if index == self.count {
            return Err(Error::NoStack);
        }
        let stack = Stack::new(self.limit_of(index), self.size, 0);
        // SAFETY: this stack has not been used, nor has its index.
        let slot = unsafe {
            Native::add_stack(self, index, stack)?;
            self.free_list.create(self, index)
        };
        let address = slot.expose();
        if index == 0 {
            state.first_slot.store(address, Relaxed);
            static CHAIN: NativeLock = Lock::NEW;
            let link = || {
                state.older_pool.store(NEWEST_POOL.load(Relaxed), Relaxed);
                NEWEST_POOL.store(ptr::from_ref(self).cast_mut(), Release);
            };
            // SAFETY: the pool's lock is held, which is the same where locks nest for free.
            unsafe { CHAIN.with_nested(link) };
        }
        state.made.store(index + 1, Release);
        Ok(slot)
    }

    /// Takes a slot, waiting for one if need be.
    #[inline]
    pub(crate) fn wait_for_slot(&'static self) -> Result<&'static Slot> {
        /// Several slots may have come with one wake, so a waiter passes it on as it leaves. It
        /// does so by giving a slot: one who is woken for nothing would lose its place in the queue.
        struct Waiting(&'static StackPool);
        impl Drop for Waiting {
            fn drop(&mut self) {
                if self.0.state.waiting.fetch_sub(1, SeqCst) > 1
                    && let Ok(slot) = self.0.take()
                {
                    // SAFETY: it has just been taken.
                    unsafe { slot.release() };
                }
            }
        }

        if self.state.waiting.load(Relaxed) != 0 && scheduler().is_in_task() {
            // A free slot is for the waiter that it woke.
            yield_now();
        }
        let mut waiting = None;
        loop {
            match self.take() {
                Err(Error::NoStack) if waiting.is_none() => {
                    // Counted in before the next look, so that a slot given after it raises.
                    RESERVATIONS.mark();
                    self.state.waiting.fetch_add(1, SeqCst);
                    waiting = Some(Waiting(self));
                }
                Err(Error::NoStack) => self.state.freed.take(WaitReason::Stack)?,
                outcome => return outcome,
            }
        }
    }

    /// # Safety
    /// The slot was taken from this pool, and nothing uses it any more.
    #[inline]
    unsafe fn give(&self, slot: &'static Slot) {
        let is_awaited = Native::lock(self, |cached| {
            slot.usage.store(FREE, Relaxed);
            let displaced = if Native::CACHES { cached.replace(slot) } else { Some(slot) };
            // SAFETY: it was taken from the free list, and is not in use.
            displaced.inspect(|displaced| unsafe { self.free_list.give(displaced) });
            RESERVATIONS.is_marked() && self.state.waiting.load(Relaxed) != 0
        });
        if is_awaited {
            self.state.freed.raise();
        }
        Native::note_given(self);
    }
}
