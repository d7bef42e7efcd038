//! A line of waiting tasks: the safe face of the wait path.

use super::scheduler;
use super::task::Task;
use super::wait::{WaitReason, Waiter};
use crate::error::Result;
use crate::list::{Linked, List};
use crate::ready::Runnable;
use crate::wheel::Timer;
use core::marker::PhantomData;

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

    /// Takes time in proportion to the answer.
    pub fn len(&self) -> usize {
        // SAFETY: nothing is removed meanwhile.
        unsafe { self.waiters.iter() }.count()
    }

    /// Waits in line until woken. An interrupted wait has left the line, and was not woken.
    #[inline(always)]
    pub fn wait(&self, reason: WaitReason, payload: &P) -> Result<()> {
        let scheduler = scheduler();
        let task = scheduler.current();
        let waiter = Waiter::new(task, Some(reason));
        // SAFETY: `park` unlinks the record before this frame ends.
        unsafe {
            self.enlist(&waiter, payload);
            scheduler.park(&waiter, task)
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
        waiter.moved_to(&self.waiters);
        // SAFETY: the record is in no list, and stays put until it is removed.
        unsafe {
            if self.is_empty() {
                self.waiters.push_back(waiter);
            } else {
                insert_by_priority(&self.waiters, waiter);
            }
        }
    }

    /// Moves the record of a parked task to its place, after its priority has changed.
    /// Its first record must be in this queue.
    pub unsafe fn reorder(&self, waiter: &Waiter) {
        // SAFETY: it is in this queue.
        unsafe {
            self.waiters.remove(waiter);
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
        let waiter = self.waiters.pop_front()?;
        // SAFETY: every record here was enlisted with a `P`, and its wait is still on.
        unsafe {
            let result = exchange(waiter.payload());
            scheduler().grant(waiter);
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

    /// Wakes each waiter that `choose` accepts. No wait may have two records in this queue.
    pub unsafe fn wake_where(&self, mut choose: impl FnMut(&P) -> bool) {
        // SAFETY: a grant removes no other record from this queue.
        unsafe {
            for waiter in self.waiters.iter().filter(|waiter| choose(waiter.payload())) {
                self.wake(waiter);
            }
        }
    }

    /// Wakes the task of a record that is in this queue.
    #[inline(always)]
    pub(super) unsafe fn wake(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe {
            self.waiters.remove(waiter);
            scheduler().grant(waiter);
        }
    }

    #[inline(always)]
    pub(super) fn records(&self) -> &List<Waiter> {
        &self.waiters
    }
}

#[inline(never)]
unsafe fn insert_by_priority(waiters: &List<Waiter>, waiter: &Waiter) {
    let outranks = |other: &&Waiter| waiter.task().priority() > other.task().priority();
    // SAFETY: the list is not empty, and `waiter` is not in it.
    unsafe {
        let first = waiters.first().unwrap_unchecked();
        let mut next = first;
        if outranks(&first.previous()) {
            while !outranks(&next) {
                next = next.next();
            }
            if waiters.starts_with(next) {
                waiters.set_first(Some(waiter));
            }
        }
        waiter.link_before(next);
    }
}
