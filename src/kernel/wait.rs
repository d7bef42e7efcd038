//! The one wait path.
//!
//! A blocking call links waiters, which live in its own frame, into the sources that it waits
//! for, and parks. The first source to fire wins, and the other waiters are withdrawn at once, so
//! a waiter that a source finds always belongs to a task that is still waiting.

use super::list::{LateCell, Linked, Links};
use super::platform::{Native, Platform};
use super::task::NOT_DIRECT;
use super::trace::Event;
use super::{Scheduler, Task, scheduler};
use crate::error::{Error, Result};
use crate::hint::{SHORTCUTS, Used};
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

/// Where a waiter is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// First of its group in a queue.
    Head,
    Behind,
    Inbox,
}

/// One task's place at one source.
#[repr(C)]
pub struct Waiter {
    pub(super) task: &'static Task,
    // These four bytes are written as one word.
    pub(super) reason: WaitReason,
    /// In the first waiter of a wait: why that ended, if no source ended it.
    interruption: Cell<Option<Error>>,
    /// The waiters of one wait are an array, and this is set in all but the last.
    has_next: Cell<bool>,
    /// Its source has ended the wait. The fast path, which has only one waiter, does not say so.
    has_won: Cell<bool>,
    links: Links<Waiter>,
    /// The head of the next group in its queue, if it is a head itself.
    pub(super) next_group: LateCell<Option<NonNull<Waiter>>>,
    /// What it is linked into, and how to take it out. Whoever links it sets these.
    pub(super) source: LateCell<*const ()>,
    pub(super) withdraw: LateCell<unsafe fn(&Waiter)>,
    /// What the waiter and its source exchange.
    pub(super) payload: LateCell<*const ()>,
    /// The priority by which its queue has placed it.
    pub(super) priority: LateCell<u8>,
    pub(super) place: LateCell<Place>,
}

impl Waiter {
    /// After a `park` that was not interrupted: the index of the waiter whose source ended it.
    #[inline(always)]
    pub fn winner(waiters: &[Self]) -> usize {
        waiters[1..].iter().position(|waiter| waiter.has_won.get()).map_or(0, |index| index + 1)
    }

    #[inline(always)]
    pub(super) fn set_payload<P>(&self, payload: &P) {
        if size_of::<P>() > 0 {
            self.payload.set(ptr::from_ref(payload).cast());
        }
    }

    /// # Safety
    /// `set_payload` was given a `P`, and the wait is still on.
    #[inline(always)]
    pub(super) unsafe fn payload<'a, P>(&self) -> &'a P {
        // SAFETY: as the caller promises. Any aligned pointer will do for no bytes.
        unsafe { &*if size_of::<P>() > 0 { self.payload.get().cast() } else { ptr::dangling() } }
    }
}

impl Linked for Waiter {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

static SEVERAL_WAITERS: Used = Used::new();

/// The calling task's permission to wait. No other code may run between `begin` and `park`.
pub struct Wait {
    scheduler: &'static Scheduler,
    task: &'static Task,
    reason: WaitReason,
    is_fast: bool,
}

impl Wait {
    /// Fails if the task has been interrupted, and panics if the caller is not a task.
    #[inline(always)]
    pub fn begin(reason: WaitReason) -> Result<Self> {
        let scheduler = scheduler();
        if SHORTCUTS && Native::may_switch(scheduler) {
            // SAFETY: only the running task may switch.
            let task = unsafe { scheduler.running() };
            if task.flags.get() == 0 {
                return Ok(Self { scheduler, task, reason, is_fast: true });
            }
        }
        scheduler.check_wait(reason)?;
        // SAFETY: the check has shown that the caller is the running task.
        Ok(Self { scheduler, task: unsafe { scheduler.running() }, reason, is_fast: false })
    }

    #[inline(always)]
    pub fn waiter(&self) -> Waiter {
        Waiter {
            task: self.task,
            reason: self.reason,
            interruption: Cell::new(None),
            has_next: Cell::new(false),
            has_won: Cell::new(false),
            links: Links::new(),
            next_group: LateCell::new(),
            source: LateCell::new(),
            withdraw: LateCell::new(),
            payload: LateCell::new(),
            priority: LateCell::new(),
            place: LateCell::new(),
        }
    }

