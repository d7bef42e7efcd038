//! A lock whose holder inherits the priority of those who wait for it.

use crate::error::{Error, Result};
use crate::hint::unlikely;
use crate::ready::Runnable;
use crate::sched::{Task, WaitQueue, WaitReason, scheduler};
use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr;

/// A lock that may be held across blocking calls.
///
/// While a task of higher priority waits, the holder runs at that priority, so that tasks in
/// between cannot starve the waiter. That passes along a chain of mutexes, and ends as soon as the
/// waiter has the lock or gives up.
pub struct Mutex<T: ?Sized> {
    lock: Lock,
    value: UnsafeCell<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self {
            lock: Lock {
                holder: Cell::new(0),
                waiters: WaitQueue::new(),
                next: Cell::new(ptr::null()),
            },
            value: UnsafeCell::new(value),
        }
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks, waiting in line if another task holds the lock.
    ///
    /// If the wait is interrupted, the lock was not taken.
    #[inline(always)]
    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        if !self.lock.try_take() {
            unlikely();
            let lock = &self.lock;
            let on_join = |waiter| lock.update_holder_for(waiter);
            lock.waiters
                .wait_observed(WaitReason::Mutex, lock, on_join, &|| lock.update_holder())?;
        }
        Ok(self.guard())
    }

    /// Locks if nobody holds the lock, and fails with `WouldBlock` otherwise.
    #[inline(always)]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>> {
        self.lock.try_take().then(|| self.guard()).ok_or(Error::WouldBlock)
    }

    /// The value, which needs no lock through a unique reference.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, value: PhantomData }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// Access to the value of a locked [`Mutex`]. Dropping it unlocks.
#[must_use = "the mutex is unlocked at once if the guard is not kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) mutex: &'a Mutex<T>,
    value: PhantomData<&'a mut T>,
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: there is one guard at a time.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one guard at a time.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let lock = &self.mutex.lock;
        if lock.waiters.is_empty() {
            lock.holder.set(0);
        } else {
            unlikely();
            lock.hand_over();
        }
    }
}

/// The part that does not depend on `T`. Each waiter brings a reference to it.
#[repr(C)]
struct Lock {
    /// Zero, or one more than the address of the task that locked; that is null outside a task.
    /// A guard can outlive its task, so the task may be dead, or another by now.
    holder: Cell<usize>,
    waiters: WaitQueue<Lock>,
    /// The next in its holder's `inherits_from`. A lock is there only while a task waits for it,
    /// and so cannot move.
    next: Cell<*const ()>,
}

impl Lock {
    #[inline(always)]
    fn try_take(&self) -> bool {
        let is_free = self.holder.get() == 0;
        if is_free {
            self.set_holder(scheduler().current());
        }
        is_free
    }

    #[inline(always)]
    fn set_holder(&self, task: Option<&'static Task>) {
        self.holder.set(task.map_or(ptr::null(), ptr::from_ref).expose_provenance() + 1);
    }

    #[inline(always)]
    fn live_holder(&self) -> Option<&'static Task> {
        let task = ptr::with_exposed_provenance::<Task>(self.holder.get() - 1);
        // SAFETY: control blocks are never freed.
        unsafe { task.as_ref() }.filter(|task| task.home.is(scheduler()))
    }

    #[inline(always)]
    fn update_holder_for(&self, waiter: &Task) {
        if self.live_holder().is_some_and(|holder| holder.own_priority.get() < waiter.priority()) {
            self.update_holder();
        }
    }

    /// Gives the holder the priority that its waiters call for, after they have changed.
    #[cold]
    fn update_holder(&self) {
        if let Some(holder) = self.relink() {
            update_priority(holder);
        }
    }

    /// Puts the lock in its holder's list if a task waits for it, or else takes it out.
    fn relink(&self) -> Option<&'static Task> {
        let holder = self.live_holder()?;
        self.unlink_from(holder);
        if !self.waiters.is_empty() {
            self.next.set(holder.inherits_from.replace(ptr::from_ref(self).cast()));
        }
        Some(holder)
    }

    fn unlink_from(&self, holder: &Task) {
        let later_links = locks_of(holder).map(|lock| &lock.next);
        let mut links = core::iter::once(&holder.inherits_from).chain(later_links);
        if let Some(link) = links.find(|link| ptr::eq(link.get().cast(), self)) {
            link.set(self.next.get());
        }
    }

    /// Passes the lock to the first waiter.
    #[inline]
    fn hand_over(&self) {
        let heir = self.live_holder().filter(|holder| !holder.inherits_from.get().is_null());
        heir.inspect(|heir| self.unlink_from(heir));
        self.set_holder(self.waiters.first_task());
        self.waiters.wake_one();
        heir.inspect(|heir| update_priority(heir));
        if let Some(waiter) = self.waiters.first_task() {
            self.update_holder_for(waiter);
        }
    }
}

/// The locks from whose waiters a live task inherits a priority.
fn locks_of(task: &Task) -> impl Iterator<Item = &Lock> {
    // SAFETY: each lock in the list is borrowed by a task that waits for it.
    let follow = |link: &Cell<*const ()>| unsafe { link.get().cast::<Lock>().as_ref() };
    core::iter::successors(follow(&task.inherits_from), move |lock| follow(&lock.next))
}

/// Works out the priority of `task` again, and then that of the holder that it is waiting for.
#[cold]
fn update_priority(mut task: &'static Task) {
    loop {
        let waiters = locks_of(task).filter_map(|lock| lock.waiters.first_task());
        let priority = waiters.map(Task::priority).fold(task.own_priority.get(), Ord::max);
        if priority == task.priority() {
            return;
        }
        scheduler().set_priority(task, priority);
        let Some(record) = task.waiter().filter(|wait| wait.reason() == Some(WaitReason::Mutex))
        else {
            return;
        };
        // SAFETY: a wait for that reason brings the lock whose queue its first record is in.
        let lock = unsafe {
            let lock = record.payload::<Lock>();
            lock.waiters.reorder(record);
            lock
        };
        let Some(holder) = lock.relink() else { return };
        task = holder;
    }
}
