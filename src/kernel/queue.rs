//! A queue of waiting tasks: the safe face of the wait path.
//!
//! Waiters of one priority form a *group*, a ring in order of arrival. The groups are chained
//! through their heads, highest priority first. So nothing costs more in a long queue.

use super::list::Linked;
use super::task::NOT_DIRECT;
use super::wait::Place;
use super::{Task, Wait, WaitReason, Waiter, scheduler};
use crate::error::Result;
use core::cell::Cell;
use core::marker::PhantomData;
use core::ptr::{self, NonNull};

/// The order of a queue. It touches no task, so it can also serve under a lock.
pub(super) struct Groups(Cell<Option<NonNull<Waiter>>>);

impl Groups {
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    #[inline(always)]
    pub fn first<'a>(&self) -> Option<&'a Waiter> {
        // SAFETY: a waiter is alive while it is in a queue.
        self.0.get().map(|first| unsafe { first.as_ref() })
    }

    /// The first waiter of each group.
    pub fn heads<'a>(&self) -> impl Iterator<Item = &'a Waiter> {
        // SAFETY: a head has its link set, to a waiter that is in the queue.
        let next = |head: &&Waiter| unsafe { head.next_group.get().map(|next| next.as_ref()) };
        core::iter::successors(self.first(), next)
    }

    /// Makes `head` the start of the group after `previous`, or of the first.
    #[inline(always)]
    fn chain(&self, previous: Option<&Waiter>, head: Option<NonNull<Waiter>>) {
        previous.map_or_else(|| self.0.set(head), |previous| previous.next_group.set(head));
    }

    /// Makes `waiter` a group of its own, between `previous` and `next`.
    #[inline(always)]
    fn start_group(&self, waiter: &Waiter, previous: Option<&Waiter>, next: Option<&Waiter>) {
        waiter.link_alone();
        waiter.place.set(Place::Head);
        waiter.next_group.set(next.map(NonNull::from));
        self.chain(previous, Some(waiter.into()));
    }

    /// Adds `waiter` to the group of its priority whose head `is_alike`, or else to a new one.
    ///
    /// # Safety
    /// `waiter` has its priority set, is in no queue, and stays put until it is removed.
    #[inline]
    pub unsafe fn insert(&self, waiter: &Waiter, is_alike: impl Fn(&Waiter) -> bool) {
        let (mut previous, mut next) = (None, self.first());
        // SAFETY: as the caller promises. Each head is in a ring, and has its fields set.
        unsafe {
            while let Some(head) = next.filter(|head| head.priority.get() >= waiter.priority.get())
            {
                if head.priority.get() == waiter.priority.get() && is_alike(head) {
                    waiter.place.set(Place::Behind);
                    return waiter.link_before(head);
                }
                (previous, next) = (next, head.next_group.get().map(|next| next.as_ref()));
            }
        }
        self.start_group(waiter, previous, next);
    }

    /// `insert`, if the queue is empty. Returns whether it was.
    #[inline(always)]
    pub fn insert_if_empty(&self, waiter: &Waiter) -> bool {
        let is_empty = crate::hint::SHORTCUTS && self.0.get().is_none();
        if is_empty {
            self.start_group(waiter, None, None);
        }
        is_empty
    }

    /// # Safety
    /// `waiter` is in this queue.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn remove(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe {
            let successor = waiter.unlink();
            if waiter.place.get() == Place::Head {
                let previous = self.heads().take_while(|&head| !ptr::eq(head, waiter)).last();
                self.replace_head(previous, waiter, successor);
            }
        }
    }

    /// `remove`, for the first waiter.
    ///
    /// # Safety
    /// `first` is that.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn remove_first(&self, first: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { self.replace_head(None, first, first.unlink()) };
    }

    /// # Safety
    /// `head` was the head after `previous`, and `successor` is what is left of its group.
    #[inline(always)]
    unsafe fn replace_head(
        &self,
        previous: Option<&Waiter>,
        head: &Waiter,
        successor: Option<&Waiter>,
    ) {
        // SAFETY: as the caller promises.
        let next = unsafe { head.next_group.get() };
        successor.inspect(|successor| successor.place.set(Place::Head));
        successor.inspect(|successor| successor.next_group.set(next));
        self.chain(previous, successor.map(NonNull::from).or(next));
    }
}

