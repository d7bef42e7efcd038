//! Waiting for a change to what a mutex guards.

use super::MutexGuard;
use crate::error::Result;
use crate::interruption::shield;
use crate::kernel::{WaitQueue, WaitReason};

/// Lets tasks wait for a change to what a [`Mutex`](super::Mutex) guards. It never wakes a task
/// without a notification.
///
/// ```
/// use cokern::sync::{Condvar, Mutex};
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// let (is_ready, changed) = (Mutex::new(false), Condvar::new());
/// cokern::run(|| {
///     cokern::scope(|tasks| {
///         tasks.spawn(&STACKS, || {
///             *is_ready.lock()? = true;
///             Ok(changed.notify_one())
///         })?;
///         changed.wait_while(is_ready.lock()?, |is_ready| !*is_ready).map(drop)
///     })
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
pub struct Condvar {
    waiters: WaitQueue,
}

impl Condvar {
    /// A condition variable with no waiters.
    pub const fn new() -> Self {
        Self { waiters: WaitQueue::new() }
    }

    /// Unlocks the mutex, waits for a notification, and locks it again.
    ///
    /// If the wait is interrupted, it took no notification, and the mutex stays unlocked. Once it
    /// has taken one, locking is shielded, so that the notification is not lost.
    #[inline]
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> Result<MutexGuard<'a, T>> {
        let mutex = guard.mutex;
        drop(guard);
        self.waiters.wait(WaitReason::Condvar, &())?;
        mutex.try_lock().or_else(|_| shield(|| mutex.lock()))
    }

    /// [`wait`](Self::wait)s for as long as `condition` holds.
    #[inline]
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// Wakes the first waiter, if there is one.
    #[inline]
    pub fn notify_one(&self) {
        self.waiters.wake_one();
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.waiters.wake_all();
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}
