//! Fetching a woken task's stack before it runs.
//!
//! Each stack is a page of its own. Among thousands of connections, the cache and the TLB have lost
//! it by the time that its descriptor is ready.

use crate::arch::prefetch;

/// With no more waiting tasks than this, their stacks stay in the cache anyway.
pub const CACHED_STACKS: usize = 256;

const LINE: usize = 64;
const PAGE: usize = 4096;
/// How many lines on each side of a waiting task's frame are likely to be in use.
const REACH: usize = 6;

/// Fetches the frames around `address`, unless that is zero. It is never followed.
#[inline]
pub fn prefetch_frames(address: usize) {
    if address != 0 {
        prefetch(address);
        // Its calls may reach into the page below, and two page walks that begin together overlap.
        prefetch((address & !(PAGE - 1)).wrapping_sub(1));
        for line in 1..REACH {
            prefetch(address.wrapping_sub(line * LINE));
            prefetch(address.wrapping_add(line * LINE));
        }
    }
}