    #[inline(always)]
    pub fn waiters<const N: usize>(&self) -> [Waiter; N] {
        core::array::from_fn(|_| self.waiter())
    }

    /// Parks the caller until a source wakes one of `waiters`, or the wait is interrupted. None of
    /// them is linked when this returns.
    ///
    /// # Safety
    /// There is at least one. Each is from `waiter`, and is linked into a source.
    #[inline(always)]
    pub unsafe fn park(self, waiters: &[Waiter]) -> Result<()> {
        let Self { scheduler, task, .. } = self;
        for waiter in &waiters[..waiters.len() - 1] {
            SEVERAL_WAITERS.mark();
            waiter.has_next.set(true);
            task.direct_priority.set(NOT_DIRECT);
        }
        task.waiters.set(Some(NonNull::from(waiters).cast()));
        scheduler.trace(task, Event::Wait(self.reason));
        // SAFETY: the caller is the running task, so it is the head of the open ring.
        unsafe {
            match self.is_fast.then(|| Linked::<()>::unlink(task)).flatten() {
                Some(next) => scheduler.switch(task, next),
                None => scheduler.park_slowly(task),
            }
        }
        waiters[0].interruption.get().map_or(Ok(()), Err)
    }
}

impl Scheduler {
    #[cold]
    #[inline(never)]
    fn check_wait(&self, reason: WaitReason) -> Result<()> {
        let task = self.task();
        Native::permit(self, Some(reason))?;
        // It still yields, or a task that ignores the error would freeze the rest.
        task.check_interruption().inspect_err(|_| self.yield_slowly())
    }

    /// The fast path of `wake`, for a lone waiter of the running priority. Returns whether it
    /// applies.
    ///
    /// # Safety
    /// The wait is still on. If this returns true, the caller takes `winner` out of its source.
    #[inline(always)]
    pub(super) unsafe fn wake_directly(&self, winner: &Waiter) -> bool {
        let task = winner.task;
        let is_direct = self.ready.is_direct(task.direct_priority.get());
        if is_direct {
            task.waiters.set(None);
            self.trace(task, Event::Wake);
            // SAFETY: a parked task is in no ring, and one is open.
            unsafe { Linked::<()>::link_before(task, self.running()) };
        }
        is_direct
    }

    /// Ends a wait in favour of `winner`.
    ///
    /// # Safety
    /// The wait is still on, and `winner` has just been taken out of its source.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn wake(&self, winner: &Waiter) {
        winner.has_won.set(true);
        // SAFETY: as the caller promises.
        unsafe {
            let has_others = winner.task.first_waiter().unwrap_unchecked().has_next.get();
            self.end_wait(winner.task, SEVERAL_WAITERS.is_marked() && has_others);
        }
    }

    /// Ends the wait of `task` with `error`, if it is parked.
    #[inline]
    pub fn interrupt(&self, task: &Task, error: Error) {
        if let Some(waiter) = task.first_waiter() {
            waiter.interruption.set(Some(error));
            // SAFETY: it is parked.
            unsafe { self.end_wait(task, true) };
        }
    }

    /// # Safety
    /// `task` is parked on this scheduler. Unless `has_losers`, its only waiter has won.
    #[cfg_attr(not(tiny), inline(always))]
    unsafe fn end_wait(&self, task: &Task, has_losers: bool) {
        task.direct_priority.set(task.priority.get());
        self.trace(task, Event::Wake);
        // SAFETY: as the caller promises. The waiters last until the task runs again. It is made
        // ready first, since a withdrawal may change its priority.
        unsafe {
            let mut waiter = task.waiters.take().unwrap_unchecked();
            self.make_ready(task, task.priority.get(), true);
            while has_losers {
                if !waiter.as_ref().has_won.get() {
                    waiter.as_ref().withdraw.get()(waiter.as_ref());
                }
                if !waiter.as_ref().has_next.get() {
                    return;
                }
                waiter = waiter.add(1);
            }
        }
    }
}
