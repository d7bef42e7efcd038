//! Fetching what a woken task will need before it runs.
//!
//! Each stack is a page of its own, which the cache and the TLB have often lost by the time that
//! its descriptor is ready. The addresses here are only hints, and are never followed.

use crate::arch::prefetch;

const LINE: isize = 64;
/// How many lines on each side of a wait's record are likely to hold live frames.
const REACH: isize = 6;

/// Where a waiting task's state is.
#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    pub record: usize,
    pub entry: usize,
}

impl Whereabouts {
    /// What waking it touches.
    #[inline(always)]
    pub fn fetch_record(self) {
        prefetch(self.record);
    }

    /// What running it touches.
    #[inline(always)]
    pub fn fetch_all(self) {
        prefetch(self.entry);
        (-REACH..REACH).for_each(|line| prefetch(self.record.wrapping_add_signed(line * LINE)));
    }
}
