//! The order of a queue of waiters.
//!
//! Waiters of one priority form a *group*, a ring in order of arrival. The groups are chained
//! through their heads, highest priority first. So nothing costs more in a long queue.

use super::Waiter;
use super::list::Linked;
use super::waiter::Place;
use crate::hint::{SHORTCUTS, Used, unlikely};
use core::cell::Cell;
use core::ptr::{self, NonNull};

/// It touches no task, so it can also serve under a latch's lock.
pub struct Groups(Cell<Option<NonNull<Waiter>>>);

static SEVERAL_GROUPS: Used = Used::new();

fn is_alone(waiter: &Waiter) -> bool {
    SHORTCUTS && waiter.place.get() == Place::Alone
}

/// # Safety
/// `head` is the first of a group, and is not `Alone`.
#[inline]
unsafe fn next_head<'a>(head: &Waiter) -> Option<&'a Waiter> {
    // SAFETY: a head has its link set, to a waiter that is in the queue.
    unsafe { head.next_group.get().map(|next| next.as_ref()) }
}

impl Groups {
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    #[inline]
    pub fn first<'a>(&self) -> Option<&'a Waiter> {
        // SAFETY: a waiter is alive while it is in a queue.
        self.0.get().map(|first| unsafe { first.as_ref() })
    }

    /// The first waiter of each group.
    pub fn heads<'a>(&self) -> impl Iterator<Item = &'a Waiter> {
        // SAFETY: each is a head.
        let next = |head: &&Waiter| if is_alone(head) { None } else { unsafe { next_head(head) } };
        core::iter::successors(self.first(), next)
    }

    /// Makes `head` the start of the group after `previous`, or of the first.
    #[inline]
    fn chain(&self, previous: Option<&Waiter>, head: Option<NonNull<Waiter>>) {
        previous.map_or_else(|| self.0.set(head), |previous| previous.next_group.set(head));
    }

    /// Makes `waiter` a group of its own, between `previous` and `next`.
    #[inline]
    fn start_group(&self, waiter: &Waiter, previous: Option<&Waiter>, next: Option<&Waiter>) {
        waiter.link_alone();
        waiter.place.set(Place::Head);
        waiter.next_group.set(next.map(NonNull::from));
        self.chain(previous, Some(waiter.into()));
    }

    /// Adds `waiter` to the group of its priority whose head `is_alike`, or else to a new one.
    /// `if_alone` is told of a waiter that has been alone until now.
    ///
    /// # Safety
    /// `waiter` has noted its priority, is in no queue, and stays put until it is removed.
    #[inline]
    pub unsafe fn insert(
        &self,
        waiter: &Waiter,
        is_alike: impl Fn(&Waiter) -> bool,
        if_alone: impl FnOnce(&Waiter),
    ) {
        let (mut previous, mut next) = (None, self.first());
        if let Some(first) = next.filter(|first| is_alone(first)) {
            unlikely();
            if_alone(first);
            self.start_group(first, None, None);
        }
        // SAFETY: as the caller promises. Each head is in a ring, and has its fields set.
        unsafe {
            let priority = waiter.priority();
            while let Some(head) = next {
                if head.priority() == priority && is_alike(head) {
                    waiter.place.set(Place::Behind);
                    return waiter.link_before(head);
                }
                SEVERAL_GROUPS.mark();
                if head.priority() < priority {
                    break;
                }
                (previous, next) = (next, next_head(head));
            }
        }
        self.start_group(waiter, previous, next);
    }

    /// The fast path of `insert`, for a new waiter and an empty queue. Returns whether it applies.
    #[inline(always)]
    pub fn insert_if_empty(&self, waiter: &Waiter) -> bool {
        let is_empty = SHORTCUTS && self.0.get().is_none();
        if is_empty {
            self.0.set(Some(waiter.into()));
        }
        is_empty
    }

    /// Takes out the only waiter.
    #[inline]
    pub fn clear(&self) {
        self.0.set(None);
    }

    /// # Safety
    /// `waiter` is in this queue.
    #[inline]
    pub unsafe fn remove(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe {
            if self.0.get() == Some(waiter.into()) {
                return self.remove_first(waiter);
            }
            let successor = waiter.unlink();
            if SEVERAL_GROUPS.is_marked() && waiter.place.get() == Place::Head {
                let (mut previous, mut head) = (None, self.first());
                while let Some(other) = head.filter(|&head| !ptr::eq(head, waiter)) {
                    (previous, head) = (head, next_head(other));
                }
                self.replace_head(previous, waiter, successor);
            }
        }
    }

    /// # Safety
    /// `first` is the first waiter.
    #[inline]
    pub unsafe fn remove_first(&self, first: &Waiter) {
        self.clear();
        if !is_alone(first) {
            unlikely();
            // SAFETY: as the caller promises.
            unsafe { self.replace_head(None, first, first.unlink()) };
        }
    }

    /// # Safety
    /// `head` was the head after `previous`, and `successor` is what is left of its group.
    #[inline]
    unsafe fn replace_head(
        &self,
        previous: Option<&Waiter>,
        head: &Waiter,
        successor: Option<&Waiter>,
    ) {
        // SAFETY: as the caller promises.
        let next = unsafe { head.next_group.get() };
        if let Some(successor) = successor {
            successor.place.set(Place::Head);
            successor.next_group.set(next);
        }
        self.chain(previous, successor.map(NonNull::from).or(next));
    }
}

#[cfg(test)]
#[path = "../../tests/unit/groups.rs"]
mod tests;
