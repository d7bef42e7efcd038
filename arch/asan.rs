//! The CPU's switches, wrapped so that AddressSanitizer always knows which stack is in use.
//!
//! Its functions are linked weakly, so a program without it pays one test for each switch.
//! `call_below` is not announced: it runs only the kernel, which has no poisoned frames.

use super::cpu;
use core::cell::Cell;
use core::ptr;

type Entry = unsafe extern "C" fn(*const ()) -> !;

/// Each is `None` in a program without the sanitizer.
#[repr(C)]
struct Sanitizer {
    start_switch: Option<unsafe extern "C" fn(fake: *mut usize, bottom: usize, size: usize)>,
    finish_switch: Option<unsafe extern "C" fn(fake: usize, bottom: *mut usize, size: *mut usize)>,
}

// Stable Rust cannot declare a weak import.
core::arch::global_asm!(
    ".weak __sanitizer_start_switch_fiber, __sanitizer_finish_switch_fiber",
    ".pushsection .data.rel.ro.cokern_sanitizer, \"aw\"",
    ".p2align 3",
    ".weak cokern_sanitizer",
    ".hidden cokern_sanitizer",
    "cokern_sanitizer: .quad __sanitizer_start_switch_fiber, __sanitizer_finish_switch_fiber",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "cokern_sanitizer"]
    safe static SANITIZER: Sanitizer;
}

std::thread_local! {
    /// The context that is being left, or null if it is left for good.
    static LEAVING: Cell<*const Context> = const { Cell::new(ptr::null()) };
    static IS_LAST_SWITCH: Cell<bool> = const { Cell::new(false) };
}

/// Where a stack stopped, and the bounds that the sanitizer knows it by.
#[repr(C)]
pub struct Context {
    registers: cpu::Context,
    bottom: Cell<usize>,
    size: Cell<usize>,
    start: Cell<Option<(Entry, *const ())>>,
}

impl Context {
    pub const fn new() -> Self {
        Self {
            registers: cpu::Context::new(),
            bottom: Cell::new(0),
            size: Cell::new(0),
            start: Cell::new(None),
        }
    }

    /// The context must stay where it is until it has been switched to.
    #[inline]
    pub unsafe fn prepare(&self, limit: *mut u8, top: *mut u8, entry: Entry, argument: *const ()) {
        let mut start = (entry, argument);
        if SANITIZER.start_switch.is_some() {
            self.bottom.set(limit.addr());
            self.size.set(top.addr() - limit.addr());
            self.start.set(Some(start));
            start = (arrive_and_start, ptr::from_ref(self).cast());
        }
        // SAFETY: as the caller promises.
        unsafe { self.registers.prepare(limit, top, start.0, start.1) };
    }
}

unsafe extern "C" fn arrive_and_start(context: *const ()) -> ! {
    // SAFETY: `prepare` passed its context, and set `start`.
    unsafe {
        arrive(0);
        let (entry, argument) = (*context.cast::<Context>()).start.get().unwrap_unchecked();
        entry(argument)
    }
}

/// Says that the next switch leaves the running stack for good.
#[inline(always)]
pub fn abandon_stack() {
    if SANITIZER.start_switch.is_some() {
        IS_LAST_SWITCH.set(true);
    }
}

macro_rules! switches {
    ($($name:ident),+) => {$(
        #[inline(always)]
        pub unsafe fn $name(from: &Context, to: &Context) {
            // SAFETY: as the caller promises.
            unsafe {
                match SANITIZER.start_switch {
                    None => cpu::$name(&from.registers, &to.registers),
                    Some(_) => switch_aloud(from, to),
                }
            }
        }
    )+};
}

switches!(switch, resume, suspend);

#[cold]
#[inline(never)]
unsafe fn switch_aloud(from: &Context, to: &Context) {
    if ptr::eq(from, to) {
        return;
    }
    // The sanitizer keeps locals on a fake stack, which it frees if it has nowhere to save it.
    let mut fake_stack = 0;
    let (leaving, save) = match IS_LAST_SWITCH.replace(false) {
        true => (ptr::null(), ptr::null_mut()),
        false => (ptr::from_ref(from), &raw mut fake_stack),
    };
    LEAVING.set(leaving);
    // SAFETY: the sanitizer is there, and each stack that is switched to calls `arrive`.
    unsafe {
        SANITIZER.start_switch.unwrap_unchecked()(save, to.bottom.get(), to.size.get());
        cpu::switch(&from.registers, &to.registers);
        arrive(fake_stack);
    }
}

/// Finishes a switch, and learns the bounds of the stack that was left: a task may be on its
/// thread's stack, or on a coroutine's.
unsafe fn arrive(fake_stack: usize) {
    // SAFETY: the sanitizer is there, and a context that will be switched back to is alive.
    unsafe {
        let (bottom, size) = match LEAVING.get().as_ref() {
            Some(left) => (left.bottom.as_ptr(), left.size.as_ptr()),
            None => (ptr::null_mut(), ptr::null_mut()),
        };
        SANITIZER.finish_switch.unwrap_unchecked()(fake_stack, bottom, size);
    }
}

#[inline(always)]
pub unsafe fn call_below(
    parked: &Context,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    // SAFETY: as the caller promises.
    unsafe { cpu::call_below(&parked.registers, function, argument) }
}
