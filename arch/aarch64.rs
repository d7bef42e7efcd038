//! AArch64 on Linux.

use core::arch::{asm, naked_asm};
use core::cell::Cell;

/// The largest page that a kernel may use, since pools are laid out at compile time.
pub const GUARD: usize = 64 * 1024;
pub const PAGED: bool = true;
pub const STACK_ALIGN: usize = 16;
pub const MIN_STACK: usize = 1024;

/// Where a stack stopped, with the two registers that the compiler keeps for itself.
#[repr(C)]
pub struct Context {
    sp: Cell<usize>,
    pc: Cell<usize>,
    x19: Cell<usize>,
    x29: Cell<usize>,
}

impl Context {
    pub const fn new() -> Self {
        Self { sp: Cell::new(0), pc: Cell::new(0), x19: Cell::new(0), x29: Cell::new(0) }
    }

    /// Makes the next switch to this context call `entry(argument)` on the stack below `top`.
    ///
    /// # Safety
    /// The stack is unused, `top` is aligned, and `entry` can be called with `argument`.
    #[inline]
    pub unsafe fn prepare(
        &self,
        _limit: *mut u8,
        top: *mut u8,
        entry: unsafe extern "C" fn(*const ()) -> !,
        argument: *const (),
    ) {
        refuse_shadow_stacks();
        self.sp.set(top.expose_provenance());
        self.pc.set(start as *const () as usize);
        self.x19.set(entry as usize);
        self.x29.set(argument.expose_provenance());
    }
}

/// The first frame, with the entry function in x19 and its argument in x29.
///
/// # Safety
/// It is not called: the first switch to a prepared context arrives here.
#[unsafe(naked)]
unsafe extern "C" fn start() {
    naked_asm!(
        ".cfi_startproc",
        // Backtraces end here, whether they follow unwind tables or frame pointers.
        ".cfi_undefined x30",
        "hint #36", // bti j
        "mov x0, x29",
        "mov x29, xzr",
        "blr x19",
        "udf #0",
        ".cfi_endproc",
    )
}

/// Saves the running stack in `from`, and goes on where `to` stopped.
///
/// # Safety
/// `to` is parked or prepared.
#[inline(always)]
pub unsafe fn switch(from: &Context, to: &Context) {
    // It jumps, since a `ret` into another task's code would be mispredicted. No stack is touched.
    // SAFETY: the caller vouches for `to`. Whoever switches back restores sp, x19 and x29, and
    // every other register is declared lost, so the compiler saves only those that are live.
    unsafe {
        asm!(
            "mov x2, sp",
            "adr x3, 2f",
            "stp x2, x3, [x0]",
            "stp x19, x29, [x0, #16]",
            "ldp x2, x3, [x1]",
            "ldp x19, x29, [x1, #16]",
            "mov sp, x2",
            "br x3",
            "2: hint #36", // bti j
            in("x0") from, in("x1") to,
            lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _,
            lateout("x24") _, lateout("x25") _, lateout("x26") _, lateout("x27") _,
            lateout("x28") _,
            clobber_abi("C"),
        );
    }
}

pub use {switch as resume, switch as suspend};

/// Calls `function(argument)` on the stack where `parked` stopped.
///
/// ```text
///   caller's stack              parked stack
///   | x30 |                     | its frames | <- sp, as the function sees it
///   | x29 | <- x29
/// ```
///
/// # Safety
/// `parked` is parked, and stays so until `function` returns or switches away for good.
#[unsafe(naked)]
pub unsafe extern "C" fn call_below(
    parked: &Context,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_signal_frame", // tells debuggers that the caller may be at a lower address
        "hint #34",          // bti c
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "ldr x3, [x0]",
        "mov sp, x3",
        "mov x0, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// A process has no interrupts to mask.
#[inline(always)]
pub fn blocking_forbidden() -> usize {
    const { assert!(cfg!(not(target_os = "none")), "on AArch64, cokern needs Linux") };
    0
}

/// # Safety
/// It needs nothing on this CPU.
#[inline(always)]
pub unsafe fn enter() {
    refuse_shadow_stacks();
}

/// # Safety
/// It needs nothing on this CPU.
#[inline(always)]
pub unsafe fn leave() {}

#[inline(always)]
fn refuse_shadow_stacks() {
    let mut off = 1usize;
    // SAFETY: `chkfeat` clears the bit if the guarded control stack is on; on older processors
    // the encoding is a no-op.
    unsafe { asm!("hint #40", inout("x16") off, options(nomem, nostack, preserves_flags)) };
    assert!(
        off == 1,
        "cokern cannot switch stacks while hardware shadow stacks are on: turn them off"
    );
}

/// The stack pointer of the code that a signal has interrupted.
#[cfg(feature = "std")]
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}
