//! Stacks on Linux, and what its tools need to hear about them.

use super::trim::{self, Trimming};
use super::{Native, memory, overflow, stand_ins, valgrind};
use crate::error::{Error, Result};
use crate::pool::{Slot, Stack, StackHost, StackPool};
use core::ops::{ControlFlow, Range};
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{ptr, slice};
use rustix::thread::{Timespec, nanosleep};

impl StackPool {
    /// Maps a pool of `count` stacks of `size` bytes, which lasts for ever. Only the pages that
    /// tasks touch take memory.
    ///
    /// Use it for a count that is chosen at run time, or beyond the 2 GiB that statics can have.
    /// Fails with `NoMemory` if `count` is zero, or the address space cannot be had.
    ///
    /// ```
    /// let pool = cokern::StackPool::map("connections", 10_000, 256 * 1024)?;
    /// assert_eq!(pool.available(), 10_000);
    /// # Ok::<_, cokern::Error>(())
    /// ```
    pub fn map(name: &'static str, count: usize, size: usize) -> Result<&'static Self> {
        if count == 0 {
            return Err(Error::NoMemory);
        }
        let length = Self::memory_needed(count, size);
        // SAFETY: the mapping is new, and is never unmapped.
        let memory = unsafe { slice::from_raw_parts_mut(memory::map(length)?.cast(), length) };
        Self::from_zeros(name, memory, size)
    }
}

pub struct PoolState {
    lock: PoolLock,
    pub(super) trimming: Trimming,
}

static UNDER_MEMCHECK: AtomicBool = AtomicBool::new(false);

// SAFETY: `PoolLock` excludes every other thread, and a guard is a page that faults.
unsafe impl StackHost for Native {
    type PoolState = PoolState;
    const POOL_STATE: PoolState = PoolState { lock: PoolLock::new(), trimming: Trimming::new() };
    const CACHES: bool = true;
    const CLEARS_STACKS: bool = true;

    #[inline(always)]
    fn lock<T>(pool: &StackPool, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T {
        pool.host().lock.with(action)
    }

    unsafe fn add_stack(pool: &StackPool, index: usize, stack: Stack) -> Result<()> {
        if index == 0 {
            memory::avoid_huge_pages(pool.memory());
        }
        pool.host().trimming.look_again();
        // SAFETY: the stack has not been used.
        unsafe { memory::install_guard(stack.guard()) }?;
        #[cfg(feature = "asan")]
        super::leaks::open_guards_at_exit();
        valgrind::register_stack(stack.limit.addr()..stack.top.addr());
        UNDER_MEMCHECK.store(valgrind::is_memcheck(), Relaxed);
        Ok(())
    }

    #[inline]
    fn stand_in(pool: &'static StackPool) -> &'static StackPool {
        stand_ins::stand_in(pool)
    }

    #[inline]
    fn watch_thread() {
        overflow::watch_thread();
    }

    /// To memcheck, all that the stack's last user popped is still out of bounds.
    #[inline(always)]
    fn note_taken(slot: &Slot) {
        if UNDER_MEMCHECK.load(Relaxed) {
            valgrind::make_undefined(slot.stack().limit.addr()..slot.stack().top.addr());
        }
    }

    #[inline]
    fn note_given(pool: &StackPool) {
        trim::note_given(pool);
    }

    fn visit_touched<T>(
        memory: Range<usize>,
        mut visit: impl FnMut(Range<usize>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        const PAGES_AT_ONCE: usize = 64;
        // SAFETY: it has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        for start in (memory.start / page * page..memory.end).step_by(PAGES_AT_ONCE * page) {
            let end = memory.end.min(start + PAGES_AT_ONCE * page);
            // If the call fails, every page counts as resident.
            let mut pages = [1u8; PAGES_AT_ONCE];
            // SAFETY: it writes a byte for each page, and does not touch the pages.
            unsafe {
                libc::mincore(ptr::without_provenance_mut(start), end - start, pages.as_mut_ptr())
            };
            for (address, state) in (start..end).step_by(page).zip(pages) {
                if state & 1 != 0 {
                    valgrind::muted(|| visit(address.max(memory.start)..end.min(address + page)))?;
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// A lock whose word also holds the slot that was given back last. So taking that slot, or giving
/// one to an empty place, is one atomic operation.
struct PoolLock(AtomicPtr<Slot>);

const LOCKED: *mut Slot = ptr::dangling_mut();
const SPINS: usize = 100;

impl PoolLock {
    const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Returns the cached slot. Storing another unlocks.
    #[inline(always)]
    fn lock(&self) -> *mut Slot {
        match self.0.swap(LOCKED, SeqCst) {
            LOCKED => self.lock_slowly(),
            cached => cached,
        }
    }

    #[cold]
    fn lock_slowly(&self) -> *mut Slot {
        loop {
            let mut words = (0..SPINS).map(|_| self.0.swap(LOCKED, SeqCst));
            if let Some(cached) = words.find(|&cached| cached != LOCKED) {
                return cached;
            }
            // Unlike a yield, this lets the holder run even if its thread has a lower priority.
            // It is not libc's sleep, which a hook may turn into a switch.
            let _ = nanosleep(&Timespec { tv_sec: 0, tv_nsec: 1000 });
        }
    }

    /// `action` must not panic.
    #[inline(always)]
    fn with<T>(&self, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T {
        // SAFETY: slots are never freed.
        let mut cached = unsafe { self.lock().as_ref() };
        let result = action(&mut cached);
        self.0.store(cached.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
        result
    }
}
