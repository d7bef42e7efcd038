//! Stack memory from Linux.

use crate::arch::GUARD;
use crate::error::{Error, Result};
use core::ptr;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// Linux 6.13 and later: a guard that does not split the mapping, so there is no limit to them.
const MADV_GUARD_INSTALL: libc::c_int = 102;

/// Maps `length` bytes, which take no memory until they are touched.
pub fn map(length: usize) -> Result<*mut u8> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK;
    // SAFETY: a new mapping overlaps nothing.
    let memory = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, access, flags) };
    memory.map(<*mut _>::cast).map_err(|_| Error::NoMemory)
}

/// Gives back what `map` gave, which must no longer be in use.
pub unsafe fn unmap(memory: *mut u8, length: usize) {
    // SAFETY: as the caller promises. A failure would only leak the mapping.
    let _ = unsafe { mm::munmap(memory.cast(), length) };
}

/// Makes the guard below a new stack fault when it is touched. Nothing else may be kept there.
pub unsafe fn install_guard(guard: *mut u8) -> Result<()> {
    super::panics::give_the_hook_room();
    // SAFETY: as the caller promises.
    unsafe {
        if libc::madvise(guard.cast(), GUARD, MADV_GUARD_INSTALL) == 0 {
            return Ok(());
        }
        mm::mprotect(guard.cast(), GUARD, MprotectFlags::empty()).map_err(|_| Error::NoGuard)
    }
}
