//! Stack memory from Linux.

use crate::arch::GUARD;
use crate::error::{Error, Result};
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use std::sync::LazyLock;

/// Linux 6.13 and later: a guard that does not split the mapping, so there is no limit to them.
const MADV_GUARD_INSTALL: libc::c_int = 102;

/// The first guards split their mapping all the same: gdb's `gcore` leaves out a mapping with the
/// other kind in it.
const PROTECTED_GUARDS: usize = 1024;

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
    static INSTALLED: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: as the caller promises.
    let protect = || unsafe { mm::mprotect(guard.cast(), GUARD, MprotectFlags::empty()) }.is_ok();
    // SAFETY: as the caller promises.
    let mark =
        || can_mark() && unsafe { libc::madvise(guard.cast(), GUARD, MADV_GUARD_INSTALL) } == 0;
    let is_guarded = match INSTALLED.fetch_add(1, Relaxed) {
        ..PROTECTED_GUARDS => protect() || mark(),
        _ => mark() || protect(),
    };
    is_guarded.then_some(()).ok_or(Error::NoGuard)
}

/// An emulator may accept any advice and do nothing. It shows by accepting nonsense.
fn can_mark() -> bool {
    // SAFETY: the range is empty.
    static CAN: LazyLock<bool> =
        LazyLock::new(|| unsafe { libc::madvise(ptr::null_mut(), 0, -1) } != 0);
    *CAN
}
