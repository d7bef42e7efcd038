//! OS locks, made to exclude the other tasks of the holder's thread.
//!
//! The real lock is always taken too, so it excludes other threads as ever.

use super::sleeps::read_clock;
use crate::held::Hold;
use crate::patience::{Patience, duration_of};
use crate::task::{Outcome, give_way, park, thread};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, FILE, c_int, clockid_t, timespec};
use libc::{pthread_mutex_t, pthread_once_t, pthread_rwlock_t, pthread_spinlock_t};

/// How long a call is prepared to wait.
#[derive(Clone, Copy)]
enum Until {
    Free,
    Now,
    Time(clockid_t, *const timespec),
}

fn hold_of<L>(lock: *mut L, is_shared: bool) -> Option<Hold> {
    let task =
        cokern::current().filter(|_| !thread().is_in_handler() && !thread().is_forked.get())?.id;
    Some(Hold { lock: lock.addr(), task, is_shared })
}

/// `None` for a deadline that libc would refuse.
pub unsafe fn patience_until(clock: clockid_t, time: *const timespec) -> Option<Patience> {
    // SAFETY: it is null or a time.
    let time = unsafe { time.as_ref() }?;
    let deadline = duration_of(&timespec { tv_sec: time.tv_sec.max(0), ..*time })?;
    let now = read_clock(clock).filter(|_| matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC))?;
    Some(Patience::new(Some(deadline.saturating_sub(now))))
}

/// Waits until no other task of this thread is in the way of `hold`.
unsafe fn wait_for_turn(hold: Hold, until: Until) -> Outcome<()> {
    while let Some(obstacle) = thread().locks.obstacle(hold) {
        // Taking a lock is no cancellation point.
        match until {
            Until::Now => return Err(libc::EBUSY),
            // Few callers check for an error, so at a deadlock, stopping is all that is safe.
            Until::Free => {
                if cokern::shield(|| park(|| obstacle.wait())).is_err() {
                    std::process::abort();
                }
            }
            Until::Time(clock, time) => {
                // SAFETY: the caller gave a time.
                let mut patience = unsafe { patience_until(clock, time) }.ok_or(libc::EINVAL)?;
                cokern::shield(|| patience.park(|| obstacle.wait())).or(Err(libc::ETIMEDOUT))?;
            }
        }
    }
    Ok(())
}

#[inline]
unsafe fn acquire(hold: Option<Hold>, until: Until, plain: impl FnOnce() -> c_int) -> c_int {
    let Some(hold) = hold else {
        return plain();
    };
    // SAFETY: the callers pass on their arguments.
    if let Err(code) = unsafe { wait_for_turn(hold, until) } {
        return code;
    }
    let status = plain();
    if matches!(status, 0 | libc::EOWNERDEAD) {
        thread().locks.take(hold);
    }
    status
}

/// A lock that a task has taken may be released after the run, so the caller need not be one.
#[inline]
fn release<L>(lock: *mut L, plain: impl FnOnce() -> c_int) -> c_int {
    let status = plain();
    let task = cokern::current().map(|task| task.id);
    if status == 0 && !thread().is_in_handler() && thread().locks.release(lock.addr(), task) {
        // Otherwise a holder that locks again at once would starve those that it has just woken.
        give_way();
    }
    status
}

fn exclusive<L>(lock: *mut L) -> Option<Hold> {
    hold_of(lock, false)
}

fn shared<L>(lock: *mut L) -> Option<Hold> {
    hold_of(lock, true)
}

/// Releases on the way out, which may be by a C++ exception.
struct Initializing(*mut pthread_once_t);

impl Drop for Initializing {
    fn drop(&mut self) {
        release(self.0, || 0);
    }
}

hooks! {
    fn pthread_mutex_lock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Free, plain);
    fn pthread_mutex_trylock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Now, plain);
    fn pthread_mutex_timedlock(lock: *mut pthread_mutex_t, time: *const timespec) -> c_int =
        |plain| acquire(exclusive(lock), Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_mutex_clocklock(lock: *mut pthread_mutex_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(exclusive(lock), Until::Time(clock, time), plain);
    fn pthread_mutex_unlock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_rwlock_rdlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(shared(lock), Until::Free, plain);
    fn pthread_rwlock_wrlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Free, plain);
    fn pthread_rwlock_tryrdlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(shared(lock), Until::Now, plain);
    fn pthread_rwlock_trywrlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Now, plain);
    fn pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> c_int =
        |plain| acquire(shared(lock), Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> c_int =
        |plain| acquire(exclusive(lock), Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_rwlock_clockrdlock(lock: *mut pthread_rwlock_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(shared(lock), Until::Time(clock, time), plain);
    fn pthread_rwlock_clockwrlock(lock: *mut pthread_rwlock_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(exclusive(lock), Until::Time(clock, time), plain);
    fn pthread_rwlock_unlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_spin_lock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Free, plain);
    fn pthread_spin_trylock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| acquire(exclusive(lock), Until::Now, plain);
    fn pthread_spin_unlock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_once(once: *mut pthread_once_t, initialize: extern "C-unwind" fn()) -> c_int =
        |plain| {
            let Some(hold) = exclusive(once) else { return plain() };
            acquire(Some(hold), Until::Free, || 0);
            let _initializing = Initializing(once);
            plain()
        };

    // stdio takes a stream's lock from inside libc, where no hook could make a task wait for it.
    // So the task that holds one keeps the thread.
    fn flockfile(stream: *mut FILE) = |plain| {
        plain();
        thread().locks.count_streams(1);
    };
    fn ftrylockfile(stream: *mut FILE) -> c_int = |plain| {
        let status = plain();
        thread().locks.count_streams((status == 0).into());
        status
    };
    fn funlockfile(stream: *mut FILE) = |plain| {
        thread().locks.count_streams(-1);
        plain();
    };
}
