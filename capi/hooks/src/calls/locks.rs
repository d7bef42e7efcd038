//! OS locks, made to exclude the other tasks of the holder's thread.
//!
//! The real lock is always taken too, so it excludes other threads as ever.

use crate::held::{Hold, is_lasting};
use crate::task::{Outcome, give_way, may_park, park, thread};
use crate::time::{duration_of, read_clock, timespec_of};
use crate::time_limit::TimeLimit;
use cokern::Duration;
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, ETIMEDOUT, FILE, c_int, clockid_t, timespec};
use libc::{pthread_mutex_t, pthread_once_t, pthread_rwlock_t, pthread_spinlock_t};

/// How long a thread waits for another's lock before it looks whether the holder has parked.
const SPELL: Duration = Duration::from_millis(10);
const LONG_SPELL: Duration = Duration::from_secs(60);

/// How long a call is prepared to wait.
#[derive(Clone, Copy)]
enum Until {
    Free,
    Now,
    Time(clockid_t, *const timespec),
}

/// One way to take one kind of lock, by libc's own functions.
struct Way<L> {
    is_shared: bool,
    attempt: unsafe fn(*mut L) -> c_int,
    /// Waits until a time on `CLOCK_REALTIME`.
    wait: unsafe fn(*mut L, *const timespec) -> c_int,
}

const MUTEX: Way<pthread_mutex_t> = Way {
    is_shared: false,
    attempt: pthread_mutex_trylock::real,
    wait: pthread_mutex_timedlock::real,
};
const READ: Way<pthread_rwlock_t> = Way {
    is_shared: true,
    attempt: pthread_rwlock_tryrdlock::real,
    wait: pthread_rwlock_timedrdlock::real,
};
const WRITE: Way<pthread_rwlock_t> = Way {
    is_shared: false,
    attempt: pthread_rwlock_trywrlock::real,
    wait: pthread_rwlock_timedwrlock::real,
};
const SPIN: Way<pthread_spinlock_t> = Way {
    is_shared: false,
    attempt: pthread_spin_trylock::real,
    // SAFETY: the caller gave a lock.
    wait: |lock, _| if unsafe { pthread_spin_trylock::real(lock) } == 0 { 0 } else { ETIMEDOUT },
};

#[inline]
fn hold_of<L>(lock: *mut L, is_shared: bool) -> Option<Hold> {
    let task =
        cokern::current().filter(|_| !thread().is_in_handler() && !thread().is_forked.get())?.id;
    Some(Hold { lock: lock.addr(), task, is_shared })
}

/// `None` for a deadline that libc would refuse.
pub unsafe fn time_limit_until(clock: clockid_t, time: *const timespec) -> Option<TimeLimit> {
    // SAFETY: it is null or a time.
    let time = unsafe { time.as_ref() }?;
    let deadline = duration_of(&timespec { tv_sec: time.tv_sec.max(0), ..*time })?;
    let now = matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC).then(|| read_clock(clock))??;
    Some(TimeLimit::new(Some(deadline.saturating_sub(now))))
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
                let mut time_limit =
                    unsafe { time_limit_until(clock, time) }.ok_or(libc::EINVAL)?;
                cokern::shield(|| time_limit.park(|| obstacle.wait())).or(Err(ETIMEDOUT))?;
            }
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn acquire<L>(
    lock: *mut L,
    way: Way<L>,
    until: Until,
    plain: impl FnOnce() -> c_int,
) -> c_int {
    let Some(hold) = hold_of(lock, way.is_shared) else {
        return plain();
    };
    // SAFETY: the callers pass on their arguments.
    let status = unsafe {
        if let Err(code) = wait_for_turn(hold, until) {
            return code;
        }
        let contend = |time_limit| match (way.attempt)(lock) {
            libc::EBUSY => {
                wait_for_threads(hold, until, time_limit, &|time| (way.wait)(lock, time))
            }
            status => status,
        };
        match until {
            Until::Free => contend(TimeLimit::new(None)),
            Until::Now => plain(),
            Until::Time(clock, time) => time_limit_until(clock, time).map_or_else(plain, contend),
        }
    };
    if matches!(status, 0 | libc::EOWNERDEAD) {
        thread().locks.take(hold);
    }
    status
}

