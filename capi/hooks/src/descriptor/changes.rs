//! How every thread's cache hears that a descriptor was closed or reconfigured.
//!
//! These are plain counters, so any thread and any signal handler may move them.

use super::facts;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

/// Linux's default for the most descriptors that a process may ask for.
pub const NUMBERS: usize = 1 << 20;

/// For each number, a counter that is odd while some thread has the descriptor in its table.
/// Only the pages in use take memory.
static LIFETIMES: [AtomicU32; NUMBERS] = [const { AtomicU32::new(0) }; NUMBERS];
static HIGHEST_KNOWN: AtomicU32 = AtomicU32::new(0);

/// The process that the counters describe, or zero while no descriptor has been known.
static PROCESS: AtomicI32 = AtomicI32::new(0);

/// Duplicates share their settings, so these go by inode. A collision only costs a second look.
static REVISIONS: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

/// The time from the opening of a descriptor to its closing.
pub struct Lifetime(u32);

impl Lifetime {
    #[inline]
    fn counter(number: c_int) -> &'static AtomicU32 {
        &LIFETIMES[number as usize % NUMBERS]
    }

    pub fn of(number: c_int) -> Self {
        if PROCESS.load(SeqCst) == 0 {
            note_fork();
        }
        HIGHEST_KNOWN.fetch_max(number as u32, SeqCst);
        Self(Self::counter(number).fetch_or(1, SeqCst) | 1)
    }

    #[inline]
    pub fn is_known(number: c_int) -> bool {
        number >= 0 && Self::counter(number).load(SeqCst) & 1 != 0
    }

    #[inline]
    pub fn has_ended(&self, number: c_int) -> bool {
        Self::counter(number).load(SeqCst) != self.0
    }

    /// Returns whether any thread knew of the descriptor.
    pub fn end(number: c_int) -> bool {
        let step = |count: u32| (count & 1 != 0).then_some(count.wrapping_add(1));
        // The child of a `vfork` shares these counters, but closes descriptors of its own.
        Self::is_known(number)
            && PROCESS.load(SeqCst) == std::process::id() as i32
            && Self::counter(number).fetch_update(SeqCst, SeqCst, step).is_ok()
    }
}

pub fn highest_known() -> u32 {
    HIGHEST_KNOWN.load(SeqCst)
}

/// Makes the counters this process's own.
pub fn note_fork() {
    PROCESS.store(std::process::id() as i32, SeqCst);
}

/// A version of a file's settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Revision(u32);

impl Revision {
    #[inline]
    fn counter(inode: u64) -> &'static AtomicU32 {
        &REVISIONS[inode as usize % REVISIONS.len()]
    }

    #[inline]
    pub fn of(inode: u64) -> Self {
        Self(Self::counter(inode).load(SeqCst))
    }
}

/// Has the settings of `number`, and of its duplicates, read again before they are next used.
pub fn note_new_settings(number: c_int) {
    if PROCESS.load(SeqCst) != 0
        && let Some(status) = facts::status(number)
    {
        Revision::counter(status.st_ino).fetch_add(1, SeqCst);
    }
}