/// Waiting tasks, by priority and then in order of arrival. Each brings a `P`, through which the
/// waker and the waiter exchange what they have to. It is neither `Send` nor `Sync`.
///
/// The closures that its methods take must not block, panic, or run user code.
#[repr(transparent)]
pub struct WaitQueue<P = ()> {
    groups: Groups,
    payload: PhantomData<*mut P>,
}

/// # Safety
/// `waiter` is in the queue that is its source.
unsafe fn withdraw(waiter: &Waiter) {
    // SAFETY: as the caller promises.
    unsafe { (*waiter.source.get().cast::<Groups>()).remove(waiter) };
}

/// # Safety
/// As for `WaitQueue::enlist`.
#[cfg_attr(not(tiny), inline(always))]
unsafe fn enlist(groups: &Groups, waiter: &Waiter, is_alike: impl Fn(&Waiter) -> bool) {
    #[cold]
    #[inline(never)]
    fn join_others(groups: &Groups, waiter: &Waiter, is_alike: impl Fn(&Waiter) -> bool) {
        groups.first().inspect(|first| first.task.direct_priority.set(NOT_DIRECT));
        waiter.task.direct_priority.set(NOT_DIRECT);
        // SAFETY: as the caller of `enlist` promises.
        unsafe { groups.insert(waiter, is_alike) };
    }
    waiter.source.set(ptr::from_ref(groups).cast());
    waiter.withdraw.set(withdraw);
    waiter.priority.set(waiter.task.priority.get());
    if !groups.insert_if_empty(waiter) {
        join_others(groups, waiter, is_alike);
    }
}

/// `WaitQueue::wait`, once for every payload.
#[cfg_attr(not(tiny), inline(always))]
fn wait_in(groups: &Groups, reason: WaitReason, payload: Option<*const ()>) -> Result<()> {
    let wait = Wait::begin(reason)?;
    let waiters = [wait.waiter()];
    payload.inspect(|&payload| waiters[0].payload.set(payload));
    // SAFETY: the queue and the payload are borrowed until the wait is over.
    unsafe {
        enlist(groups, &waiters[0], |_| true);
        wait.park(&waiters)
    }
}

/// # Safety
/// `waiter` is in `groups`, a queue of the caller's scheduler.
#[inline(never)]
unsafe fn remove_and_wake(groups: &Groups, waiter: &Waiter) {
    // SAFETY: as the caller promises.
    unsafe {
        groups.remove(waiter);
        scheduler().wake(waiter);
    }
}

impl<P> WaitQueue<P> {
    pub const fn new() -> Self {
        Self { groups: Groups::new(), payload: PhantomData }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.groups.first().is_none()
    }

    /// Waits until woken. An interrupted wait has left the queue, and was not woken.
    #[inline(always)]
    pub fn wait(&self, reason: WaitReason, payload: &P) -> Result<()> {
        wait_in(&self.groups, reason, (size_of::<P>() > 0).then(|| ptr::from_ref(payload).cast()))
    }

