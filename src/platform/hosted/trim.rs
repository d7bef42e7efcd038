//! Giving the memory of idle stacks back to the OS.
//!
//! A thread looks at the free stacks every few seconds, and trims those that it finds unused for
//! the second time. It runs only while there are such stacks.

use super::background::{self, with_lock};
use super::{Native, memory};
use crate::arch::GUARD;
use crate::pool::{FREE, Slot, StackHost, StackPool};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use core::time::Duration;
use std::sync::Mutex;

const PERIOD: Duration = Duration::from_secs(3);
/// A pool whose stacks so far are smaller than this in all is not worth a thread.
const LEAST_BYTES: usize = 4 << 20;

/// A slot has been free since the last look; or its pages have gone back to the OS.
const IDLE: u8 = FREE + 1;
const TRIMMED: u8 = FREE + 2;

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
    running_in: usize,
    has_news: bool,
}

static THREAD: Mutex<Thread> = Mutex::new(Thread { running_in: 0, has_news: false });

fn is_large(pool: &StackPool) -> bool {
    pool.slots().len() * pool.stack_size() >= LEAST_BYTES
}

#[inline(always)]
pub fn note_given(pool: &StackPool) {
    #[cold]
    fn tell_thread(pool: &StackPool) {
        pool.host().trimming.0.store(background::generation(), SeqCst);
        if is_large(pool) {
            with_lock(&THREAD, |thread| {
                thread.has_news = true;
                if thread.running_in != background::generation()
                    && background::spawn("cokern-trim", run).is_ok()
                {
                    thread.running_in = background::generation();
                }
            });
        }
    }
    if pool.host().trimming.0.load(SeqCst) != background::generation() {
        tell_thread(pool);
    }
}

fn run() {
    loop {
        std::thread::sleep(PERIOD);
        let mut has_idle = false;
        for pool in StackPool::all().filter(|pool| is_large(pool)) {
            background::without_fork(|| Native::lock(pool, |_| pool.host().trimming.look_again()));
            for slot in pool.slots().filter(|slot| matches!(slot.usage.load(Relaxed), FREE | IDLE))
            {
                has_idle |= background::without_fork(|| Native::lock(pool, |_| age(slot)));
            }
        }
        let goes_on = with_lock(&THREAD, |thread| {
            if !(core::mem::take(&mut thread.has_news) || has_idle) {
                thread.running_in = 0;
            }
            thread.running_in != 0
        });
        if !goes_on {
            return;
        }
    }
}

/// Returns whether the slot is now idle. The pool's lock must be held.
fn age(slot: &Slot) -> bool {
    match slot.usage.load(Relaxed) {
        FREE => slot.usage.store(IDLE, Relaxed),
        IDLE => {
            let stack = slot.stack();
            slot.keep_mark();
            let end = stack.top.map_addr(|top| top.next_multiple_of(GUARD));
            // SAFETY: the slot is free, and the lock keeps it so.
            unsafe { memory::discard_pages(stack.limit..end) };
            slot.usage.store(TRIMMED, Relaxed);
        }
        _ => {}
    }
    slot.usage.load(Relaxed) == IDLE
}