/// Waits for a lock that another thread has. Its holder may be a parked task, whose thread in turn
/// waits for one of this thread's; so this one blocks only in short spells, and parks once that is
/// known. It does not park for just any lock, since the caller may be the allocator.
#[cold]
unsafe fn wait_for_threads(
    hold: Hold,
    until: Until,
    mut time_limit: TimeLimit,
    wait: &dyn Fn(*const timespec) -> c_int,
) -> c_int {
    time_limit.begin();
    let mut spells = std::iter::repeat_n(SPELL, 100);
    loop {
        let must_park = is_lasting(hold.lock) && may_park();
        // In the end it stays blocked, where the watchdog can see it.
        let spell = if must_park { Duration::ZERO } else { spells.next().unwrap_or(LONG_SPELL) };
        let spell = time_limit.remaining().map_or(spell, |left| left.min(spell));
        match wait(&timespec_of(read_clock(CLOCK_REALTIME).unwrap_or_default() + spell)) {
            ETIMEDOUT if time_limit.remaining() != Some(Duration::ZERO) => {}
            status => return status,
        }
        if must_park {
            _ = cokern::shield(|| time_limit.pause());
            // SAFETY: the caller's time is still there.
            if let Err(code) = unsafe { wait_for_turn(hold, until) } {
                return code;
            }
        }
    }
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

/// Releases on the way out, which may be by a C++ exception.
struct Initializing(*mut pthread_once_t);

impl Drop for Initializing {
    fn drop(&mut self) {
        release(self.0, || 0);
    }
}

hooks! {
    fn pthread_mutex_lock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| acquire(lock, MUTEX, Until::Free, plain);
    fn pthread_mutex_trylock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| acquire(lock, MUTEX, Until::Now, plain);
    fn pthread_mutex_timedlock(lock: *mut pthread_mutex_t, time: *const timespec) -> c_int =
        |plain| acquire(lock, MUTEX, Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_mutex_clocklock(lock: *mut pthread_mutex_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(lock, MUTEX, Until::Time(clock, time), plain);
    fn pthread_mutex_unlock(lock: *mut pthread_mutex_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_rwlock_rdlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(lock, READ, Until::Free, plain);
    fn pthread_rwlock_wrlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(lock, WRITE, Until::Free, plain);
    fn pthread_rwlock_tryrdlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(lock, READ, Until::Now, plain);
    fn pthread_rwlock_trywrlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| acquire(lock, WRITE, Until::Now, plain);
    fn pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> c_int =
        |plain| acquire(lock, READ, Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> c_int =
        |plain| acquire(lock, WRITE, Until::Time(CLOCK_REALTIME, time), plain);
    fn pthread_rwlock_clockrdlock(lock: *mut pthread_rwlock_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(lock, READ, Until::Time(clock, time), plain);
    fn pthread_rwlock_clockwrlock(lock: *mut pthread_rwlock_t, clock: clockid_t, time: *const timespec)
        -> c_int = |plain| acquire(lock, WRITE, Until::Time(clock, time), plain);
    fn pthread_rwlock_unlock(lock: *mut pthread_rwlock_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_spin_lock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| acquire(lock, SPIN, Until::Free, plain);
    fn pthread_spin_trylock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| acquire(lock, SPIN, Until::Now, plain);
    fn pthread_spin_unlock(lock: *mut pthread_spinlock_t) -> c_int =
        |plain| release(lock, plain);

    fn pthread_once(once: *mut pthread_once_t, initialize: extern "C-unwind" fn()) -> c_int =
        |plain| {
            let Some(hold) = hold_of(once, false) else { return plain() };
            _ = wait_for_turn(hold, Until::Free);
            thread().locks.take(hold);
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
