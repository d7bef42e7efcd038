//! Turns a fault in a guard into a message. Any other fault goes to the handler that was there.

use super::memory::{install_guard, map, unmap};
use crate::arch::{self, GUARD};
use crate::pool::overflow::overflow_at;
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::fmt::{self, Write};
use core::{mem, ptr};
use std::sync::{Once, OnceLock};

/// Other handlers run on it too. Only the pages that they touch take memory.
const SIGNAL_STACK: usize = 256 * 1024;

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

std::thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
    static OWN_STACK: Option<SignalStack> = SignalStack::install_if_none();
}

/// Has overflows on this thread reported. Call it before the thread runs on a pool's stack.
#[inline(always)]
pub fn watch_thread() {
    if !IS_WATCHED.get() {
        start_watching();
    }
}

#[cold]
fn start_watching() {
    static ONCE: Once = Once::new();
    ONCE.call_once(install_handler);
    // This fails only once the thread is ending. The guard still stops an overflow then.
    let _ = OWN_STACK.try_with(|_| ());
    IS_WATCHED.set(true);
}

fn install_handler() {
    // SAFETY: zero is a valid action, and the handler has the signature that its flags declare.
    unsafe {
        let mut action = mem::zeroed::<libc::sigaction>();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        PREVIOUS.get_or_init(|| action);
        // The mask and the other flags stay as the previous handler asked for them.
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
        action.sa_flags |= libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
    }
}

/// # Safety
/// Only Linux calls it, as a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, which has an address if the kernel raised it.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    // Only an access faults again on return. A signal that was sent does not, nor does the kernel's
    // failure to push another signal's frame.
    let will_recur = code > 0 && code != libc::SI_KERNEL;
    // SAFETY: the kernel passes a valid context. This thread was running on the stack in question.
    let overflow = unsafe {
        let pointer = arch::interrupted_stack_pointer(&*context.cast());
        let frame = (pointer.saturating_sub(signal_frame_size())..pointer).step_by(GUARD / 4);
        match code {
            libc::SI_KERNEL => frame.into_iter().find_map(|address| overflow_at(address)),
            _ => will_recur.then(|| overflow_at(address)).flatten(),
        }
    };
    if let Some(overflow) = overflow {
        let _ = writeln!(StandardError, "cokern: {overflow}");
        std::process::abort();
    }
    let Some(&previous) = PREVIOUS.get() else { return };
    // SAFETY: the previous handler is called with the signature that its flags declare.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if code <= 0 => return,
            libc::SIG_IGN | libc::SIG_DFL => _ = libc::signal(signal, libc::SIG_DFL),
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                type Plain = unsafe extern "C" fn(c_int);
                type Informed = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                match previous.sa_flags & libc::SA_SIGINFO {
                    0 => mem::transmute::<usize, Plain>(handler)(signal),
                    _ => mem::transmute::<usize, Informed>(handler)(signal, info, context),
                }
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    return;
                }
            }
        }
        // A handler such as std's asks for the default action, and counts on a second fault.
        let mut action = mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL && !will_recur {
            libc::raise(signal);
        }
    }
}

/// At least what the kernel needs below the stack pointer to run a signal's handler.
fn signal_frame_size() -> usize {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    const RED_ZONE: usize = 128;
    // SAFETY: it only reads what the kernel passed to the process. Older ones pass nothing.
    RED_ZONE + libc::SIGSTKSZ.max(unsafe { libc::getauxval(AT_MINSIGSTKSZ) } as usize)
}

/// Unlike std's, it takes no lock; and unlike libc's `write`, it cannot have been hooked.
struct StandardError;

impl Write for StandardError {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the descriptor is only written to, as anyone may.
        let descriptor = unsafe { rustix::fd::BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
        rustix::io::write(descriptor, text.as_bytes()).map(drop).map_err(|_| fmt::Error)
    }
}

/// Where handlers run, since the stack that overflowed has no room. Rust's threads have one
/// already, but those of a C program do not.
struct SignalStack(*mut u8);

impl SignalStack {
    fn current() -> libc::stack_t {
        // SAFETY: zero is valid for the type, and the call only fills it in.
        unsafe {
            let mut stack = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut stack);
            stack
        }
    }

    fn install_if_none() -> Option<Self> {
        if Self::current().ss_flags & libc::SS_DISABLE == 0 {
            return None;
        }
        let memory = map(GUARD + SIGNAL_STACK).ok()?;
        // SAFETY: the mapping is new, and lasts until the thread has stopped using it.
        unsafe {
            let _ = install_guard(memory);
            let ss_sp = memory.add(GUARD).cast();
            let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK };
            libc::sigaltstack(&stack, ptr::null_mut());
        }
        Some(Self(memory))
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        let is_replaced = Self::current().ss_sp != self.0.wrapping_add(GUARD).cast();
        // SAFETY: the memory is unmapped only once it is not the signal stack. A handler that
        // calls `exit` is still on it, and then the kernel refuses.
        unsafe {
            if is_replaced || libc::sigaltstack(&none, ptr::null_mut()) == 0 {
                unmap(self.0, GUARD + SIGNAL_STACK);
            }
        }
    }
}
