//! Panics that stay in their task.

use super::memory::SpareStack;
use crate::arch::{self, Context};
use core::any::Any;
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub use std::panic::resume_unwind as resume;
pub use std::thread::panicking as is_unwinding;

/// A caught panic.
pub type Panic = Box<dyn Any + Send>;

const HOOK_STACK: usize = 1024 * 1024;

#[inline]
pub fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Panic> {
    panic::catch_unwind(AssertUnwindSafe(action))
}

/// Drops a panic that has been reported. Its own destructor may panic too.
#[cold]
pub fn discard(panic: Panic) {
    core::mem::forget(catch(|| drop(panic)));
}

/// Moves the panic hook to a stack of its own: printing a backtrace takes more than most tasks
/// have, and would turn a panic into an overflow.
pub fn give_the_hook_room() {
    static ONCE: Once = Once::new();
    // The hook cannot be changed during a panic; the next new stack will do it.
    if !is_unwinding() {
        ONCE.call_once(|| {
            let hook = panic::take_hook();
            panic::set_hook(Box::new(move |info| on_new_stack(&|| hook(info))));
        });
    }
}

fn on_new_stack(mut action: &dyn Fn()) {
    /// # Safety
    /// `action` points to a `&dyn Fn()`.
    unsafe extern "C" fn call(action: *mut ()) {
        // SAFETY: the argument is the reference below.
        unsafe { (*action.cast::<&dyn Fn()>())() }
    }
    extern "C" fn never_entered(_: *const ()) -> ! {
        unreachable!()
    }
    let Some(stack) = SpareStack::new(HOOK_STACK) else {
        return action();
    };
    let context = Context::new();
    // SAFETY: the stack is new and is used for nothing else. A hook that panics aborts.
    unsafe {
        stack.prepare(&context, never_entered, core::ptr::null());
        arch::call_below(&context, call, (&raw mut action).cast());
    }
}