    /// [`wait`](Self::wait), for a source whose state depends on who is waiting. `observe` gets true
    /// once the task is in the queue, and false at the moment that it leaves without being woken.
    #[inline(always)]
    pub fn wait_observed<F: Fn(bool)>(
        &self,
        reason: WaitReason,
        payload: &P,
        observe: F,
    ) -> Result<()> {
        /// # Safety
        /// The source is as below.
        unsafe fn withdraw_observed<F: Fn(bool)>(waiter: &Waiter) {
            // SAFETY: as the caller promises.
            let (groups, observe) = unsafe { &*waiter.source.get().cast::<(&Groups, F)>() };
            // SAFETY: only a waiter that is in its source is withdrawn.
            unsafe { groups.remove(waiter) };
            observe(false);
        }
        let wait = Wait::begin(reason)?;
        let (waiters, source) = ([wait.waiter()], (&self.groups, observe));
        // SAFETY: the queue, the payload and the source are borrowed until the wait is over.
        unsafe {
            self.enlist(&waiters[0], payload, |_, _| true);
            waiters[0].source.set(ptr::from_ref(&source).cast());
            waiters[0].withdraw.set(withdraw_observed::<F>);
            source.1(true);
            wait.park(&waiters)
        }
    }

    /// Links `waiter`. It shares a group only with those whose payload `is_alike`.
    ///
    /// # Safety
    /// `waiter` is new, and the caller parks on it while the queue and `payload` last.
    #[inline(always)]
    pub unsafe fn enlist(&self, waiter: &Waiter, payload: &P, is_alike: impl Fn(&P, &P) -> bool) {
        waiter.set_payload(payload);
        // SAFETY: as the caller promises. Every waiter here has a `P`.
        unsafe { enlist(&self.groups, waiter, move |head| is_alike(head.payload(), payload)) };
    }

    /// Moves a waiter to its place, after its task's priority has changed.
    ///
    /// # Safety
    /// It is in this queue.
    pub(super) unsafe fn reorder(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe {
            self.groups.remove(waiter);
            waiter.priority.set(waiter.task.priority.get());
            self.groups.insert(waiter, |_| true);
        }
    }

    #[inline]
    pub fn first_task(&self) -> Option<&'static Task> {
        self.groups.first().map(|first| first.task)
    }

    /// Looks at what the first waiter brought.
    #[inline]
    pub fn peek<R>(&self, look: impl FnOnce(&P) -> R) -> Option<R> {
        // SAFETY: every waiter here has a `P`.
        self.groups.first().map(|first| look(unsafe { first.payload() }))
    }

    /// Calls `exchange` on what the first waiter brought, and wakes it.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn wake_with<R>(&self, exchange: impl FnOnce(&P) -> R) -> Option<R> {
        let first = self.groups.first()?;
        // SAFETY: it has a `P`, and its wait is still on. A direct wake is of a lone waiter.
        unsafe {
            let result = exchange(first.payload());
            if scheduler().wake_directly(first) {
                self.groups.0.set(None);
            } else {
                crate::hint::unlikely();
                remove_and_wake(&self.groups, first);
            }
            Some(result)
        }
    }

    /// Wakes the first waiter. Returns whether there was one.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn wake_one(&self) -> bool {
        self.wake_with(|_| ()).is_some()
    }

    #[inline]
    pub fn wake_all(&self) {
        while self.wake_one() {}
    }

    /// Of the groups whose first waiter has a `key`, takes that of the highest priority and then
    /// the lowest key, and wakes that waiter as `wake_with` does. Returns whether there was one.
    pub fn wake_best<K: Ord>(
        &self,
        key: impl Fn(&P) -> Option<K>,
        exchange: impl FnOnce(&P),
    ) -> bool {
        // SAFETY: every waiter here has a `P` and a priority, and is in this queue.
        unsafe {
            let rank = |head: &Waiter| Some((!head.priority.get(), key(head.payload())?));
            let ranked = self.groups.heads().filter_map(|head| Some((rank(head)?, head)));
            let Some((_, best)) = ranked.min_by(|(one, _), (other, _)| one.cmp(other)) else {
                return false;
            };
            exchange(best.payload());
            remove_and_wake(&self.groups, best);
        }
        true
    }
}

#[cfg(test)]
#[path = "../../tests/unit/queue.rs"]
mod tests;
