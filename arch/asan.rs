//! The CPU's switches, wrapped so that AddressSanitizer always knows which stack is in use.
//!
//! Its functions are linked weakly, so a program without it pays one test for each switch.
//! The kernel may be instrumented too: its locals may be on a fake stack, and a frame that never
//! returns leaves poison behind.

use super::cpu;
use core::cell::Cell;
use core::ops::Range;
use core::ptr;

type Entry = unsafe extern "C" fn(*const ()) -> !;

/// Each is `None` in a program without the sanitizer.
#[repr(C)]
struct Sanitizer {
    start_switch: Option<unsafe extern "C" fn(fake: *mut usize, bottom: usize, size: usize)>,
    finish_switch: Option<unsafe extern "C" fn(fake: usize, bottom: *mut usize, size: *mut usize)>,
    unpoison: Option<unsafe extern "C" fn(start: usize, size: usize)>,
    unpoison_this_stack: Option<unsafe extern "C" fn()>,
}

// Stable Rust cannot declare a weak import.
core::arch::global_asm!(
    ".weak __sanitizer_start_switch_fiber, __sanitizer_finish_switch_fiber",
    ".weak __asan_unpoison_memory_region, __asan_handle_no_return",
    ".pushsection .data.rel.ro.cokern_sanitizer, \"aw\"",
    ".p2align 3",
    ".weak cokern_sanitizer",
    ".hidden cokern_sanitizer",
    "cokern_sanitizer: .quad __sanitizer_start_switch_fiber, __sanitizer_finish_switch_fiber",
    ".quad __asan_unpoison_memory_region, __asan_handle_no_return",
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
    /// Where the last switch saves registers: the caller's context may go with its fake stack.
    static LOST: cpu::Context = const { cpu::Context::new() };
    /// In `call_below`: the stack that it left, and where it began on the one that it borrows.
    static VISIT: Cell<Option<(Range<usize>, usize)>> = const { Cell::new(None) };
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

    /// Whether the program has the sanitizer.
    pub fn is_sanitized() -> bool {
        SANITIZER.start_switch.is_some()
    }

    /// # Safety
    /// As for the CPU's, and the context stays where it is until it has been switched to.
    #[inline]
    pub unsafe fn prepare(&self, limit: *mut u8, top: *mut u8, entry: Entry, argument: *const ()) {
        let mut start = (entry, argument);
        if Self::is_sanitized() {
            self.bottom.set(limit.addr());
            self.size.set(top.addr() - limit.addr());
            self.start.set(Some(start));
            start = (arrive_and_start, ptr::from_ref(self).cast());
        }
        // SAFETY: as the caller promises.
        unsafe { self.registers.prepare(limit, top, start.0, start.1) };
    }
}

/// # Safety
/// `context` is the one that `prepare` was called on.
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
    if Context::is_sanitized() {
        IS_LAST_SWITCH.set(true);
    }
}

macro_rules! switches {
    ($($name:ident),+) => {$(
        /// # Safety
        /// As for the CPU's.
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

/// # Safety
/// The sanitizer is there, and `to` is parked or prepared.
#[cold]
#[inline(never)]
unsafe fn switch_aloud(from: &Context, to: &Context) {
    if ptr::eq(from, to) {
        return;
    }
    if IS_LAST_SWITCH.replace(false) {
        // SAFETY: as the caller promises.
        return unsafe { leave_for_good(to) };
    }
    let (mut fake_stack, visit) = (0, VISIT.take());
    LEAVING.set(from);
    // SAFETY: the sanitizer is there, and each stack that is switched to calls `arrive`.
    unsafe {
        SANITIZER.start_switch.unwrap_unchecked()(&mut fake_stack, to.bottom.get(), to.size.get());
        cpu::switch(&from.registers, &to.registers);
        arrive(fake_stack);
    }
    VISIT.set(visit);
}

/// Clears the poison of the frames from `here` up, which will never return.
///
/// # Safety
/// The sanitizer is there, and `here` is in the running frame.
#[inline(never)]
unsafe fn unpoison_the_dead(here: usize) {
    // SAFETY: the sanitizer is there.
    unsafe {
        let unpoison = SANITIZER.unpoison.unwrap_unchecked();
        match VISIT.take() {
            None => SANITIZER.unpoison_this_stack.unwrap_unchecked()(),
            Some((left, start)) => {
                unpoison(left.start, left.len());
                unpoison(here, start - here);
            }
        }
    }
}

/// No local here may have its address taken: it would be poisoned again as its scope ended.
///
/// # Safety
/// The sanitizer is there, and the rest is as for `jump`.
#[inline(never)]
unsafe fn leave_for_good(to: &Context) {
    LEAVING.set(ptr::null());
    let lost = LOST.with(ptr::from_ref);
    // SAFETY: the sanitizer is there, and this stack is not used again.
    unsafe {
        unpoison_the_dead(cpu::stack_pointer());
        // With nowhere to save the fake stack, the sanitizer frees it.
        SANITIZER.start_switch.unwrap_unchecked()(ptr::null_mut(), to.bottom.get(), to.size.get());
        cpu::switch(&*lost, &to.registers);
    }
}

/// Finishes a switch, and learns the bounds of the stack that was left: a task may be on its
/// thread's stack, or on a coroutine's.
///
/// # Safety
/// The sanitizer is there, and a switch to this stack has been started.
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

/// # Safety
/// As for the CPU's.
#[inline(always)]
pub unsafe fn call_below(
    parked: &Context,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    // SAFETY: as the caller promises.
    unsafe {
        match SANITIZER.start_switch {
            None => cpu::call_below(&parked.registers, function, argument),
            Some(_) => call_aloud(parked, Call { function, argument, fake_stack: 0 }),
        }
    }
}

/// The caller's fake stack goes along, and comes back.
struct Call {
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
    fake_stack: usize,
}

/// # Safety
/// The sanitizer is there, and the rest is as for `call_below`.
#[cold]
#[inline(never)]
unsafe fn call_aloud(parked: &Context, mut call: Call) {
    /// It has no locals, so all the poison is below it.
    ///
    /// # Safety
    /// As for `visit`.
    unsafe extern "C" fn enter(call: *mut ()) {
        // SAFETY: passed on.
        unsafe { visit(call, cpu::stack_pointer()) }
    }
    /// # Safety
    /// `call` is the `Call` below, and `start` is where this visit began on the stack.
    #[inline(never)]
    unsafe fn visit(call: *mut (), start: usize) {
        let (mut bottom, mut size) = (0, 0);
        // SAFETY: the sanitizer is there, and the argument is the call below.
        unsafe {
            let call = &mut *call.cast::<Call>();
            SANITIZER.finish_switch.unwrap_unchecked()(call.fake_stack, &mut bottom, &mut size);
            let outer = VISIT.replace(Some((bottom..bottom + size, start)));
            (call.function)(call.argument);
            VISIT.set(outer);
            SANITIZER.start_switch.unwrap_unchecked()(&mut call.fake_stack, bottom, size);
        }
    }
    let (bottom, size) = (parked.bottom.get(), parked.size.get());
    // SAFETY: the sanitizer is there, and the rest is as the caller promises.
    unsafe {
        SANITIZER.start_switch.unwrap_unchecked()(&mut call.fake_stack, bottom, size);
        cpu::call_below(&parked.registers, enter, (&raw mut call).cast());
        SANITIZER.finish_switch.unwrap_unchecked()(
            call.fake_stack,
            ptr::null_mut(),
            ptr::null_mut(),
        );
    }
}
