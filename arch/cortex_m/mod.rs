//! Cortex-M. Tasks run in thread mode on PSP, and handlers on a stack of their own on MSP.
//!
//! A switch is a plain call, with no exception taken. Each profile has its own, because it
//! also moves the guard. A parked stack looks like this:
//!
//! ```text
//!   | the caller's frame |  with d8-d15, which the compiler saves where there is an FPU
//!   | return address     |
//!   | r4-r11             |
//!   | guard              |  `profile::Guard`
//!   +--------------------+  <- Context
//! ```

#[path = "../mcu.rs"]
mod mcu;
#[cfg_attr(cortex_m = "baseline", path = "baseline.rs")]
#[cfg_attr(cortex_m = "v7", path = "v7.rs")]
#[cfg_attr(cortex_m = "v8", path = "v8.rs")]
mod profile;

use core::arch::asm;
use core::cell::Cell;

pub use mcu::guard_main_stack;
pub use profile::{FAULT_ENABLE, GuardAlignment, report_overflow};

pub const GUARD: usize = align_of::<GuardAlignment>();
pub const PAGED: bool = false;
pub const STACK_ALIGN: usize = 8;
/// One parked frame and one exception frame, each with the FPU's registers if there is one.
pub const MIN_STACK: usize = if cfg!(target_abi = "eabihf") { 256 } else { 96 };

/// The bit of CONTROL that selects PSP. It reads as zero in a handler.
const ON_PROCESS_STACK: usize = 1 << 1;

/// Inline assembly that leaves for another stack, which may use any FPU register.
/// `clobber_abi` would name d16-d31 too, which no Cortex-M has, and LLVM warns of that.
macro_rules! away {
    ($($arguments:tt)*) => {
        core::arch::asm!(
            $($arguments)*
            lateout("r0") _, lateout("r1") _, lateout("r2") _, lateout("r3") _,
            out("r12") _, out("lr") _,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _,
            out("d6") _, out("d7") _, out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
        )
    };
}
use away;

/// Defines `start`, to which a new stack's first switch returns. `$arrive` finishes the switch.
macro_rules! define_start {
    ($($arrive:literal)?) => {
        /// # Safety
        /// It is not called: the first switch to a prepared context arrives here.
        #[unsafe(naked)]
        pub unsafe extern "C" fn start() {
            core::arch::naked_asm!(
                ".cfi_sections .debug_frame",
                ".cfi_startproc",
                // Backtraces end here, whether they follow unwind tables or frame pointers.
                ".cfi_undefined lr",
                $($arrive,)?
                "movs r7, #0",
                "pop {{r0, r1}}",
                "blx r1",
                "udf #0",
                ".cfi_endproc",
            )
        }
    };
}
use define_start;

#[repr(C)]
struct Frame {
    guard: profile::Guard,
    registers: [usize; 8],
    return_address: unsafe extern "C" fn(),
}

#[repr(C)]
struct FirstFrame {
    frame: Frame,
    argument: *const (),
    entry: unsafe extern "C" fn(*const ()) -> !,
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
        // SAFETY: the stack is ours to write. The other registers may start with any value.
        unsafe {
            let first = top.cast::<FirstFrame>().sub(1);
            (*first).frame.guard = profile::new_guard(limit.expose_provenance() - GUARD);
            (*first).frame.return_address = profile::start;
            (*first).argument = argument;
            (*first).entry = entry;
            self.0.set(first.cast());
        }
    }
}

/// Parks the running stack in `from` and continues `to`, which may be the same.
///
/// # Safety
/// `to` is parked or prepared, and [`enter`] is in force.
#[inline(always)]
pub unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: passed on.
    unsafe { profile::switch(from, to) }
}

pub use switch as suspend;

