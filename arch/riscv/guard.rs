//! PMP entry 0 follows the running task's guard, and entry 1 allows everything else.
//!
//! Unlocked entries do not bind machine mode, so tasks run with `mstatus.MPRV` set and `MPP`
//! clear: their loads and stores are checked as user mode's. A trap sets `MPP`, which frees
//! the handler, and `mret` clears it again. A hart that cannot do this, or whose first PMP
//! entries are taken, falls back on the canary.

use super::{Frame, GUARD, mcu, stack_pointer};
use core::arch::asm;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const ACCESS_AS_PREVIOUS_MODE: usize = 1 << 17;
const PREVIOUS_MODE: usize = 0b11 << 11;
const POWER_OF_TWO: usize = 0b11 << 3;
const ENTRIES: usize = POWER_OF_TWO | (POWER_OF_TWO | 0b111) << 8;

static CURRENT: AtomicUsize = AtomicUsize::new(0);
static HARDWARE: AtomicBool = AtomicBool::new(false);
/// A hart with supervisor mode may cache PMP decisions along with address translations.
static CACHES: AtomicBool = AtomicBool::new(false);

/// The running stack's guard, once it is known to be intact and to have room for a frame.
#[inline]
pub fn checked() -> usize {
    let (guard, deepest) = (CURRENT.load(Relaxed), stack_pointer() - size_of::<Frame>());
    if !HARDWARE.load(Relaxed) {
        // SAFETY: it is the running stack's, and nothing protects it.
        unsafe { mcu::canary::check(guard, deepest) };
    } else if guard != 0 && deepest < guard + GUARD {
        super::overflowed(guard);
    }
    guard
}

/// # Safety
/// `guard` is zero or a stack's guard.
#[inline]
pub unsafe extern "C" fn install(guard: usize) {
    CURRENT.store(guard, Relaxed);
    if HARDWARE.load(Relaxed) {
        // The first task has no guard, and address zero may be memory.
        let base = if guard == 0 { mcu::handler_guard() } else { guard };
        // SAFETY: only a guard loses access.
        unsafe {
            asm!("csrw pmpaddr0, {}", in(reg) (base | (GUARD / 2 - 1)) >> 2, options(nostack))
        };
        flush();
    }
}

#[inline]
fn flush() {
    if CACHES.load(Relaxed) {
        // SAFETY: the instruction exists wherever supervisor mode does.
        unsafe { asm!("sfence.vma", options(nostack)) };
    }
}

/// Claims entries 0 and 1 if they exist, are free and are fine-grained enough.
fn claim_entries() -> bool {
    let (mut finest, mut second) = (0usize, 0usize);
    // SAFETY: entries that are off have no effect. A hart without PMP traps to the label, and
    // the caller may itself be in a trap, so the registers that return from one are put back.
    unsafe {
        asm!(
            "csrr {pc}, mepc",
            "csrr {status}, mstatus",
            "la {vector}, 2f",
            "csrrw {vector}, mtvec, {vector}",
            "csrr {scratch}, pmpcfg0",
            "bnez {scratch}, 2f",
            "li {scratch}, -1",
            "csrw pmpaddr0, {scratch}",
            "csrw pmpaddr1, {scratch}",
            "csrr {finest}, pmpaddr0",
            "csrr {second}, pmpaddr1",
            ".balign 4",
            "2: csrw mtvec, {vector}",
            "csrw mepc, {pc}",
            "csrw mstatus, {status}",
            vector = out(reg) _, scratch = out(reg) _, pc = out(reg) _, status = out(reg) _,
            finest = inout(reg) finest, second = inout(reg) second,
            options(nostack),
        );
    }
    // Address bits below the granule read as zero.
    second != 0 && finest.trailing_zeros() + 2 <= GUARD.ilog2()
}

/// Call with interrupts masked.
pub fn enable() {
    const SUPERVISOR_MODE: usize = 1 << 18;

    if !claim_entries() {
        return;
    }
    HARDWARE.store(true, Relaxed);
    CACHES.store(csr!("misa") & SUPERVISOR_MODE != 0, Relaxed);
    // SAFETY: only a guard loses access.
    unsafe {
        install(0);
        asm!("csrw pmpcfg0, {}", in(reg) ENTRIES, options(nostack));
    }
    if csr!("pmpcfg0") == ENTRIES {
        flush();
        // SAFETY: entry 1 allows all but the guard.
        unsafe {
            asm!(
                "csrc mstatus, {}", "csrs mstatus, {}",
                in(reg) PREVIOUS_MODE, in(reg) ACCESS_AS_PREVIOUS_MODE,
                options(nostack),
            );
        }
    }
    // The bit sticks at zero on a hart without user mode.
    if csr!("mstatus") & ACCESS_AS_PREVIOUS_MODE == 0 {
        disable();
    }
}

/// Call with interrupts masked.
pub fn disable() {
    if HARDWARE.load(Relaxed) {
        // SAFETY: machine mode gets its full access back before the entries go. If the caller is
        // in a trap, that returns to machine mode again.
        unsafe {
            asm!(
                "csrc mstatus, {}", "csrs mstatus, {}", "csrc pmpcfg0, {}",
                in(reg) ACCESS_AS_PREVIOUS_MODE, in(reg) PREVIOUS_MODE, in(reg) ENTRIES,
                options(nostack),
            );
        }
        flush();
        HARDWARE.store(false, Relaxed);
    }
}

/// Panics if the trap being handled is a stack overflow.
#[inline]
pub fn report_overflow() {
    const LOAD_FAULT: usize = 5;
    const STORE_FAULT: usize = 7;

    let guard = CURRENT.load(Relaxed);
    if matches!(csr!("mcause"), LOAD_FAULT | STORE_FAULT)
        && guard != 0
        && csr!("mtval").wrapping_sub(guard) < GUARD
    {
        super::overflowed(guard);
    }
}
