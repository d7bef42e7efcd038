//! Giving the memory of idle stacks back to the OS.
//!
//! A thread looks at the free stacks every few seconds, and trims those that it finds unused for
//! the second time. It runs only while there are such stacks.

use super::{Slot, StackPool, Usage};
use crate::arch::GUARD;
use crate::env::{self, Lock, background};
use core::cell::Cell;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use core::time::Duration;

const PERIOD: Duration = Duration::from_secs(3);
/// A pool whose stacks so far are smaller than this in all is not worth a thread.
const LEAST_BYTES: usize = 4 << 20;

/// The `generation` in which a pool has nothing new to tell the thread, or zero.
pub struct Trimming(AtomicUsize);

impl Trimming {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn look_again(&self) {
        self.0.store(0, SeqCst);
    }
}

struct Thread {
    /// The `generation` in which it is running, or zero.
    running_in: Cell<usize>,
    has_news: Cell<bool>,
}

static THREAD: Lock<Thread> =
    Lock::new(Thread { running_in: Cell::new(0), has_news: Cell::new(false) });

fn with_thread<T>(action: impl FnOnce(&Thread) -> T) -> T {
    background::without_fork(|| THREAD.with(action))
}

fn is_large(pool: &StackPool) -> bool {
    pool.state.made.load(Relaxed) * pool.size >= LEAST_BYTES
}

#[inline(always)]
pub fn after_give(pool: &StackPool) {
    #[cold]
    fn tell_thread(pool: &StackPool) {
        pool.state.trimming.0.store(background::generation(), SeqCst);
        if is_large(pool) {
            with_thread(|thread| {
                thread.has_news.set(true);
                if thread.running_in.get() != background::generation()
                    && background::spawn("cokern-trim", run).is_ok()
                {
                    thread.running_in.set(background::generation());
                }
            });
        }
    }
    if pool.state.trimming.0.load(SeqCst) != background::generation() {
        tell_thread(pool);
    }
}

fn run() {
    loop {
        std::thread::sleep(PERIOD);
        let mut has_idle = false;
        for pool in StackPool::all().filter(|pool| is_large(pool)) {
            background::without_fork(|| pool.state.lock.with(|_| pool.state.trimming.look_again()));
            for slot in pool.slots().filter(|slot| slot.is(Usage::Free) || slot.is(Usage::Idle)) {
                has_idle |= background::without_fork(|| pool.state.lock.with(|_| age(slot)));
            }
        }
        let goes_on = with_thread(|thread| {
            if !(thread.has_news.take() || has_idle) {
                thread.running_in.set(0);
            }
            thread.running_in.get() != 0
        });
        if !goes_on {
            return;
        }
    }
}

/// Returns whether the slot is now idle. The pool's lock must be held.
fn age(slot: &Slot) -> bool {
    if slot.is(Usage::Idle) {
        let stack = slot.stack();
        slot.pool.state.cleared.keep(slot.stack_used());
        let end = stack.top.map_addr(|top| top.next_multiple_of(GUARD));
        // SAFETY: the slot is free, and the lock keeps it so.
        unsafe { env::discard_pages(stack.limit..end) };
        slot.set_usage(Usage::Trimmed);
    } else if slot.is(Usage::Free) {
        slot.set_usage(Usage::Idle);
    }
    slot.is(Usage::Idle)
}
