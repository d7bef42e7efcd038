//! Reports a task that blocks its thread on an OS lock while other tasks are parked.
//!
//! Not every lock can be hooked: Rust's are bare futexes. If the holder is one of the parked
//! tasks the thread will never wake, and only another thread can say so.

use std::cell::RefCell;
use std::io::Write;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, mem, ptr, thread};

const PERIOD: Duration = Duration::from_secs(2);

struct Watchdog {
    parked: Arc<AtomicIsize>,
    /// It ends when this is dropped.
    _leash: mpsc::Sender<()>,
}

thread_local! {
    static WATCHDOG: RefCell<Option<Watchdog>> = const { RefCell::new(None) };
}

/// Changes the number of this thread's tasks that cannot run while another blocks the thread.
pub fn count_parked(change: isize) {
    let _ = WATCHDOG.try_with(|watchdog| {
        let mut watchdog = watchdog.borrow_mut();
        let parked = &watchdog.get_or_insert_with(start).parked;
        parked.store(parked.load(Relaxed) + change, Relaxed);
    });
}

/// Ends this thread's watchdog, which would keep the process alive. No task may be left.
pub fn dismiss_watchdog() {
    let _ = WATCHDOG.try_with(RefCell::take);
}

/// Threads do not survive a `fork`, so the child needs a watchdog of its own.
pub fn forget() {
    mem::forget(WATCHDOG.try_with(RefCell::take));
}

#[cold]
fn start() -> Watchdog {
    let (_leash, collar) = mpsc::channel();
    let watchdog = Watchdog { parked: Arc::default(), _leash };
    let parked = watchdog.parked.clone();
    // SAFETY: the sets are valid. The new thread inherits the full mask, so it takes no signal
    // that was meant for the program.
    unsafe {
        let watched = libc::gettid();
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let builder = thread::Builder::new().name("cokern-watchdog".into());
        // Tasks work without it.
        drop(builder.spawn(move || watch(watched, &parked, &collar)));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
    watchdog
}

fn watch(thread: libc::pid_t, parked: &AtomicIsize, collar: &mpsc::Receiver<()>) {
    let (mut previous, mut reported) = (None, None);
    // A main thread that calls `pthread_exit` drops nothing, and lingers as a zombie.
    let has_ended = || status(thread, "State:").is_some_and(|state| state.starts_with('Z'));
    while collar.recv_timeout(PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) && !has_ended() {
        let wait = (parked.load(Relaxed) > 0).then(|| futex_wait(thread)).flatten();
        if wait.is_some() && wait == previous && wait != reported {
            report(thread);
            reported = wait;
        }
        previous = wait;
    }
}

/// If the thread is waiting for a futex, a number that changes when it wakes.
fn futex_wait(thread: libc::pid_t) -> Option<u64> {
    let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
    let is_in_futex = call.split(' ').next()?.parse() == Ok(libc::SYS_futex);
    status(thread, "voluntary_ctxt_switches:")?.parse().ok().filter(|_| is_in_futex)
}

/// A field of what the kernel says of a thread.
pub fn status(thread: libc::pid_t, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

fn report(thread: libc::pid_t) {
    let text = format!(
        "cokern: a task has blocked thread {thread} for {PERIOD:?} on an OS lock, semaphore or \
         channel, so no other task there can run. If it waits for one of them, this is a \
         deadlock: use cokern's own (co_mutex_t and co_sem_t in C, cokern::sync in Rust).\n"
    );
    // Not through `stderr`, whose lock may be the one in question.
    let _ = Unlocked.write_all(text.as_bytes());
}

/// Standard error, without std's lock.
pub struct Unlocked;

impl Write for Unlocked {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        // SAFETY: the pointer and the length are a slice's.
        let written = unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len()) };
        usize::try_from(written).map_err(|_| std::io::Error::last_os_error())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
