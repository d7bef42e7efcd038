//! Wakes a task whose descriptor another thread, or a signal handler, has closed.
//!
//! epoll says nothing of a close, and forgets even the `shutdown` that came just before it. So
//! every wait also listens to one eventfd, which such a close rings. That is rare, and the tasks
//! that it does not concern just wait again.

use super::changes::NUMBERS;
use cokern::io::Watch;
use std::cell::Cell;
use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

const NONE: c_int = -1;

static BELL: AtomicI32 = AtomicI32::new(NONE);
/// How many bells the program has closed, as it may with `closefrom`.
static LOST: AtomicU32 = AtomicU32::new(0);

/// How many tasks, on all threads, wait for each number.
static WAITERS: [AtomicU32; NUMBERS] = [const { AtomicU32::new(0) }; NUMBERS];

#[inline]
pub fn waiters(number: c_int) -> &'static AtomicU32 {
    &WAITERS[number as usize % NUMBERS]
}

/// This thread's watch of the bell. `None` if there is no descriptor to spare.
#[inline]
pub fn watch() -> Option<Watch<'static>> {
    thread_local!(static WATCH: Cell<Option<(u32, Watch<'static>)>> = const { Cell::new(None) });
    let lost = LOST.load(SeqCst);
    if WATCH.get().is_none_or(|(known, _)| known != lost) {
        WATCH.set(open().map(|watch| (lost, watch)));
    }
    WATCH.get().map(|(_, watch)| watch)
}

#[cold]
fn open() -> Option<Watch<'static>> {
    // SAFETY: a descriptor that is closed here was made here; the one that is kept stays open.
    unsafe {
        if BELL.load(SeqCst) == NONE {
            let new = libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK);
            if BELL.compare_exchange(NONE, new, SeqCst, SeqCst).is_err() {
                libc::close(new);
            }
        }
        let bell = BELL.load(SeqCst);
        (bell != NONE).then(|| {
            // So that closing it comes to `note_closed`.
            super::changes::Lifetime::of(bell);
            Watch::new(BorrowedFd::borrow_raw(bell))
        })
    }
}

/// `number` is being closed, and `woken` of its waiters have been told.
pub fn note_closed(number: c_int, woken: u32) {
    if BELL.compare_exchange(number, NONE, SeqCst, SeqCst).is_ok() {
        LOST.fetch_add(1, SeqCst);
    } else if waiters(number).load(SeqCst) > woken {
        // SAFETY: it takes two integers. Each write is an edge, so the count is never read.
        unsafe { libc::eventfd_write(BELL.load(SeqCst), 1) };
    }
}
