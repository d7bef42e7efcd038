//! How an interrupt handler or another scheduler wakes a task.
//!
//! It never touches the task's scheduler, but for the inbox. Under the lock of a latch, it moves a
//! waiter from there to the inbox, and the scheduler wakes that task at its next switch. No lock is
//! held for longer with more tasks.

use super::groups::Groups;
use super::list::List;
use super::platform::{Lock, Native, NativeLock, Platform};
use super::waiter::{AT_LATCH, Place};
use super::{Scheduler, Waiter, scheduler};
use crate::atomic::AtomicBool;
use crate::hint::{Used, unlikely};
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

pub(super) static LATCH_WAITS: Used = Used::new();

/// A scheduler's waiters that have been woken from outside, oldest first.
pub struct Inbox {
    pub(super) lock: NativeLock,
    pub(super) waiters: List<Waiter>,
}

impl Inbox {
    pub const fn new() -> Self {
        Self { lock: Lock::NEW, waiters: List::new() }
    }
}

/// A flag that any context may raise, and that one waiting task takes. Tasks of any schedulers may
/// wait, by priority and then in order of arrival.
///
/// Its lock can also guard other state, and a task can wait for a condition on that instead.
pub struct Latch {
    lock: NativeLock,
    waiters: Groups,
    /// Written under the lock.
    is_up: AtomicBool,
}

// SAFETY: the waiters are reached only under the lock, and of each only its links and its priority.
unsafe impl Sync for Latch {}
// SAFETY: a latch that can move is not borrowed by any waiter.
unsafe impl Send for Latch {}
// No user code runs under the lock.
impl UnwindSafe for Latch {}
impl RefUnwindSafe for Latch {}

/// A `Latch` whose lock is held.
pub struct Locked<'a> {
    latch: &'a Latch,
    notice: Option<<Native as Platform>::Notice>,
}

impl Locked<'_> {
    /// Wakes the first waiter. Returns whether there was one.
    #[inline(always)]
    pub fn wake_one(&mut self) -> bool {
        let waiters = &self.latch.waiters;
        let Some(first) = waiters.first().filter(|_| LATCH_WAITS.is_marked()) else { return false };
        // SAFETY: it is the first of this latch, and then in no list.
        unsafe {
            waiters.remove_first(first);
            self.post(first);
        }
        true
    }

    /// # Safety
    /// `waiter` is this latch's, but in no list. It must not be used afterwards.
    #[inline(always)]
    #[allow(clippy::unit_arg, reason = "only some platforms have a notice")]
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

impl Latch {
    pub const fn new() -> Self {
        Self { lock: Lock::NEW, waiters: Groups::new(), is_up: AtomicBool::new(false) }
    }

    /// Runs `action`, which must not block or panic, under the lock. Any context may call this.
    #[inline(always)]
    pub fn lock<T>(&self, action: impl FnOnce(&mut Locked<'_>) -> T) -> T {
        let mut locked = Locked { latch: self, notice: None };
        self.lock.with(|| action(&mut locked))
    }

    #[inline]
    pub fn raise(&self) {
        self.lock(|waiters| {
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
        self.is_up() && self.lock(|_| self.lower())
    }

    /// Takes the flag down, and returns whether it was up. The lock must be held.
    #[inline]
    pub fn lower(&self) -> bool {
        let was_up = self.is_up();
        if was_up {
            unlikely();
            self.is_up.store(false, Relaxed);
        }
        was_up
    }

    /// Links `waiter`, to be woken by `wake_one`; or at once, if `is_granted`, which runs under the
    /// lock and must not block or panic.
    ///
    /// # Safety
    /// `waiter` is new, and the caller parks on it while the latch lasts.
    #[inline(always)]
    pub unsafe fn enlist(&self, waiter: &Waiter, is_granted: impl FnOnce() -> bool) {
        LATCH_WAITS.mark();
        scheduler().count_latch_waiter(1);
        waiter.source.set(ptr::from_ref(self).cast());
        waiter.set(AT_LATCH);
        waiter.note_priority();
        // SAFETY: as the caller promises.
        self.lock(|locked| unsafe {
            if is_granted() {
                unlikely();
                locked.post(waiter);
            } else if !self.waiters.insert_if_empty(waiter) {
                unlikely();
                self.waiters.insert(waiter, |_| true, |_| ());
            }
        });
    }

    /// Takes out a waiter whose wait has ended in another way. A wake that came for it is passed on.
    ///
    /// # Safety
    /// The caller's scheduler has linked it here, and has not had it delivered.
    #[inline(never)]
    pub(super) unsafe fn withdraw(&self, waiter: &Waiter) {
        let Inbox { lock, waiters } = &scheduler().inbox;
        scheduler().count_latch_waiter(-1);
        // SAFETY: `place` says which list it is in, and changes only under this lock.
        let was_woken = self.lock(|_| unsafe {
            let was_woken = waiter.place.get() == Place::Inbox;
            match was_woken {
                true => lock.with_nested(|| waiters.remove(waiter)),
                false => self.waiters.remove(waiter),
            }
            was_woken
        });
        if was_woken {
            self.raise();
        }
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn count_latch_waiter(&self, change: isize) {
        self.latch_waiters.set(self.latch_waiters.get().wrapping_add_signed(change));
    }
}
