//! RISC-V in machine mode, 32 and 64 bits.
//!
//! The compiler saves the registers that are live across a switch, all but the two that it
//! keeps for itself. A parked stack looks like this:
//!
//! ```text
//!   | the caller's frame |  with s2-s11 and fs0-fs11
//!   | where to continue  |
//!   | s1                 |
//!   | s0                 |
//!   | guard              |  as `pmpaddr0` holds it
//!   +--------------------+  <- Context
//! ```

/// Joins lines of assembly in which `save` and `load` move a register to or from the word
/// at an index from a base, which is `sp` unless given.
macro_rules! with_words {
    ($($line:literal),* $(,)?) => {
        concat!(
            r".macro save register, index, base=sp
              .if {word} == 4; sw \register, 4*\index(\base); .else; sd \register, 8*\index(\base); .endif
              .endm
              .macro load register, index, base=sp
              .if {word} == 4; lw \register, 4*\index(\base); .else; ld \register, 8*\index(\base); .endif
              .endm
            ",
            $($line, "\n",)*
            ".purgem save\n.purgem load",
        )
    };
}

/// Reads a control and status register.
macro_rules! csr {
    ($name:literal) => {{
        let value: usize;
        // SAFETY: only reads a register.
        unsafe { core::arch::asm!(concat!("csrr {}, ", $name), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

/// Inline assembly that leaves for another stack, which may use any register.
macro_rules! away {
    ($($arguments:tt)*) => {
        core::arch::asm!(
            $($arguments)*
            out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _,
            out("s7") _, out("s8") _, out("s9") _, out("s10") _, out("s11") _,
            out("fs0") _, out("fs1") _, out("fs2") _, out("fs3") _, out("fs4") _, out("fs5") _,
            out("fs6") _, out("fs7") _, out("fs8") _, out("fs9") _, out("fs10") _, out("fs11") _,
            clobber_abi("C"),
        )
    };
}

mod guard;
#[path = "../mcu.rs"]
mod mcu;
mod trap;

use core::arch::{asm, naked_asm};
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

pub use guard::report_overflow;
pub use mcu::guard_main_stack;
pub use trap::use_handler_stack;

/// Wider than the registers that a function saves on entry.
#[cfg_attr(target_pointer_width = "32", repr(align(64)))]
#[cfg_attr(target_pointer_width = "64", repr(align(256)))]
pub struct GuardAlignment;

pub const GUARD: usize = align_of::<GuardAlignment>();
pub const PAGED: bool = false;
pub const STACK_ALIGN: usize = 16;
pub const MIN_STACK: usize = 32 * size_of::<usize>();

/// The bit of `mstatus` that enables interrupts.
const INTERRUPTS: usize = 1 << 3;

/// One more than the number of the hart that has entered. Zero if none has, or in its handlers.
static OWNER: AtomicUsize = AtomicUsize::new(0);

/// The routine that switches stacks and moves this hart's kind of guard. `enter` chooses it.
static SWAP: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

#[repr(C)]
struct Frame {
    guard: usize,
    s0: *const (),
    s1: *const (),
    next: unsafe extern "C" fn(),
}

/// Where a parked stack resumes.
#[repr(transparent)]
pub struct Context(Cell<*mut Frame>);

impl Context {
    pub const fn new() -> Self {
        Self(Cell::new(core::ptr::null_mut()))
    }

    /// Makes the first switch here call `entry(argument)` on the stack `limit..top`.
    ///
    /// # Safety
    /// The stack and the guard below it are unused, and `top` is aligned.
    #[inline]
    pub unsafe fn prepare(
        &self,
        limit: *mut u8,
        top: *mut u8,
        entry: unsafe extern "C" fn(*const ()) -> !,
        argument: *const (),
    ) {
        let guard = limit.expose_provenance() - GUARD;
        // SAFETY: the stack and its guard are ours to write.
        unsafe {
            mcu::canary::write(guard);
            let frame = top.cast::<Frame>().sub(1);
            let guard = guard::entry_for(guard);
            frame.write(Frame { guard, s0: argument, s1: entry as *const (), next: start });
            self.0.set(frame);
        }
    }
}

/// Where a new stack begins: the argument is in s0 and the entry in s1.
///
/// # Safety
/// It is not called: the first switch to a prepared context arrives here.
#[unsafe(naked)]
unsafe extern "C" fn start() {
    naked_asm!(
        ".cfi_startproc",
        // Backtraces end here, whether they follow unwind tables or frame pointers.
        ".cfi_undefined ra",
        "mv a0, s0",
        "li s0, 0",
        "jalr s1",
        "unimp",
        ".cfi_endproc",
    )
}

/// Parks in the context at a0, and returns from the one at a1, under any kind of guard.
///
/// # Safety
/// Only `switch` calls it, with the contexts in a0 and a1.
#[unsafe(naked)]
unsafe extern "C" fn swap() {
    naked_asm!(
        with_words!(
            "addi sp, sp, -{frame}",
            "save s0, 1", "save s1, 2", "save ra, 3",
            "mv s0, a0", "mv s1, a1",
            "call {checked}",
            "save a0, 0",
            "save sp, 0, s0",
            "load sp, 0, s1",
            "load a0, 0",
            "call {install}",
            "load s0, 1", "load s1, 2", "load ra, 3",
            "addi sp, sp, {frame}",
            "ret",
        ),
        checked = sym guard::checked,
        install = sym guard::install,
        frame = const size_of::<Frame>(),
        word = const size_of::<usize>(),
    )
}

/// [`swap`], for a guard in the hardware.
///
/// # Safety
/// As for `swap`, and the PMP guard is in use.
#[unsafe(naked)]
unsafe extern "C" fn swap_in_hardware<const FENCE: u8>() {
    naked_asm!(
        with_words!(
            // From above the middle of the guard, a frame that does not fit faults.
            "csrr a2, pmpaddr0",
            "srli a3, sp, 2",
            "bleu a3, a2, 2f",
            "addi sp, sp, -{frame}",
            "save a2, 0", "save s0, 1", "save s1, 2", "save ra, 3",
            "save sp, 0, a0",
            "load sp, 0, a1",
            "load a2, 0", "load s0, 1", "load s1, 2", "load ra, 3",
            "csrw pmpaddr0, a2",
            ".if {fence}; sfence.vma; .endif",
            "addi sp, sp, {frame}",
            "ret",
            "2: tail {swap}",
        ),
        swap = sym swap,
        fence = const FENCE,
        frame = const size_of::<Frame>(),
        word = const size_of::<usize>(),
    )
}

/// Parks the running stack in `from` and continues `to`, which may be the same.
///
/// # Safety
/// `to` is parked or prepared, and [`enter`] is in force.
#[inline(always)]
pub unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: each routine preserves the registers that are not declared lost.
    unsafe { away!("jalr a2", in("a0") from, in("a1") to, in("a2") SWAP.load(Relaxed),) };
}

pub use switch as suspend;

/// A [`switch`] that never comes back, so its caller needs no room to save registers.
///
/// # Safety
/// As for `switch`, and nothing on this stack is needed again.
#[inline(always)]
pub unsafe fn jump(to: &Context) -> ! {
    let mut lost = MaybeUninit::<Context>::uninit();
    let (lost, routine) = (lost.as_mut_ptr(), SWAP.load(Relaxed));
    // SAFETY: the routine only writes the context that it parks in.
    unsafe { asm!("jalr a2", in("a0") lost, in("a1") to, in("a2") routine, options(noreturn)) }
}

/// A [`switch`] into a coroutine, which gets its guard even if no scheduler runs.
///
/// # Safety
/// `to` is parked or prepared.
#[inline]
pub unsafe fn resume(from: &Context, to: &Context) {
    let outermost = stranger() != 0;
    // SAFETY: the coroutine comes back here, so the two calls pair up.
    unsafe {
        if outermost {
            enter();
        }
        switch(from, to);
        if outermost {
            leave();
        }
    }
}

/// Calls `function(argument)` on the unused part of a parked stack, under that stack's guard.
///
/// # Safety
/// `parked` is parked, and stays so until `function` returns or switches away for good.
#[inline]
pub unsafe fn call_below(
    parked: &Context,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    let (frame, own) = (parked.0.get(), guard::checked());
    // SAFETY: nothing below a parked frame is in use, and the callee preserves s2.
    unsafe {
        guard::install((*frame).guard);
        asm!(
            "mv s2, sp", "mv sp, a2", "jalr a1", "mv sp, s2",
            in("a0") argument, in("a1") function, in("a2") frame, out("s2") _, clobber_abi("C"),
        );
        guard::install(own);
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mv {}, sp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// The number of the hart that runs the caller.
#[inline(always)]
pub fn hart() -> usize {
    csr!("mhartid")
}

/// Zero only outside handlers, on the hart that has entered.
#[inline(always)]
fn stranger() -> usize {
    OWNER.load(Relaxed) ^ (hart() + 1)
}

/// Zero only with interrupts enabled, outside handlers, on the hart that has entered.
#[inline(always)]
pub fn blocking_forbidden() -> usize {
    (!csr!("mstatus") & INTERRUPTS) | stranger()
}

/// Runs `body` with this hart's interrupts masked.
#[inline(always)]
pub fn masked<T>(body: impl FnOnce() -> T) -> T {
    let before: usize;
    // SAFETY: masking is harmless. Without `nomem`, this is also a compiler barrier.
    unsafe { asm!("csrrci {}, mstatus, {}", out(reg) before, const INTERRUPTS, options(nostack)) };
    let result = body();
    // SAFETY: puts back what the caller had.
    unsafe { asm!("csrs mstatus, {}", in(reg) before & INTERRUPTS, options(nostack)) };
    result
}

/// Enables the machine timer's interrupt, and interrupts as a whole.
///
/// # Safety
/// Not in a critical section.
#[inline]
pub unsafe fn enable_timer_interrupt() {
    // SAFETY: passed on.
    unsafe { asm!("csrs mie, {}", "csrsi mstatus, {}", in(reg) 1 << 7, const INTERRUPTS) };
}

/// Sleeps until an interrupt is pending, even a masked one.
#[inline(always)]
pub fn wait_for_interrupt() {
    // SAFETY: has no effect but to wait.
    unsafe { asm!("wfi", options(nostack)) };
}

/// Claims the kernel for this hart, and turns guards on.
///
/// # Safety
/// Must be paired with [`leave`] on the same stack.
#[inline]
pub unsafe fn enter() {
    if mcu::descend(stranger() == 0) {
        OWNER.store(hart() + 1, Relaxed);
        masked(guard::enable);
        let routine = match guard::needs_fence() {
            None => swap,
            Some(false) => swap_in_hardware::<0>,
            Some(true) => swap_in_hardware::<1>,
        };
        SWAP.store(routine as *mut (), Relaxed);
    }
}

/// Undoes [`enter`].
///
/// # Safety
/// See there.
#[inline]
pub unsafe fn leave() {
    mcu::ascend(|| {
        masked(guard::disable);
        OWNER.store(0, Relaxed);
    });
}

/// Abandons the running code, and reports an overflow from the top of the handler stack.
#[cold]
fn overflowed(guard: usize) -> ! {
    // SAFETY: nothing that is on either stack runs again.
    unsafe {
        asm!(
            "csrci mstatus, {interrupts}", "mv sp, a1", "call {report}",
            interrupts = const INTERRUPTS, report = sym mcu::report,
            in("a0") guard, in("a1") mcu::handler_top(),
            options(noreturn),
        );
    }
}
