//! How an interrupt handler or another scheduler wakes a task.
//!
//! It never touches the task's scheduler, but for the inbox. Under the lock of a `RemoteQueue`, it
//! moves a waiter from there to the inbox, and the scheduler wakes that task at its next switch.
//! No lock is held for longer with more tasks.

use super::list::List;
use super::platform::{Lock, Native, NativeLock, Platform};
use super::queue::Groups;
use super::wait::Place;
use super::{Scheduler, Wait, WaitReason, Waiter, scheduler};
use crate::atomic::AtomicBool;
use crate::error::Result;
use crate::hint::{Used, unlikely};
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

static REMOTE_WAITS: Used = Used::new();

/// A scheduler's waiters that have been woken from outside, oldest first.
pub struct Inbox {
    lock: NativeLock,
    waiters: List<Waiter>,
}

impl Inbox {
    pub const fn new() -> Self {
        Self { lock: Lock::NEW, waiters: List::new() }
    }
}

impl Scheduler {
    /// Wakes the task of each waiter in the inbox.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) fn deliver_mail(&self) {
        let Inbox { lock, waiters } = &self.inbox;
        while REMOTE_WAITS.is_marked() {
            let (Some(waiter), was_last) = lock.with(|| (waiters.pop_front(), waiters.is_empty()))
            else {
                return;
            };
            self.outside_waiters.set(self.outside_waiters.get() - 1);
            // SAFETY: a waiter is withdrawn from the inbox when its wait ends, so that is still on.
            unsafe {
                if !self.wake_directly(waiter) {
                    self.wake(waiter);
                }
            }
            if was_last {
                return;
            }
        }
    }
}

/// Waiting tasks of any schedulers, by priority and then in order of arrival.
/// Its lock also guards whatever state decides who may go on.
pub struct RemoteQueue {
    lock: NativeLock,
    groups: Groups,
}

// SAFETY: the waiters are reached only under the lock, and of each only its links.
unsafe impl Sync for RemoteQueue {}
// SAFETY: a queue that can move is not borrowed by any waiter.
unsafe impl Send for RemoteQueue {}
// No user code runs under the lock.
impl UnwindSafe for RemoteQueue {}
impl RefUnwindSafe for RemoteQueue {}

/// A `RemoteQueue` whose lock is held.
pub struct Locked<'a> {
    queue: &'a RemoteQueue,
    notice: Option<<Native as Platform>::Notice>,
}

impl RemoteQueue {
    pub const fn new() -> Self {
        Self { lock: Lock::NEW, groups: Groups::new() }
    }

    /// Runs `action`, which must not block or panic, under the lock. Any context may call this.
    #[inline(always)]
    pub fn lock<T>(&self, action: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let mut locked = Locked { queue: self, notice: None };
        self.lock.with(|| action(&mut locked))
    }
}

impl Locked<'_> {
    /// Wakes the first waiter. Returns whether there was one.
    #[inline(always)]
    pub fn wake_one(&mut self) -> bool {
        let Some(first) = self.queue.groups.first() else { return false };
        // SAFETY: it is the first of this queue, and then in none.
        unsafe {
            self.queue.groups.remove_first(first);
            self.post(first);
        }
        true
    }

    /// # Safety
    /// `waiter` is this queue's, but in no list. It must not be used afterwards.
    #[inline(always)]
    unsafe fn post(&mut self, waiter: &Waiter) {
        // SAFETY: a waiting task is live, and schedulers are never freed. This lock is held.
        unsafe {
            let scheduler = Native::scheduler_of(waiter.task);
            waiter.place.set(Place::Inbox);
            scheduler.inbox.lock.with_nested(|| scheduler.inbox.waiters.push_back(waiter));
            self.notice = Some(Native::notify(scheduler));
        }
    }
}

/// What a task asks of a `RemoteQueue`. None of the methods may block or panic.
pub trait Request: Sized {
    fn queue(&self) -> &RemoteQueue;

