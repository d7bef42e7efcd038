//! Stacks on bare metal. The port's fault handler reports their overflows.

use super::Native;
use crate::arch::{GUARD, PAGED};
use crate::error::{Error, Result};
use crate::pool::{Slot, Stack, StackHost, StackPool};
use core::cell::Cell;
use critical_section::Mutex;

type Unmap = fn(*mut u8, usize) -> Result<()>;

static UNMAP: Mutex<Cell<Option<Unmap>>> = Mutex::new(Cell::new(None));

pub fn guard_stacks_with(unmap: Unmap) {
    critical_section::with(|section| UNMAP.borrow(section).set(Some(unmap)));
}

// SAFETY: the lock is a critical section. Without an MMU, `arch` guards the running stack.
unsafe impl StackHost for Native {
    type PoolState = ();
    const POOL_STATE: () = ();
    const CACHES: bool = false;

    #[inline(always)]
    fn lock<T>(_pool: &StackPool, action: impl FnOnce(&mut Option<&'static Slot>) -> T) -> T {
        critical_section::with(|_| action(&mut None))
    }

    #[inline]
    unsafe fn add_stack(_pool: &StackPool, _index: usize, stack: Stack) -> Result<()> {
        if !PAGED {
            return Ok(());
        }
        let unmap = critical_section::with(|section| UNMAP.borrow(section).get());
        unmap.ok_or(Error::NoGuard)?(stack.guard(), GUARD)
    }
}
