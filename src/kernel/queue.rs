//! A queue of waiting tasks: the safe face of the wait path.

use super::groups::Groups;
use super::task::NOT_DIRECT;
use super::waiter::Place;
use super::{Task, Wait, WaitReason, Waiter, scheduler};
use crate::error::Result;
use crate::hint::unlikely;
use core::marker::PhantomData;
use core::ptr::{self, NonNull};

/// Waiting tasks, by priority and then in order of arrival. Each brings a `P`, through which the
/// waker and the waiter exchange what they have to. It is neither `Send` nor `Sync`.
///
/// The closures that its methods take must not block, panic, or run user code.
#[repr(transparent)]
pub struct WaitQueue<P = ()> {
    groups: Groups,
    payload: PhantomData<*mut P>,
}

/// Puts a waiter in its queue. Its source is for the caller to set.
///
/// # Safety
/// As for `WaitQueue::enlist`.
#[cfg_attr(not(tiny), inline(always))]
unsafe fn insert(groups: &Groups, waiter: &Waiter, is_alike: impl Fn(&Waiter) -> bool) {
    #[cfg_attr(not(tiny), cold, inline(never))]
    fn join_others(groups: &Groups, waiter: &Waiter, is_alike: impl Fn(&Waiter) -> bool) {
        waiter.task.set_direct_priority(NOT_DIRECT);
        // SAFETY: as the caller of `insert` promises.
        unsafe {
            groups.insert(waiter, is_alike, |other| other.task.set_direct_priority(NOT_DIRECT))
        };
    }
    waiter.note_priority();
    if !groups.insert_if_empty(waiter) {
        join_others(groups, waiter, is_alike);
    }
}

/// `WaitQueue::wait`, once for every payload.
#[inline(always)]
fn wait_in(wait: Wait, groups: &Groups, payload: Option<NonNull<()>>) -> Result<()> {
    let waiters = [wait.waiter()];
    payload.inspect(|payload| waiters[0].payload.set(payload.as_ptr()));
    waiters[0].source.set(ptr::from_ref(groups).cast());
    // SAFETY: the queue and the payload are borrowed until the wait is over.
    unsafe {
        insert(groups, &waiters[0], |_| true);
        wait.park(&waiters)
    }
}

#[cold]
#[inline(never)]
fn wait_slowly_in(reason: WaitReason, groups: &Groups, payload: Option<NonNull<()>>) -> Result<()> {
    wait_in(Wait::begin_slowly(reason)?, groups, payload)
}

/// # Safety
/// `first` is the first waiter of `groups`, a queue of the caller's scheduler.
#[inline(never)]
unsafe fn wake_first(groups: &Groups, first: &Waiter) {
    // SAFETY: as the caller promises.
    unsafe {
        groups.remove_first(first);
        scheduler().wake(first);
    }
}

impl<P> WaitQueue<P> {
    pub const fn new() -> Self {
        Self { groups: Groups::new(), payload: PhantomData }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.groups.first().is_none()
    }

    /// Waits until woken. An interrupted wait has left the queue, and was not woken.
    #[inline(always)]
    pub fn wait(&self, reason: WaitReason, payload: &P) -> Result<()> {
        let payload = (size_of::<P>() > 0).then(|| NonNull::from(payload).cast());
        match Wait::begin_fast(reason) {
            Some(wait) => wait_in(wait, &self.groups, payload),
            None => wait_slowly_in(reason, &self.groups, payload),
        }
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
            let (groups, observe) = unsafe { waiter.source::<(&Groups, F)>() };
            // SAFETY: only a waiter that is in its source is withdrawn.
            unsafe { groups.remove(waiter) };
            observe(false);
        }
        let wait = Wait::begin(reason)?;
        let (waiters, source) = ([wait.waiter()], (&self.groups, observe));
        // SAFETY: the queue, the payload and the source are borrowed until the wait is over.
        unsafe {
            waiters[0].set_payload(payload);
            waiters[0].set_source(&source, withdraw_observed::<F>);
            insert(&self.groups, &waiters[0], |_| true);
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
        waiter.source.set(ptr::from_ref(self).cast());
        // SAFETY: as the caller promises. Every waiter here has a `P`.
        unsafe { insert(&self.groups, waiter, move |head| is_alike(head.payload(), payload)) };
    }

    /// Moves a waiter to its place, after its task's priority has changed.
    ///
    /// # Safety
    /// It is in this queue.
    pub(super) unsafe fn reorder(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe {
            self.groups.remove(waiter);
            waiter.place.set(Place::Alone);
            insert(&self.groups, waiter, |_| true);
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

    /// Whether there is just one waiter, whose wake will take the fast path.
    #[inline]
    pub(super) fn can_wake_directly(&self) -> bool {
        self.groups.first().is_some_and(|first| scheduler().can_wake_directly(first))
    }

    /// Calls `exchange` on what the first waiter brought, and wakes it.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn wake_with<R>(&self, exchange: impl FnOnce(&P) -> R) -> Option<R> {
        let first = self.groups.first()?;
        // SAFETY: it has a `P`, and its wait is still on. A direct wake is of a lone waiter.
        unsafe {
            let result = exchange(first.payload());
            let scheduler = scheduler();
            if scheduler.can_wake_directly(first) {
                scheduler.wake_directly(first, scheduler.running());
                self.groups.clear();
            } else {
                unlikely();
                wake_first(&self.groups, first);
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
            let rank = |head: &Waiter| Some((!head.priority(), key(head.payload())?));
            let ranked = self.groups.heads().filter_map(|head| Some((rank(head)?, head)));
            let Some((_, best)) = ranked.min_by(|(one, _), (other, _)| one.cmp(other)) else {
                return false;
            };
            exchange(best.payload());
            self.groups.remove(best);
            scheduler().wake(best);
        }
        true
    }
}
