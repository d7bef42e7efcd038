//! pthread conditions. A library's pool waits on one for what a parked task has borrowed.
//!
//! Threads wait in libc as ever. Tasks wait in a line of their own, which any thread can wake.

use super::in_task;
use super::locks::{pthread_mutex_lock, pthread_mutex_unlock, time_limit_until};
use crate::time_limit::TimeLimit;
use cokern::remote::Signal;
use libc::{c_int, clockid_t, pthread_cond_t, pthread_condattr_t, pthread_mutex_t, timespec};
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

/// By the condition's address, then in order of arrival.
type Line = BTreeMap<(usize, u64), Arc<Signal>>;

static LINE: Mutex<Line> = Mutex::new(BTreeMap::new());
/// Spares a signal the lock while no task waits.
static LENGTH: AtomicUsize = AtomicUsize::new(0);

fn with_line<T>(action: impl FnOnce(&mut Line) -> T) -> T {
    let mut line = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let result = action(&mut line);
    LENGTH.store(line.len(), SeqCst);
    result
}

/// In the child of a `fork`, the waiters are the parent's.
pub fn forget_waiters() {
    LENGTH.store(0, SeqCst);
    if let Ok(mut line) = LINE.try_lock() {
        mem::forget(mem::take(&mut *line));
    }
}

/// Wakes the first task that waits for `condition`. Returns whether there was one.
fn wake_one(condition: *mut pthread_cond_t) -> bool {
    let take_first = |line: &mut Line| {
        let (&place, _) =
            line.range((condition.addr(), 0)..=(condition.addr(), u64::MAX)).next()?;
        line.remove(&place)
    };
    LENGTH.load(SeqCst) != 0 && with_line(take_first).inspect(|signal| signal.raise()).is_some()
}

/// Whether `condition` was made with an attribute. libc has no call for that and its layout
/// changes, so this looks for the bits that the attribute sets in a new one.
unsafe fn has_attribute(
    condition: *mut pthread_cond_t,
    set: unsafe extern "C" fn(*mut pthread_condattr_t, c_int) -> c_int,
    value: c_int,
) -> bool {
    type Words = [AtomicU32; size_of::<pthread_cond_t>() / 4];
    // SAFETY: a condition is made of integers, which libc changes atomically.
    unsafe {
        let (mut attributes, mut sample) = (mem::zeroed(), libc::PTHREAD_COND_INITIALIZER);
        libc::pthread_condattr_init(&mut attributes);
        set(&mut attributes, value);
        libc::pthread_cond_init(&mut sample, &attributes);
        let mut words =
            std::iter::zip(&*condition.cast::<Words>(), &*(&raw mut sample).cast::<Words>());
        words.any(|(word, bits)| word.load(SeqCst) & bits.load(SeqCst) != 0)
    }
}

unsafe fn clock_of(condition: *mut pthread_cond_t) -> clockid_t {
    use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, pthread_condattr_setclock};
    // SAFETY: the caller gave a condition.
    let is_steady = unsafe { has_attribute(condition, pthread_condattr_setclock, CLOCK_MONOTONIC) };
    if is_steady { CLOCK_MONOTONIC } else { CLOCK_REALTIME }
}

/// `None` if another process may be the one that signals.
unsafe fn wait(
    condition: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    mut time_limit: TimeLimit,
) -> Option<c_int> {
    use libc::{PTHREAD_PROCESS_SHARED, pthread_condattr_setpshared};
    static TICKETS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the caller gave a condition and a mutex.
    unsafe {
        if has_attribute(condition, pthread_condattr_setpshared, PTHREAD_PROCESS_SHARED) {
            return None;
        }
        let (place, signal) =
            ((condition.addr(), TICKETS.fetch_add(1, SeqCst)), Arc::new(Signal::new()));
        with_line(|line| line.insert(place, signal.clone()));
        let unlocked = pthread_mutex_unlock(mutex);
        if unlocked == 0 {
            // Callers expect no error but a timeout, and would spin on a cancellation.
            _ = cokern::shield(|| time_limit.park(|| signal.wait()));
        }
        let is_signalled = with_line(|line| line.remove(&place)).is_none();
        let relocked = if unlocked == 0 { pthread_mutex_lock(mutex) } else { unlocked };
        Some(if relocked != 0 || is_signalled { relocked } else { libc::ETIMEDOUT })
    }
}

hooks! {
    fn pthread_cond_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int =
        |plain| in_task(|| wait(condition, mutex, TimeLimit::new(None))).unwrap_or_else(plain);

    fn pthread_cond_timedwait(
        condition: *mut pthread_cond_t,
        mutex: *mut pthread_mutex_t,
        time: *const timespec,
    ) -> c_int = |plain| {
        in_task(|| wait(condition, mutex, time_limit_until(clock_of(condition), time)?))
            .unwrap_or_else(plain)
    };

    fn pthread_cond_clockwait(
        condition: *mut pthread_cond_t,
        mutex: *mut pthread_mutex_t,
        clock: clockid_t,
        time: *const timespec,
    ) -> c_int =
        |plain| in_task(|| wait(condition, mutex, time_limit_until(clock, time)?)).unwrap_or_else(plain);

    fn pthread_cond_signal(condition: *mut pthread_cond_t) -> c_int =
        |plain| if wake_one(condition) { 0 } else { plain() };

    fn pthread_cond_broadcast(condition: *mut pthread_cond_t) -> c_int = |plain| {
        // Tasks on other threads may come back into the line as fast as they are woken.
        _ = (0..LENGTH.load(SeqCst)).all(|_| wake_one(condition));
        plain()
    };
}
