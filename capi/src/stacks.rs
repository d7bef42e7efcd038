//! Stacks of any size, as many as are asked for.

use cokern::{Builder, Error, StackPool};
use std::sync::{Mutex, PoisonError};

/// The address space of the first pool of a size. Each later one has twice as much, up to a limit.
const FIRST_POOL: usize = 16 << 20;
const LARGEST_POOL: usize = 1 << 30;

/// Each pool with the size that it was made for, oldest first. Threads share them.
static POOLS: Mutex<Vec<(usize, &'static StackPool)>> = Mutex::new(Vec::new());

/// Takes a stack of at least `size` bytes, and maps more if there is none.
pub fn reserve(size: usize) -> cokern::Result<Builder> {
    // Pools last for ever, so a few sizes must serve for all.
    let size = size.checked_next_power_of_two().ok_or(Error::NoMemory)?;
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut bytes = FIRST_POOL;
    for (_, pool) in pools.iter().filter(|(other, _)| *other == size) {
        match pool.try_reserve() {
            Err(Error::NoStack) => bytes = LARGEST_POOL.min(bytes * 2),
            outcome => return outcome,
        }
    }
    // Reports of an overflow tell the reader to raise the size of the pool that they name.
    let pool = StackPool::map("co_attr_setstacksize", (bytes / size).max(1), size)?;
    pools.push((size, pool));
    pool.try_reserve()
}
