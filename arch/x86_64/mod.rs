//! x86_64, System V ABI: Linux and freestanding images.

use core::arch::{asm, global_asm};
use core::cell::Cell;

pub const GUARD: usize = 4096;
pub const PAGED: bool = true;
pub const STACK_ALIGN: usize = 16;
pub const MIN_STACK: usize = 1024;

/// Where a stack stopped. The registers are kept here, not pushed, so that a switch among
/// thousands of tasks does not wait for a cold stack page.
#[repr(C)]
pub struct Context {
    rsp: Cell<usize>,
    rip: Cell<usize>,
    rbx: Cell<usize>,
    rbp: Cell<usize>,
}

// The version keeps two releases of the crate apart in one program.
macro_rules! symbol {
    ($name:literal) => {
        concat!(
            "cokern_",
            $name,
            "_v",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR")
        )
    };
}

macro_rules! routine {
    ($name:literal, $($line:literal),+ $(,)?) => {
        global_asm!(
            concat!(".pushsection .text.", symbol!($name), ",\"ax\",@progbits"),
            ".p2align 5",
            concat!(".globl ", symbol!($name)),
            concat!(".hidden ", symbol!($name)),
            concat!(".type ", symbol!($name), ",@function"),
            concat!(symbol!($name), ":"),
            ".cfi_startproc",
            $($line,)+
            ".cfi_endproc",
            concat!(".size ", symbol!($name), ",.-", symbol!($name)),
            ".popsection",
        );
    };
}

unsafe extern "C" {
    #[link_name = symbol!("switch")]
    fn switch_routine();
    #[link_name = symbol!("start")]
    fn start_routine();
    /// Calls `function(argument)` on the stack where `parked` stopped.
    #[link_name = symbol!("call_below")]
    pub fn call_below(parked: &Context, function: unsafe extern "C" fn(*mut ()), argument: *mut ());
}

// Jumped into and out of: a `ret` into another task's code would be mispredicted.
// Neither stack is touched.
//
//   rdi -> | rsp | rip | rbx | rbp |   written; rax holds the rip to save
//   rsi -> | rsp | rip | rbx | rbp |   read
routine!(
    "switch",
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rax",
    "mov [rdi], rsp",
    "mov [rdi + 8], rax",
    "mov [rdi + 16], rbx",
    "mov [rdi + 24], rbp",
    ".cfi_undefined rip", // a profiler that samples between two stacks stops here
    "mov rsp, [rsi]",
    "mov rbx, [rsi + 16]",
    "mov rbp, [rsi + 24]",
    "jmp [rsi + 8]",
);

// The first frame, with the entry function in rbx and its argument in rbp. It fakes a call, so
// that the return predictor keeps no entry that will never be used.
//
//   top -> |                |
//          | address of ud2 | <- rsp, as the entry function sees it
routine!(
    "start",
    ".cfi_undefined rip", // ends a backtrace by unwind tables
    "mov rdi, rbp",
    "xor ebp, ebp", // and one by frame pointers
    "lea rax, [rip + 2f]",
    "push rax",
    "jmp rbx",
    "2: ud2",
);

//   caller's stack               parked stack
//   | return address |           | its frames     | <- [rdi]
//   | rbp            | <- rbp    | return address | <- rsp, as the function sees it
//
// There is no red zone to skip: `switch` is not `nostack`, so the compiler keeps nothing there.
routine!(
    "call_below",
    ".cfi_signal_frame", // tells debuggers that the caller may be at a lower address
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "mov rsp, [rdi]",
    "mov rdi, rdx",
    "call rsi",
    "leave",
    ".cfi_def_cfa rsp, 8",
    "ret",
);

impl Context {
    #[inline]
    pub const fn new() -> Self {
        Self { rsp: Cell::new(0), rip: Cell::new(0), rbx: Cell::new(0), rbp: Cell::new(0) }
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
        self.rsp.set(top.expose_provenance());
        self.rip.set(start_routine as *const () as usize);
        self.rbx.set(entry as usize);
        self.rbp.set(argument.expose_provenance());
    }
}

