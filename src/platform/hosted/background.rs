//! The threads that cokern starts for itself.

use core::cell::Cell;
use core::mem::{self, ManuallyDrop};
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once, PoisonError, RwLock, RwLockWriteGuard};
use std::thread;

/// Sets this thread's signal mask, or with `None` leaves it. Returns the old one.
pub fn swap_signal_mask(new: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: an empty set is all zeros, and the new one may be null.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

/// Blocks every signal on this thread, and returns the old mask.
pub fn block_signals() -> libc::sigset_t {
    // SAFETY: the set is filled in before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        swap_signal_mask(Some(&all))
    }
}

/// Starts a thread that takes no signal, which it might steal from a signalfd.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let mask = block_signals();
    let outcome = thread::Builder::new().name(name.into()).spawn(body);
    swap_signal_mask(Some(&mask));
    outcome.map(drop)
}

static GENERATION: AtomicUsize = AtomicUsize::new(1);
static NO_FORK: RwLock<()> = RwLock::new(());

/// Never zero. It changes in the child of a `fork`, which has none of the parent's threads.
#[inline]
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// Runs `action` with `fork` held off, so that no child finds a lock that it takes still taken.
pub fn without_fork<T>(action: impl FnOnce() -> T) -> T {
    type Held = ManuallyDrop<Cell<Option<RwLockWriteGuard<'static, ()>>>>;
    std::thread_local!(static HELD: Held = const { ManuallyDrop::new(Cell::new(None)) });
    extern "C" fn before() {
        HELD.with(|held| held.set(NO_FORK.write().ok()));
    }
    extern "C" fn in_parent() {
        HELD.with(|held| held.take());
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        in_parent();
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers are plain functions.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
    let _held = NO_FORK.read().unwrap_or_else(PoisonError::into_inner);
    action()
}

/// Runs `action` under a lock that no child of a `fork` finds taken.
pub fn with_lock<T, R>(mutex: &Mutex<T>, action: impl FnOnce(&mut T) -> R) -> R {
    without_fork(|| action(&mut mutex.lock().unwrap_or_else(PoisonError::into_inner)))
}
