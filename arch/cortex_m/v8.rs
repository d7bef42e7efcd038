//! ARMv8-M Mainline: PSPLIM follows the running task, and MSPLIM bounds the handler stack.
//! The processor checks the stack pointer itself, so no frame can step over the limit.

use super::{Context, GUARD, away, mcu, special};
use core::arch::asm;

/// The limit registers need no room, only alignment.
#[repr(align(8))]
pub struct GuardAlignment;

/// SHCSR.USGFAULTENA.
pub const FAULT_ENABLE: usize = 1 << 18;

/// A value for PSPLIM.
pub type Guard = usize;

super::define_start!();

/// # Safety
/// It needs nothing on this CPU.
#[inline(always)]
pub unsafe fn new_guard(guard: usize) -> Guard {
    guard + GUARD
}

/// # Safety
/// `to` is parked or prepared, and `enter` is in force.
#[inline(always)]
pub unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: `swap` preserves what a C function would, but for the FPU.
    unsafe { away!("bl {swap}", swap = sym swap, in("r0") from, in("r1") to,) };
}

/// Moves to another stack and its limit, and changes r12 and lr. The other stack may lie below this
/// one's limit, so for a moment there is none, and an interrupt could push its frame past the end.
macro_rules! move_to {
    ($pointer:literal, $limit:literal) => {
        concat!(
            "mrs r12, PRIMASK; cpsid i; mov lr, #0; msr PSPLIM, lr\n",
            concat!("mov sp, ", $pointer, "; msr PSPLIM, ", $limit, "; msr PRIMASK, r12"),
        )
    };
}

/// # Safety
/// Only `switch` calls it, with the contexts in r0 and r1.
#[unsafe(naked)]
unsafe extern "C" fn swap() {
    core::arch::naked_asm!(
        "mrs r3, PSPLIM",
        "push {{r3-r11, lr}}",
        "str sp, [r0]",
        "ldr r1, [r1]",
        "ldr r3, [r1]",
        move_to!("r1", "r3"),
        "pop {{r3-r11, pc}}",
    )
}

/// # Safety
/// The stack below `top` is unused and has that guard, and `function` can be called with `argument`.
#[inline(always)]
pub unsafe fn call_on(
    top: usize,
    limit: Guard,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    // SAFETY: each limit goes with its stack, and the callee preserves r4 and r5.
    unsafe {
        away!(
            "mov r4, sp", "mrs r5, PSPLIM", move_to!("r2", "r3"), "blx r1", move_to!("r4", "r5"),
            in("r0") argument, in("r1") function, in("r2") top, in("r3") limit,
            out("r4") _, out("r5") _,
        );
    }
}

/// # Safety
/// Each limit is below its stack pointer.
#[inline(always)]
unsafe fn set_limits(process: usize, main: usize) {
    // SAFETY: the caller vouches for the values.
    unsafe {
        asm!("msr PSPLIM, {}", "msr MSPLIM, {}", in(reg) process, in(reg) main, options(nostack));
    }
}

/// # Safety
/// Interrupts are masked, no task has started, and `move_stacks` moves thread mode to PSP.
#[inline(always)]
pub unsafe fn enable(move_stacks: impl FnOnce()) {
    const CONFIGURATION: *mut usize = 0xE000_ED14 as *mut usize;
    const HARD_FAULT_IGNORES_LIMITS: usize = 1 << 10;

    // With no guard, the first task keeps whatever limit the runtime gave the main stack.
    let first_task = match mcu::main_guard() {
        0 => special!("MSPLIM"),
        guard => guard + GUARD,
    };
    // SAFETY: each limit goes with its stack.
    unsafe {
        // Or an overflow of the handler stack would lock the processor up, unreported.
        CONFIGURATION.write_volatile(CONFIGURATION.read_volatile() | HARD_FAULT_IGNORES_LIMITS);
        set_limits(first_task, 0);
        move_stacks();
        set_limits(first_task, mcu::handler_guard() + GUARD);
    }
}

/// # Safety
/// Interrupts are masked, no task is left, and `move_stacks` moves thread mode back to MSP.
#[inline(always)]
pub unsafe fn disable(move_stacks: impl FnOnce()) {
    let first_task = special!("PSPLIM");
    // SAFETY: each limit goes with its stack.
    unsafe {
        set_limits(first_task, 0);
        move_stacks();
        set_limits(0, first_task);
    }
}

/// MSPLIM leaves nothing to check.
#[inline(always)]
pub fn check_handler_stack() {}

/// Panics if the fault being handled is a stack overflow.
pub fn report_overflow() {
    const STATUS: *const usize = 0xE000_ED28 as *const usize;
    const STACK_OVERFLOW: usize = 1 << 20;

    // SAFETY: CFSR has no side effects when read.
    if mcu::entered() && unsafe { STATUS.read_volatile() } & STACK_OVERFLOW != 0 {
        // Nothing records which limit was hit. An overflowing handler is preempted by the
        // fault, so ICSR.RETTOBASE says that another exception is active.
        const INTERRUPT_STATE: *const usize = 0xE000_ED04 as *const usize;
        const NO_OTHER_HANDLER: usize = 1 << 11;
        // SAFETY: as for CFSR.
        let limit = match unsafe { INTERRUPT_STATE.read_volatile() } & NO_OTHER_HANDLER {
            0 => special!("MSPLIM"),
            _ => special!("PSPLIM"),
        };
        super::overflowed(limit - GUARD);
    }
}