/// Saves the running stack in `from`, and goes on where `to` stopped.
///
/// Inline assembly cannot declare APX's r16 to r31 lost, but a call loses them.
///
/// # Safety
/// `to` is parked or prepared.
#[cfg_attr(apx, inline(never))]
#[cfg_attr(not(apx), inline(always))]
pub unsafe fn switch(from: &Context, to: &Context) {
    // SAFETY: the caller vouches for `to`. Whoever switches back restores rsp, rbx and rbp, and
    // every other register is declared lost, so the compiler saves only those that are live.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",
            "jmp {routine}",
            "2:",
            routine = sym switch_routine,
            in("rdi") from,
            in("rsi") to,
            lateout("r12") _,
            lateout("r13") _,
            lateout("r14") _,
            lateout("r15") _,
            clobber_abi("sysv64"),
        );
    }
}

/// `switch`, written out in place, which halves a round trip: a coroutine and its resumer each go
/// to one place, and a jump with one target is predicted sooner than one that all tasks share.
///
/// # Safety
/// As for `switch`.
#[cfg_attr(apx, inline(never))]
#[cfg_attr(not(apx), inline(always))]
pub unsafe fn resume(from: &Context, to: &Context) {
    // SAFETY: as in `switch`.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",
            "mov [rdi], rsp",
            "mov [rdi + 8], rax",
            "mov [rdi + 16], rbx",
            "mov [rdi + 24], rbp",
            "mov rbx, [rsi + 16]",
            "mov rbp, [rsi + 24]",
            "mov rsp, [rsi]",
            "jmp [rsi + 8]",
            "2:",
            in("rdi") from,
            in("rsi") to,
            lateout("r12") _,
            lateout("r13") _,
            lateout("r14") _,
            lateout("r15") _,
            clobber_abi("sysv64"),
        );
    }
}

pub use resume as suspend;

/// The second half of `switch`.
///
/// # Safety
/// `to` is parked or prepared, and nothing on this stack is needed again.
#[inline(always)]
pub unsafe fn jump(to: &Context) -> ! {
    // SAFETY: the caller vouches for `to`, and nothing comes back here.
    unsafe {
        asm!(
            "mov rbx, [rsi + 16]",
            "mov rbp, [rsi + 24]",
            "mov rsp, [rsi]",
            "jmp [rsi + 8]",
            in("rsi") to,
            options(noreturn),
        );
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Handlers run with the interrupt flag clear, so that flag answers both questions.
#[inline(always)]
pub fn blocking_forbidden() -> usize {
    const INTERRUPT_FLAG: usize = 1 << 9;
    if cfg!(not(target_os = "none")) {
        return 0;
    }
    let flags: usize;
    // SAFETY: reads the flags through the stack, and leaves the stack as it was.
    unsafe { asm!("pushfq", "pop {}", out(reg) flags, options(preserves_flags)) };
    !flags & INTERRUPT_FLAG
}

/// Refuses shadow stacks, and changes nothing.
///
/// # Safety
/// It needs nothing on this CPU.
#[inline(always)]
pub unsafe fn enter() {
    let mut pointer = 0usize;
    // SAFETY: reads the shadow stack pointer; where there is none, the encoding is a no-op.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack, preserves_flags)) };
    assert!(
        pointer == 0,
        "cokern cannot switch stacks while hardware shadow stacks are on: turn them off"
    );
}

/// # Safety
/// It needs nothing on this CPU.
#[inline(always)]
pub unsafe fn leave() {}

/// Starts to load the cache line at `address`, which may be any number.
#[cfg(feature = "std")]
#[inline(always)]
pub fn prefetch(address: usize) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86_64 has SSE, and a prefetch cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(core::ptr::without_provenance(address)) }
}

/// The stack pointer of the code that a signal has interrupted.
#[cfg(feature = "std")]
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
}
