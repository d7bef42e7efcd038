//! A task's place at something that it waits for.

use super::list::{LateCell, Linked, Links};
use super::{PRIORITIES, Priority, Task};
use crate::error::Error;
use core::cell::Cell;
use core::fmt;
use core::ptr::{self, NonNull};

/// What a task is waiting for. [`TaskState`](crate::TaskState) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum WaitReason {
    /// A time.
    Sleep,
    /// The end of a task.
    Join,
    /// The end of every task of a scope, or of the run.
    Children,
    /// A free stack.
    Stack,
    /// A `Mutex`.
    Mutex,
    /// An `RwLock`.
    RwLock,
    /// A `Condvar`'s notification.
    Condvar,
    /// A `Semaphore`'s permit.
    Semaphore,
    /// Bits of an `EventFlags`.
    EventFlags,
    /// The rest of a `Barrier`'s party.
    Barrier,
    /// Room in a channel.
    Send,
    /// A message.
    Receive,
    /// A `remote::Signal`.
    Signal,
    /// A `Future`'s waker.
    Future,
    /// A descriptor, or a call on another thread.
    Io,
    /// Any arm of a `select!`.
    Select,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// Where a waiter is in a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// The only one there. Its links are not set until another comes.
    Alone,
    /// First of its group.
    Head,
    Behind,
    /// Granted, and on its way to its scheduler.
    Inbox,
}

/// The waiters of one wait are an array, and this is set in all but the last.
pub(super) const HAS_NEXT: u8 = 1;
/// Its source has ended the wait. The fast path, which has only one waiter, does not say so.
pub(super) const HAS_WON: u8 = 2;
/// Its source is a `Latch`; or `withdraw` is set. With neither, its source is a plain queue.
pub(super) const AT_LATCH: u8 = 4;
pub(super) const HAS_WITHDRAW: u8 = 8;

/// One task's place at one source. It lives in the frame of the blocking call.
#[repr(C)]
pub struct Waiter {
    pub(super) task: &'static Task,
    // These four bytes are written as one word.
    pub(super) reason: WaitReason,
    /// In the first waiter of a wait: why that ended, if no source ended it.
    pub(super) interruption: Cell<Option<Error>>,
    flags: Cell<u8>,
    pub(super) place: Cell<Place>,
    /// The priority by which its queue has placed it.
    priority: LateCell<u8>,
    /// What it is linked into, and how to take it out.
    pub(super) source: LateCell<*const ()>,
    pub(super) withdraw: LateCell<unsafe fn(&Waiter)>,
    /// What the waiter and its source exchange.
    pub(super) payload: LateCell<*const ()>,
    links: Links<Waiter>,
    /// The head of the next group in its queue, if it is a head itself.
    pub(super) next_group: LateCell<Option<NonNull<Waiter>>>,
}

impl Waiter {
    #[inline(always)]
    pub(super) fn new(task: &'static Task, reason: WaitReason) -> Self {
        Self {
            task,
            reason,
            interruption: Cell::new(None),
            flags: Cell::new(0),
            place: Cell::new(Place::Alone),
            source: LateCell::new(),
            withdraw: LateCell::new(),
            payload: LateCell::new(),
            links: Links::new(),
            next_group: LateCell::new(),
            priority: LateCell::new(),
        }
    }

    /// After a `park` that was not interrupted: the index of the waiter whose source ended it.
    #[inline]
    pub fn winner(waiters: &[Self]) -> usize {
        waiters[1..].iter().position(|waiter| waiter.has(HAS_WON)).map_or(0, |index| index + 1)
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline]
    pub(super) fn set(&self, flag: u8) {
        self.flags.set(self.flags.get() | flag);
    }

    /// Takes its task's priority, for a queue to place it by.
    #[inline]
    pub(super) fn note_priority(&self) {
        self.priority.set(self.task.priority.get());
    }

    /// # Safety
    /// It has been noted.
    #[inline]
    pub(super) unsafe fn priority(&self) -> u8 {
        // SAFETY: as the caller promises.
        if PRIORITIES.is_marked() { unsafe { self.priority.get() } } else { Priority::Normal as u8 }
    }

    /// Says what it is linked into, when that is neither a plain queue nor a latch.
    #[inline]
    pub(super) fn set_source<S>(&self, source: &S, withdraw: unsafe fn(&Self)) {
        self.source.set(ptr::from_ref(source).cast());
        self.withdraw.set(withdraw);
        self.set(HAS_WITHDRAW);
    }

    /// # Safety
    /// Its source is an `S`, and the wait is still on.
    #[inline]
    pub(super) unsafe fn source<'a, S>(&self) -> &'a S {
        // SAFETY: as the caller promises.
        unsafe { &*self.source.get().cast() }
    }

    #[inline(always)]
    pub(super) fn set_payload<P>(&self, payload: &P) {
        if size_of::<P>() > 0 {
            self.payload.set(ptr::from_ref(payload).cast());
        }
    }

    /// # Safety
    /// `set_payload` was given a `P`, and the wait is still on.
    #[inline]
    pub(super) unsafe fn payload<'a, P>(&self) -> &'a P {
        // SAFETY: as the caller promises. Any aligned pointer will do for no bytes.
        unsafe { &*if size_of::<P>() > 0 { self.payload.get().cast() } else { ptr::dangling() } }
    }
}

impl Linked for Waiter {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}
