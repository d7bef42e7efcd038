//! ARMv6-M and ARMv8-M Baseline: a canary and a bounds check at each switch.

use super::{Context, Frame, away, call_at, mcu, stack_pointer};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Wide enough that an exception frame on a full stack harms only the canary.
#[repr(align(32))]
pub struct GuardAlignment;

/// No fault reports an overflow.
pub const FAULT_ENABLE: usize = 0;

pub type Guard = usize;

static CURRENT: AtomicUsize = AtomicUsize::new(0);

super::define_start!("str r3, [r2]");

/// # Safety
/// The memory of that guard is unused, and the caller owns it.
#[inline(always)]
pub unsafe fn new_guard(guard: usize) -> Guard {
    // SAFETY: the caller owns the guard.
    unsafe { mcu::canary::write(guard) };
    guard
}

/// The running stack's guard, once it is known to be intact and to have room for a frame.
#[inline(always)]
fn checked_guard() -> Guard {
    let guard = CURRENT.load(Relaxed);
    // SAFETY: it is the running stack's.
    unsafe { mcu::canary::check(guard, stack_pointer() - size_of::<Frame>()) };
    guard
}

/// # Safety
/// `to` is parked or prepared, and `enter` is in force.
#[inline]
pub unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: `swap` preserves what a C function would, but for the FPU.
    unsafe {
        away!(
            "bl {swap}", "str r3, [r2]",
            swap = sym swap,
            in("r0") from, in("r1") to, in("r2") CURRENT.as_ptr(), in("r3") checked_guard(),
        );
    }
}

/// Saves and restores the guard in r3, and leaves r2 alone.
///
/// # Safety
/// Only `switch` calls it, with the contexts in r0 and r1.
#[unsafe(naked)]
unsafe extern "C" fn swap() {
    core::arch::naked_asm!(
        "push {{r4-r7, lr}}",
        // Thumb-1 cannot push the high registers.
        "mov r4, r8",
        "mov r5, r9",
        "mov r6, r10",
        "mov r7, r11",
        "push {{r3-r7}}",
        "mov r3, sp",
        "str r3, [r0]",
        "ldr r3, [r1]",
        "mov sp, r3",
        "pop {{r3-r7}}",
        "mov r8, r4",
        "mov r9, r5",
        "mov r10, r6",
        "mov r11, r7",
        "pop {{r4-r7, pc}}",
    )
}

/// # Safety
/// The stack below `top` is unused and has that guard, and `function` can be called with `argument`.
#[inline(always)]
pub unsafe fn call_on(
    top: usize,
    guard: Guard,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    let own = checked_guard();
    CURRENT.store(guard, Relaxed);
    // SAFETY: passed on.
    unsafe { call_at(top, function, argument) };
    CURRENT.store(own, Relaxed);
}

/// # Safety
/// Interrupts are masked, no task has started, and `move_stacks` moves thread mode to PSP.
#[inline(always)]
pub unsafe fn enable(move_stacks: impl FnOnce()) {
    // SAFETY: it is a guard.
    unsafe { mcu::canary::write(mcu::handler_guard()) };
    CURRENT.store(mcu::main_guard(), Relaxed);
    move_stacks();
}

/// # Safety
/// Interrupts are masked, no task is left, and `move_stacks` moves thread mode back to MSP.
#[inline(always)]
pub unsafe fn disable(move_stacks: impl FnOnce()) {
    check_handler_stack();
    move_stacks();
}

/// Reports an overflow of the handler stack that no hardware would.
#[inline(always)]
pub fn check_handler_stack() {
    if mcu::entered() {
        // SAFETY: it is a guard.
        unsafe { mcu::canary::check(mcu::handler_guard(), usize::MAX) };
    }
}

/// Panics if the running task has overflowed, which may be why a fault handler runs.
pub fn report_overflow() {
    check_handler_stack();
    // SAFETY: it is the running task's guard.
    unsafe { mcu::canary::check(CURRENT.load(Relaxed), usize::MAX) };
}
