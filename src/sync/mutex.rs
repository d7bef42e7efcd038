//! A lock whose holder inherits the priority of those who wait for it.

use crate::error::{Error, Result};
use crate::hint::unlikely;
use crate::kernel::Ownership;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

/// A lock that may be held across blocking calls.
///
/// While a task of higher priority waits, the holder runs at that priority, so that tasks in
/// between cannot starve the waiter. That passes along a chain of mutexes, and ends as soon as the
/// waiter has the lock or gives up.
///
/// ```
/// let log = cokern::sync::Mutex::new(Vec::new());
/// cokern::run(|| {
///     let mut entries = log.lock()?;
///     cokern::yield_now(); // other tasks run, and wait if they want the log
///     entries.push("done");
///     cokern::Result::<()>::Ok(())
/// })?;
/// assert_eq!(log.into_inner(), ["done"]);
/// # Ok::<_, cokern::Error>(())
/// ```
pub struct Mutex<T: ?Sized> {
    lock: Ownership,
    value: UnsafeCell<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { lock: Ownership::new(), value: UnsafeCell::new(value) }
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Locks, waiting its turn if another task holds the lock.
    ///
    /// If the wait is interrupted, the lock was not taken.
    #[inline(always)]
    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        if !self.lock.try_take() {
            unlikely();
            self.lock.wait()?;
        }
        Ok(self.guard())
    }

    /// Locks if nobody holds the lock, and fails with `WouldBlock` otherwise.
    #[inline]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>> {
        self.lock.try_take().then(|| self.guard()).ok_or(Error::WouldBlock)
    }

    /// The value, which needs no lock through a unique reference.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline]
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

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is one guard at a time.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one guard at a time.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.lock.release();
    }
}
