//! All that goes with one stack.

use super::StackPool;
use super::stack::{self, Stack};
use crate::kernel::{Home, Task, WaitQueue};
use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// How far a slot's task has come, as its handle sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// Running with no handle: it gives the slot back by itself.
    Detached,
    /// Its result is at the top of the stack.
    Returned,
    Panicked,
}

/// The `usage` of a slot that has just been given back.
pub const FREE: u8 = 1;

heapless::object_pool!(AnyPool: ());

/// Room for what the free list keeps with a slot: a heapless `Object`, or a link.
type Token = MaybeUninit<heapless::pool::object::Object<AnyPool>>;

/// All that goes with one stack. Whoever has taken it has sole use of its `Cell`s.
///
/// On Linux it starts a cache line, which then holds all that a switch reads.
#[repr(C)]
#[cfg_attr(feature = "std", repr(align(64)))]
pub struct Slot {
    pub(crate) task: Task,
    pub(crate) joiners: WaitQueue,
    pub(crate) phase: Cell<Phase>,
    /// Zero while it is taken, or else `FREE`, from which a platform may count up as it ages.
    /// It changes under the pool's lock.
    pub(crate) usage: AtomicU8,
    stagger: u8,
    pub(crate) pool: &'static StackPool,
    limit: *mut u8,
    token: UnsafeCell<Token>,
}

// SAFETY: a slot changes threads only through its pool, while it holds no task.
unsafe impl Send for Slot {}

impl Slot {
    /// Inlined, so that it is built in its place: a copy would bring in `memcpy`.
    #[inline(always)]
    pub(super) fn new(pool: &'static StackPool, index: usize) -> Self {
        Self {
            task: Task::new(),
            joiners: WaitQueue::new(),
            phase: Cell::new(Phase::Running),
            usage: AtomicU8::new(FREE),
            pool,
            stagger: stack::stagger(pool.size, index),
            limit: pool.limit_of(index),
            token: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Lets `of` and the pool find the slot again.
    pub(super) fn expose(&'static self) -> *mut Self {
        ptr::with_exposed_provenance_mut(ptr::from_ref(self).expose_provenance())
    }

    /// # Safety
    /// `task` is not a first task, which has no slot.
    #[inline]
    pub(crate) unsafe fn of(task: &Task) -> &'static Self {
        // SAFETY: the task is the first field of a slot, and slots are never freed.
        unsafe { &*ptr::with_exposed_provenance(ptr::from_ref(task).addr()) }
    }

    #[inline]
    pub(crate) fn stack(&self) -> Stack {
        self.stack_in(self.pool)
    }

    #[inline]
    pub(crate) fn stack_in(&self, own_pool: &StackPool) -> Stack {
        Stack::new(self.limit, own_pool.size, self.stagger)
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.usage.load(Relaxed) == 0
    }

    #[inline]
    pub(super) fn token<T>(&self) -> *mut T {
        const { assert!(size_of::<T>() <= size_of::<Token>() && align_of::<T>() <= align_of::<Token>()) };
        self.token.get().cast()
    }

    /// Gives the slot back.
    ///
    /// # Safety
    /// The caller has taken it, and nothing uses it or its stack any more.
    #[cfg_attr(not(tiny), inline(always))]
    #[cfg_attr(tiny, inline(never))]
    pub(crate) unsafe fn release(&'static self) {
        // SAFETY: as the caller promises.
        unsafe { self.pool.give(self) };
    }
}

impl Home for Slot {
    #[inline]
    unsafe fn release(task: &'static Task) {
        // SAFETY: as the caller promises.
        unsafe { Self::of(task).release() };
    }
}
