//! A line of waiting tasks: the safe face of the wait path.

use super::scheduler;
use super::task::Task;
use super::wait::{Payload, WaitReason, Waiter};
use crate::error::Result;
use crate::hint::unlikely;
use crate::list::{Linked, List};
use crate::wheel::Timer;
use core::marker::PhantomData;
use core::ptr;

/// Waiting tasks, by priority and then in order of arrival. Each brings a `P`, through which the
/// waker and the waiter exchange what they have to. It is neither `Send` nor `Sync`.
///
/// The closures that look at a `P` must not block, nor run user code.
pub struct WaitQueue<P = ()> {
    waiters: List<Waiter>,
    payload: PhantomData<*mut P>,
}

impl<P> WaitQueue<P> {
    pub const fn new() -> Self {
        Self { waiters: List::new(), payload: PhantomData }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Waits in line until woken. An interrupted wait has left the line, and was not woken.
    #[inline(always)]
    pub fn wait(&self, reason: WaitReason, payload: &P) -> Result<()> {
        wait_in(&self.waiters, reason, Payload::pointing_at(payload))
    }

    /// [`wait`](Self::wait), for a source whose state depends on who is waiting. `on_join` is called
    /// once the task is in the queue, and `on_leave` at the moment that it leaves with no grant,
    /// which is before it runs again. Neither may block.
    #[inline(always)]
    pub fn wait_observed(
        &self,
        reason: WaitReason,
        payload: &P,
        on_join: impl FnOnce(&'static Task),
        on_leave: &dyn Fn(),
    ) -> Result<()> {
        let task = scheduler().task();
        let waiter = Waiter::new(Some(task), Some(reason));
        waiter.on_leave.set(Some(ptr::NonNull::from(&on_leave).cast()));
        // SAFETY: `park` unlinks the record before this frame ends.
        unsafe {
            self.enlist(&waiter, payload);
            on_join(task);
            scheduler().park(&waiter, Some(task))
        }
    }

    /// Links a record, which the caller must pass to `park` while the queue and `payload` last.
    #[inline(always)]
    pub unsafe fn enlist(&self, waiter: &Waiter, payload: &P) {
        waiter.set_payload(payload);
        // SAFETY: as the caller promises.
        unsafe { self.insert(waiter) };
    }

    #[inline(always)]
    pub(super) unsafe fn insert(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { insert(&self.waiters, waiter) };
    }

    /// Moves the record of a parked task to its place, after its priority has changed.
    /// Its first record must be in this queue.
    pub unsafe fn reorder(&self, waiter: &Waiter) {
        // SAFETY: it is in this queue.
        unsafe {
            self.waiters.remove_ranked(waiter);
            self.insert(waiter);
        }
    }

    #[inline(always)]
    pub fn first_task(&self) -> Option<&'static Task> {
        self.waiters.first().map(Waiter::task)
    }

    /// Looks at what the first waiter brought.
    #[inline(always)]
    pub fn peek<R>(&self, look: impl FnOnce(&P) -> R) -> Option<R> {
        // SAFETY: every record here was enlisted with a `P`.
        self.waiters.first().map(|waiter| look(unsafe { waiter.payload() }))
    }

    /// Wakes the first waiter, and returns what it brought. That is good until the next switch.
    #[inline(always)]
    pub fn wake_with<R>(&self, exchange: impl FnOnce(&P) -> R) -> Option<R> {
        let waiter = self.waiters.first()?;
        // SAFETY: every record here was enlisted with a `P`, and its wait is still on.
        unsafe {
            let result = exchange(waiter.payload());
            self.wake(waiter);
            Some(result)
        }
    }

    /// Wakes the first waiter. Returns whether there was one.
    #[inline(always)]
    pub fn wake_one(&self) -> bool {
        self.wake_with(|_| ()).is_some()
    }

    #[inline]
    pub fn wake_all(&self) {
        while self.wake_one() {}
    }

    /// Wakes the first waiter whose record `choose` accepts.
    #[cfg(feature = "std")]
    pub fn wake_first_where(&self, choose: impl Fn(&Waiter) -> bool) {
        // SAFETY: nothing is removed during the search, and the record is in this queue.
        unsafe {
            self.waiters.iter().find(|waiter| choose(waiter)).map(|waiter| self.wake(waiter))
        };
    }

    /// Wakes each waiter that `choose` accepts, until it returns `None`. No wait may have two records
    /// in this queue.
    pub unsafe fn wake_where(&self, mut choose: impl FnMut(&P) -> Option<bool>) {
        // SAFETY: a grant removes no other record from this queue.
        unsafe {
            for waiter in self.waiters.iter() {
                match choose(waiter.payload()) {
                    Some(true) => self.wake(waiter),
                    Some(false) => {}
                    None => return,
                }
            }
        }
    }

    /// Wakes the task of a record that is in this queue.
    #[inline(always)]
    pub(super) unsafe fn wake(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { scheduler().grant_from(&self.waiters, waiter) };
    }

    #[inline(always)]
    pub(super) fn records(&self) -> &List<Waiter> {
        &self.waiters
    }
}

#[cfg_attr(not(tiny), inline(always))]
fn wait_in(waiters: &List<Waiter>, reason: WaitReason, payload: Payload) -> Result<()> {
    let scheduler = scheduler();
    let task = scheduler.current();
    let waiter = Waiter::new(task, Some(reason));
    waiter.payload.set(payload);
    // SAFETY: `park` unlinks the record before this frame ends.
    unsafe {
        insert(waiters, &waiter);
        scheduler.park(&waiter, task)
    }
}

/// The record must be in no list, and must stay put until it is removed.
#[cfg_attr(not(tiny), inline(always))]
unsafe fn insert(waiters: &List<Waiter>, waiter: &Waiter) {
    waiter.moved_to(waiters);
    // SAFETY: as the caller promises.
    unsafe {
        if waiters.is_empty() {
            waiters.push_back(waiter);
        } else {
            unlikely();
            insert_by_priority(waiters, waiter);
        }
    }
}

#[inline(never)]
unsafe fn insert_by_priority(waiters: &List<Waiter>, waiter: &Waiter) {
    // SAFETY: the list is not empty, and `waiter` is not in it.
    unsafe {
        let first = ranked_first(waiters.first().unwrap_unchecked());
        waiter.take_rank();
        waiters.insert_ranked(first, waiter);
    }
}

/// Returns the first record of a line, once every record there has a rank.
#[inline(always)]
unsafe fn ranked_first(first: &Waiter) -> &Waiter {
    // SAFETY: it is in a line.
    if ptr::eq(unsafe { first.previous() }, first) {
        first.take_rank();
    }
    first
}
