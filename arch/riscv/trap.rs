//! A trap entry for riscv-rt that keeps handlers off the tasks' stacks.
//!
//! `mscratch` holds the top of the handler stack, or zero while a handler runs.
//!
//! ```text
//!   +----------------------+  <- top, or the interrupted handler's sp
//!   | padding              |
//!   | the interrupted sp   |  word 16
//!   | ra, t0-t6, a0-a7     |  riscv-rt's `TrapFrame`
//!   +----------------------+  <- sp
//! ```

use super::{OWNER, guard, mcu};
use core::arch::{asm, naked_asm};
use core::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    fn _default_start_trap();
    fn _start_trap_rust(frame: *const usize);
}

/// Replaces riscv-rt's trap entry with one that calls the same handlers on their own stack.
///
/// # Safety
/// Only one hart may do so, and not from a handler.
#[inline]
pub unsafe fn use_handler_stack() {
    let (runtime, own) = (_default_start_trap as *const (), entry as *const ());
    assert!(
        [runtime.addr(), own.addr()].contains(&csr!("mtvec")),
        "mtvec is not riscv-rt's direct trap entry: start the port with `MachineTimer::start`"
    );
    // SAFETY: no handler is using the stack, and `mscratch` is ready before the entry is.
    unsafe {
        mcu::canary::write(mcu::handler_guard());
        asm!("csrw mscratch, {}", "csrw mtvec, {}", in(reg) mcu::handler_top(), in(reg) own);
    }
}

/// # Safety
/// It is not called: `mtvec` points here.
#[unsafe(naked)]
unsafe extern "C" fn entry() {
    naked_asm!(
        with_words!(
            ".balign 4",
            "csrrw sp, mscratch, sp",
            "bnez sp, 1f",
            "csrr sp, mscratch",
            "1: addi sp, sp, -20*{word}",
            "save ra, 0", "save t0, 1", "save t1, 2", "save t2, 3",
            "save t3, 4", "save t4, 5", "save t5, 6", "save t6, 7",
            "save a0, 8", "save a1, 9", "save a2, 10", "save a3, 11",
            "save a4, 12", "save a5, 13", "save a6, 14", "save a7, 15",
            "csrrw t0, mscratch, zero",
            "save t0, 16",
            "mv a0, sp",
            "call {dispatch}",
            // A nested trap's frame lies right below the interrupted sp.
            "load t0, 16",
            "addi t1, sp, 20*{word}",
            "beq t0, t1, 2f",
            "csrw mscratch, t1",
            "2:",
            "load ra, 0", "load t0, 1", "load t1, 2", "load t2, 3",
            "load t3, 4", "load t4, 5", "load t5, 6", "load t6, 7",
            "load a0, 8", "load a1, 9", "load a2, 10", "load a3, 11",
            "load a4, 12", "load a5, 13", "load a6, 14", "load a7, 15",
            "load sp, 16",
            "mret",
        ),
        dispatch = sym dispatch,
        word = const size_of::<usize>(),
    )
}

/// # Safety
/// Only `entry` calls it, with the frame that it saved.
unsafe extern "C" fn dispatch(frame: *const usize) {
    guard::report_overflow();
    // A handler that enables interrupts must still not block.
    let owner = OWNER.load(Relaxed);
    OWNER.store(0, Relaxed);
    // SAFETY: the frame has the layout that riscv-rt expects.
    unsafe { _start_trap_rust(frame) };
    OWNER.store(owner, Relaxed);
    // SAFETY: it is a guard, and PMP does not bind a handler.
    unsafe { mcu::canary::check(mcu::handler_guard(), usize::MAX) };
}
