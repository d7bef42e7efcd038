//! Stack memory from Linux.

use super::valgrind;
use crate::arch::{Context, GUARD};
use crate::error::{Error, Result};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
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

/// Gives back what `map` gave.
///
/// # Safety
/// It is no longer in use.
pub unsafe fn unmap(memory: *mut u8, length: usize) {
    // SAFETY: as the caller promises. A failure would only leak the mapping.
    let _ = unsafe { mm::munmap(memory.cast(), length) };
}

/// Gives whole pages back to the OS.
///
/// # Safety
/// Nothing needs their contents.
pub unsafe fn discard_pages(memory: Range<*mut u8>) {
    let length = memory.end.addr() - memory.start.addr();
    // SAFETY: as the caller promises. Locked memory refuses, and stays as it is.
    let _ = unsafe { mm::madvise(memory.start.cast(), length, Advice::LinuxDontNeed) };
}

/// Keeps transparent huge pages out of a pool, where one touched byte would take 2 MiB.
pub fn avoid_huge_pages(memory: Range<*mut u8>) {
    let length = memory.end.addr() - memory.start.addr();
    // SAFETY: this advice changes no contents. A kernel with no huge pages refuses it.
    let _ = unsafe { mm::madvise(memory.start.cast(), length, Advice::LinuxNoHugepage) };
}

/// A guarded stack that is in no pool.
pub struct SpareStack {
    memory: Range<*mut u8>,
    valgrind_number: usize,
}

impl SpareStack {
    pub fn new(size: usize) -> Option<Self> {
        let start = map(GUARD + size).ok()?;
        // SAFETY: the mapping is new.
        let _ = unsafe { install_guard(start) };
        let memory = start..start.wrapping_add(GUARD + size);
        let valgrind_number = valgrind::register_stack(start.addr() + GUARD..memory.end.addr());
        Some(Self { memory, valgrind_number })
    }

    /// `Context::prepare`, for this stack.
    ///
    /// # Safety
    /// The stack is not in use, and `entry` can be called with `argument`.
    pub unsafe fn prepare(
        &self,
        context: &Context,
        entry: unsafe extern "C" fn(*const ()) -> !,
        argument: *const (),
    ) {
        // SAFETY: as the caller promises.
        unsafe { context.prepare(self.memory.start.add(GUARD), self.memory.end, entry, argument) };
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        valgrind::deregister_stack(self.valgrind_number);
        // SAFETY: whoever ran on it has come back.
        unsafe { unmap(self.memory.start, self.memory.end.addr() - self.memory.start.addr()) };
    }
}

/// Makes the guard below a new stack fault when it is touched.
///
/// # Safety
/// The caller owns that memory, and keeps nothing there.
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