/// A [`switch`] into a coroutine, which gets its guard even if no scheduler runs.
///
/// # Safety
/// `to` is parked or prepared.
#[inline]
pub unsafe fn resume(from: &Context, to: &Context) {
    let outermost = !(mcu::entered() && on_process_stack());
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
#[inline(always)]
pub unsafe fn call_below(
    parked: &Context,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    let frame = parked.0.get();
    // SAFETY: nothing below a parked frame is in use.
    unsafe {
        let top = frame.addr() & !(STACK_ALIGN - 1);
        profile::call_on(top, (*frame).guard, function, argument);
    }
}

/// Calls `function(argument)` with the stack pointer at `top`, and leaves the guard alone.
///
/// # Safety
/// The stack below `top` is unused, and `function` can be called with `argument`.
#[cfg(not(cortex_m = "v8"))]
#[inline(always)]
unsafe fn call_at(top: usize, function: unsafe extern "C" fn(*mut ()), argument: *mut ()) {
    // SAFETY: the caller vouches for the stack, and the callee preserves r4.
    unsafe {
        away!(
            "mov r4, sp", "mov sp, r2", "blx r1", "mov sp, r4",
            in("r0") argument, in("r1") function, in("r2") top, out("r4") _,
        );
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Reads a special register.
macro_rules! special {
    ($name:literal) => {{
        let value: usize;
        // SAFETY: only reads a register.
        unsafe {
            core::arch::asm!(
                concat!("mrs {}, ", $name),
                out(reg) value,
                options(nomem, nostack, preserves_flags),
            );
        }
        value
    }};
}
#[cfg(cortex_m = "v8")]
use special;

#[inline(always)]
fn on_process_stack() -> bool {
    special!("CONTROL") & ON_PROCESS_STACK != 0
}

/// Zero only with interrupts enabled, in thread mode, on the core that has entered.
#[inline(always)]
pub fn blocking_forbidden() -> usize {
    (!special!("CONTROL") & ON_PROCESS_STACK) | special!("PRIMASK")
}

/// A test of whether a flag, which is one or zero, is one, and blocking is not forbidden now.
#[inline(always)]
pub fn blocking_test() -> impl Fn(usize) -> bool {
    let (mask, control) = (special!("PRIMASK"), special!("CONTROL"));
    move |flag| mask < (control / ON_PROCESS_STACK) & flag
}

/// The checks that cost too much to make on a switch.
#[inline(always)]
pub fn check_before_idle() {
    assert!(!priority_raised(), "a task blocked with interrupts masked by BASEPRI or FAULTMASK");
    profile::check_handler_stack();
}

/// Whether BASEPRI or FAULTMASK holds interrupts off.
#[inline(always)]
fn priority_raised() -> bool {
    #[cfg(cortex_m = "baseline")]
    return false;
    #[cfg(not(cortex_m = "baseline"))]
    return special!("BASEPRI") | special!("FAULTMASK") != 0;
}

/// Runs `body` with this core's interrupts masked.
#[inline(always)]
pub fn masked<T>(body: impl FnOnce() -> T) -> T {
    let before = special!("PRIMASK");
    // SAFETY: masking is harmless. Without `nomem`, this is also a compiler barrier.
    unsafe { asm!("cpsid i", options(nostack, preserves_flags)) };
    let result = body();
    // SAFETY: puts back what the caller had.
    unsafe { asm!("msr PRIMASK, {}", in(reg) before, options(nostack, preserves_flags)) };
    result
}

/// Sleeps until an interrupt is pending, even a masked one.
#[inline(always)]
pub fn wait_for_interrupt() {
    // SAFETY: has no effect but to wait.
    unsafe { asm!("dsb", "wfi", options(nostack, preserves_flags)) };
}

/// Moves the caller to PSP, at the same address, gives MSP to the handlers and turns guards on.
///
/// # Safety
/// Must be paired with [`leave`] on the same stack.
#[inline]
pub unsafe fn enter() {
    assert!(special!("IPSR") == 0, "an interrupt handler cannot run tasks or coroutines");
    if !mcu::descend(on_process_stack()) {
        return;
    }
    let control = special!("CONTROL") | ON_PROCESS_STACK;
    // SAFETY: the stack pointer keeps its value, and no handler runs while the two are equal.
    masked(|| unsafe {
        profile::enable(|| {
            asm!(
                "mov {pointer}, sp", "msr PSP, {pointer}",
                "msr CONTROL, {control}", "isb",
                "msr MSP, {top}",
                pointer = out(reg) _, control = in(reg) control, top = in(reg) mcu::handler_top(),
            );
        });
    });
}

/// Undoes [`enter`].
///
/// # Safety
/// See there.
#[inline]
pub unsafe fn leave() {
    // SAFETY: as in `enter`.
    mcu::ascend(|| masked(|| unsafe { profile::disable(|| move_to_main_stack()) }));
}

/// # Safety
/// Interrupts are masked, and the caller is in thread mode.
#[inline(always)]
unsafe fn move_to_main_stack() {
    let control = special!("CONTROL") & !ON_PROCESS_STACK;
    // SAFETY: the stack pointer keeps its value.
    unsafe {
        asm!(
            "mov {pointer}, sp", "msr MSP, {pointer}", "msr CONTROL, {control}", "isb",
            pointer = out(reg) _, control = in(reg) control,
        );
    }
}

/// Abandons the running code, and reports an overflow from the top of the handler stack.
#[cold]
#[inline(never)]
fn overflowed(guard: usize) -> ! {
    // SAFETY: nothing that is on either stack runs again.
    unsafe {
        asm!(
            "cpsid i", "msr MSP, r1", "msr CONTROL, r2", "isb", "bl {report}",
            report = sym mcu::report,
            in("r0") guard, in("r1") mcu::handler_top(), in("r2") 0,
            options(noreturn),
        );
    }
}
