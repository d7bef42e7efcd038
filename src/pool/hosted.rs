//! Pools that are mapped at run time, and those that stand in for others in a simulation.

use super::{Slot, StackPool};
use crate::env::{self, Lock};
use crate::error::{Error, Result};
use crate::stack::stride;
use core::cell::{Cell, RefCell};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Release, SeqCst};
use core::{ptr, slice};
use rustix::thread::{Timespec, nanosleep};
use std::vec::Vec;

/// A debug build on the host takes many times the stack that the same code does on an MCU.
const SIMULATED_SIZE: usize = 256 * 1024;

impl StackPool {
    /// Maps a pool of `count` stacks of `size` bytes, which lasts for ever. Only the pages that
    /// tasks touch take memory.
    ///
    /// Use it for a count that is chosen at run time, or beyond the 2 GiB that statics can have.
    pub fn map(name: &'static str, count: usize, size: usize) -> Result<&'static Self> {
        if count == 0 {
            return Err(Error::NoMemory);
        }
        let length = Self::memory_needed(count, size);
        // SAFETY: the mapping is new, and is never unmapped.
        let memory = unsafe { slice::from_raw_parts_mut(env::map(length)?.cast(), length) };
        Self::from_zeros(name, memory, size)
    }
}

pub use super::trim::{Trimming, after_give};

pub const CACHES: bool = true;

pub fn before_new_stack(pool: &StackPool, index: usize) {
    if index == 0 {
        env::avoid_huge_pages(pool.memory, pool.count * stride(pool.size));
    }
    pool.state.trimming.look_again();
}

/// A lock whose word also holds the slot that was given back last. So taking that slot, or giving
/// one to an empty place, is one atomic operation.
pub struct PoolLock(AtomicPtr<Slot>);

const LOCKED: *mut Slot = ptr::dangling_mut();
const SPINS: usize = 100;

impl PoolLock {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Returns the head. Storing another unlocks.
    #[inline(always)]
    fn lock(&self) -> *mut Slot {
        match self.0.swap(LOCKED, SeqCst) {
            LOCKED => self.lock_slowly(),
            head => head,
        }
    }

    #[cold]
    fn lock_slowly(&self) -> *mut Slot {
        loop {
            let mut heads = (0..SPINS).map(|_| self.0.swap(LOCKED, SeqCst));
            if let Some(head) = heads.find(|&head| head != LOCKED) {
                return head;
            }
            // Unlike a yield, this lets the holder run even if its thread has a lower priority.
            // It is not libc's sleep, which a hook may turn into a switch.
            let _ = nanosleep(&Timespec { tv_sec: 0, tv_nsec: 1000 });
        }
    }

    /// `action` must not panic.
    #[inline(always)]
    pub fn with<T>(&self, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T {
        // SAFETY: slots are never freed.
        let mut cached = unsafe { self.lock().as_ref() };
        let result = action(&mut cached);
        self.0.store(cached.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
        result
    }
}

#[derive(Clone, Copy)]
struct StandIn {
    original: &'static StackPool,
    pool: &'static StackPool,
}

/// Stand-ins that no simulation is using. Pools cannot be freed, so later ones reuse them.
static IDLE: Lock<RefCell<Vec<StandIn>>> = Lock::new(RefCell::new(Vec::new()));

std::thread_local! {
    static ACTIVE: Cell<*const RefCell<Vec<StandIn>>> = const { Cell::new(ptr::null()) };
}

/// The pool that serves for `pool` on this thread.
#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    // SAFETY: it is set only while `with_stand_ins` borrows it.
    match unsafe { ACTIVE.try_with(Cell::get).unwrap_or(ptr::null()).as_ref() } {
        None => pool,
        Some(active) => find_or_make(active, pool),
    }
}

#[cold]
fn find_or_make(
    active: &RefCell<Vec<StandIn>>,
    original: &'static StackPool,
) -> &'static StackPool {
    let mut active = active.borrow_mut();
    let serves = |stand_in: &StandIn| ptr::eq(stand_in.original, original);
    // `TaskInfo::pool` gives out the stand-in itself.
    if let Some(stand_in) = active.iter().find(|it| serves(it) || ptr::eq(it.pool, original)) {
        return stand_in.pool;
    }
    let idle =
        IDLE.with(|idle| idle.borrow_mut().extract_if(.., |stand_in| serves(stand_in)).next());
    let size = original.size.max(SIMULATED_SIZE);
    let mapped = || StackPool::map(original.name, original.count, size).ok();
    // If there is no address space for another, the pool itself is the next best.
    let Some(pool) = idle.map(|stand_in| stand_in.pool).or_else(mapped) else {
        return original;
    };
    active.push(StandIn { original, pool });
    pool
}

/// Runs `action` with a private, roomier pool standing in for each one that this thread uses.
pub fn with_stand_ins<T>(action: impl FnOnce() -> T) -> T {
    let active = RefCell::new(Vec::<StandIn>::new());
    let outer = ACTIVE.replace(&active);
    let result = env::catch(action);
    ACTIVE.set(outer);
    // A handle that outlives the simulation keeps its stack, and so its pool, out of later ones.
    let is_whole = |stand_in: &StandIn| !stand_in.pool.slots().any(|slot| slot.is_taken());
    IDLE.with(|idle| idle.borrow_mut().extend(active.take().into_iter().filter(is_whole)));
    result.unwrap_or_else(|panic| env::resume(panic))
}