    /// Grants the request if that needs no wait. The queue's lock is held.
    fn try_grant(&self) -> bool;

    /// Passes on a grant that came too late, when the wait had already ended in another way.
    fn give_back(&self);

    /// Links `waiter`, to be woken once the request is granted.
    ///
    /// # Safety
    /// `waiter` is new, and the caller parks on it while `self` lasts.
    #[inline(always)]
    unsafe fn enlist(&self, waiter: &Waiter) {
        REMOTE_WAITS.mark();
        let (queue, outside_waiters) = (self.queue(), &scheduler().outside_waiters);
        outside_waiters.set(outside_waiters.get() + 1);
        waiter.source.set(ptr::from_ref(self).cast());
        waiter.withdraw.set(withdraw::<Self>);
        waiter.priority.set(waiter.task.priority.get());
        // SAFETY: as the caller promises.
        queue.lock(|locked| unsafe {
            if self.try_grant() {
                unlikely();
                locked.post(waiter);
            } else if !queue.groups.insert_if_empty(waiter) {
                unlikely();
                queue.groups.insert(waiter, |_| true);
            }
        });
    }

    /// Waits until the request is granted. If that is interrupted, it was not.
    #[cfg_attr(not(tiny), inline(always))]
    fn wait(&self, reason: WaitReason) -> Result<()> {
        let wait = Wait::begin(reason)?;
        let waiters = [wait.waiter()];
        // SAFETY: `self` is borrowed until the wait is over.
        unsafe {
            self.enlist(&waiters[0]);
            wait.park(&waiters)
        }
    }
}

/// # Safety
/// `waiter` was linked by an `R`, which is its source, and has not been delivered.
unsafe fn withdraw<R: Request>(waiter: &Waiter) {
    let Scheduler { inbox, outside_waiters, .. } = scheduler();
    outside_waiters.set(outside_waiters.get() - 1);
    // SAFETY: as the caller promises. `place` says which list it is in, and changes only under
    // the queue's lock.
    unsafe {
        let request = &*waiter.source.get().cast::<R>();
        let was_granted = request.queue().lock(|locked| {
            let was_granted = waiter.place.get() == Place::Inbox;
            match was_granted {
                true => inbox.lock.with_nested(|| inbox.waiters.remove(waiter)),
                false => locked.queue.groups.remove(waiter),
            }
            was_granted
        });
        if was_granted {
            request.give_back();
        }
    }
}

/// A flag that any context may raise, and that one waiting task takes.
pub struct Latch {
    queue: RemoteQueue,
    /// Written under the queue's lock. It is never up while a task is in the queue.
    is_up: AtomicBool,
}

impl Latch {
    pub const fn new() -> Self {
        Self { queue: RemoteQueue::new(), is_up: AtomicBool::new(false) }
    }

    #[inline]
    pub fn raise(&self) {
        self.queue.lock(|waiters| {
            if !waiters.wake_one() {
                unlikely();
                self.is_up.store(true, Relaxed);
            }
        });
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }

    #[inline]
    pub fn try_take(&self) -> bool {
        self.is_up() && self.queue.lock(|_| self.try_grant())
    }

    /// Waits until the flag is up, and takes it down. If that is interrupted, no raise was taken.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn take(&self, reason: WaitReason) -> Result<()> {
        if self.try_take() { Ok(()) } else { self.take_next(reason) }
    }

    /// `take`, for a caller that has just found the flag down.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn take_next(&self, reason: WaitReason) -> Result<()> {
        // A raise that came before the interruption, but was not delivered in time, still counts.
        self.wait(reason).or_else(|error| {
            unlikely();
            self.try_take().then_some(()).ok_or(error)
        })
    }
}

impl Request for Latch {
    #[inline]
    fn queue(&self) -> &RemoteQueue {
        &self.queue
    }

    #[inline]
    fn try_grant(&self) -> bool {
        self.is_up().then(|| self.is_up.store(false, Relaxed)).is_some()
    }

    fn give_back(&self) {
        self.raise();
    }
}
