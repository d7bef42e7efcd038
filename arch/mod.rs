//! The only place that picks a CPU.
//!
//! Each module gives the kernel the same few things:
//!
//! | Item | Meaning |
//! |---|---|
//! | `GUARD` | bytes reserved below each stack; also the alignment of a stack's memory and size |
//! | `PAGED` | whether the guard is a page that the OS or the boot code unmaps |
//! | `STACK_ALIGN`, `MIN_STACK` | a stack top's alignment; the room that the kernel's frames need |
//! | `Context`, `Context::prepare` | where a stack stopped, all zero at first; its first frame |
//! | `switch` | stops here and goes on there; a hardware guard moves along |
//! | `jump` | goes on there, and leaves this stack for good; on Arm it is a `switch` |
//! | `resume`, `suspend` | the same for a `Coroutine`, whose switches come in pairs |
//! | `call_below` | calls a function on a stopped stack, below what it saved |
//! | `stack_pointer` | an address in the running frame |
//! | `blocking_forbidden` | not zero in an interrupt handler or with interrupts masked |
//! | `enter`, `leave` | set the CPU up for tasks, and put it back |

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "cortex_m/mod.rs")]
#[cfg_attr(any(target_arch = "riscv32", target_arch = "riscv64"), path = "riscv/mod.rs")]
#[cfg_attr(feature = "asan", allow(unused_imports, dead_code))]
mod cpu;

pub use cpu::*;

/// # Safety
/// `to` is parked or prepared, and nothing on this stack is needed again.
#[cfg(any(target_arch = "aarch64", target_arch = "arm", feature = "asan"))]
#[inline(always)]
pub unsafe fn jump(to: &Context) -> ! {
    abandon_stack();
    // SAFETY: the caller vouches for `to`, and nobody can switch back to a context that is lost.
    // On bare metal that is only written.
    unsafe {
        #[cfg(target_os = "none")]
        switch(&*core::mem::MaybeUninit::uninit().as_ptr(), to);
        #[cfg(not(target_os = "none"))]
        switch(&Context::new(), to);
        core::hint::unreachable_unchecked()
    }
}

pub type Callee = unsafe extern "C" fn(*mut ());

/// Leaves the running stack for good, and calls `function(argument)` as `call_below` does.
///
/// # Safety
/// As for `call_below`, and `function` does not return.
#[inline(always)]
pub unsafe fn abandon_for(parked: &Context, function: Callee, argument: *mut ()) -> ! {
    // SAFETY: as the caller promises.
    unsafe {
        call_below(parked, function, argument);
        core::hint::unreachable_unchecked()
    }
}

/// A test of whether a flag, which is one or zero, is one, and blocking is not forbidden now.
#[cfg(not(any(target_arch = "arm", feature = "std")))]
#[inline(always)]
pub fn blocking_test() -> impl Fn(usize) -> bool {
    |flag| flag != 0 && blocking_forbidden() == 0
}

/// Only Cortex-M has checks that cost too much to make on a switch.
#[cfg(not(any(target_arch = "arm", feature = "std")))]
#[inline(always)]
pub fn check_before_idle() {}

/// The place of the highest digit of `bits` that is not zero, in digits of `width` bits.
#[inline(always)]
pub fn highest_digit(bits: usize, width: u32) -> u32 {
    // Where no instruction counts leading zeros, a few shifts are quicker and smaller.
    if cfg!(any(target_arch = "riscv32", target_arch = "riscv64", cortex_m = "baseline")) {
        let higher = |&rest: &usize| Some(rest >> width).filter(|&rest| rest != 0);
        return core::iter::successors(Some(bits), higher).count() as u32 - 1;
    }
    (bits | 1).ilog2() / width
}

/// It has been measured to help only on x86_64.
#[cfg(not(all(feature = "std", target_arch = "x86_64")))]
pub fn prefetch(_address: usize) {}

#[cfg(feature = "std")]
#[cfg_attr(target_arch = "x86_64", path = "valgrind/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "valgrind/aarch64.rs")]
mod valgrind;
#[cfg(feature = "std")]
pub use valgrind::ask_valgrind;

#[cfg(feature = "asan")]
mod asan;
#[cfg(feature = "asan")]
pub use asan::{Context, abandon_stack, call_below, resume, suspend, switch};

/// Says that the next switch leaves the running stack for good.
#[cfg(not(feature = "asan"))]
#[inline(always)]
pub fn abandon_stack() {}
