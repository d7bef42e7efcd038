//! Keeps one task's panic from showing in the others.
//!
//! std counts the panics of each thread: one more when a panic begins, and one fewer on whichever
//! thread catches it. Nothing else changes the count. So to lower it, a helper thread begins a
//! panic on a spare stack, and this thread catches that. To raise it again, they swap roles.

use super::memory::SpareStack;
use super::{background, catch, is_unwinding, report, resume};
use crate::arch::{self, Context};
use std::boxed::Box;
use std::sync::mpsc::{self, SyncSender};
use std::vec::Vec;

const STACK: usize = 256 * 1024;
/// A destructor that runs during a panic can begin another. More than this many is not credible.
const MOST_NESTED: usize = 16;

/// A panic that can be stopped half way, and be caught on another thread.
struct MovablePanic {
    inside: Context,
    outside: Context,
    stack: SpareStack,
}

// SAFETY: its frames hold nothing but the panic, and use no thread-local across the stop.
unsafe impl Send for MovablePanic {}

impl MovablePanic {
    fn new() -> Option<Box<Self>> {
        let stack = SpareStack::new(STACK)?;
        Some(Box::new(Self { inside: Context::new(), outside: Context::new(), stack }))
    }

    /// Adds one to this thread's count. It must not have begun, or must have been caught.
    unsafe fn begin(&self) {
        struct Stop<'a>(&'a MovablePanic);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                // SAFETY: this runs on the spare stack, so `outside` is stopped.
                unsafe { arch::suspend(&self.0.inside, &self.0.outside) };
            }
        }
        // Apart from the catch, so that the two cannot share one thread's address for the count.
        #[inline(never)]
        fn unwind() {
            resume(Box::new(()))
        }
        unsafe extern "C" fn entry(panic: *const ()) -> ! {
            // SAFETY: `begin` passed itself, and nothing resumes this stack after the catch.
            unsafe {
                let panic = &*panic.cast::<MovablePanic>();
                drop(catch(|| {
                    let _stop = Stop(panic);
                    unwind();
                }));
                arch::abandon_stack();
                arch::suspend(&panic.inside, &panic.outside);
                core::hint::unreachable_unchecked()
            }
        }
        // SAFETY: nothing is on the stack.
        unsafe {
            self.stack.prepare(&self.inside, entry, core::ptr::from_ref(self).cast());
            arch::resume(&self.outside, &self.inside);
        }
    }

    /// Takes one off this thread's count. It must have begun.
    unsafe fn catch(&self) {
        // SAFETY: it is stopped in the destructor.
        unsafe { arch::resume(&self.outside, &self.inside) };
    }
}

/// One panic of this thread's, which a helper thread counts until this is dropped.
struct SetAside(Option<Box<MovablePanic>>, SyncSender<Box<MovablePanic>>);

impl SetAside {
    fn new() -> Option<Self> {
        let panic = MovablePanic::new()?;
        let ((send_here, from_helper), (to_helper, from_here)) =
            (mpsc::sync_channel(1), mpsc::sync_channel::<Box<MovablePanic>>(1));
        // SAFETY: each thread begins the panic before it sends it, and catches what it receives.
        unsafe {
            let helper = move || {
                panic.begin();
                let _ = send_here.send(panic);
                let _ = from_here.recv().map(|panic| panic.catch());
            };
            background::spawn("cokern-panic", helper).ok()?;
            let panic = from_helper.recv().ok()?;
            panic.catch();
            Some(Self(Some(panic), to_helper))
        }
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        let Some(panic) = self.0.take() else { return };
        // SAFETY: `new` caught it.
        unsafe { panic.begin() };
        let _ = self.1.send(panic);
    }
}

/// Runs `action` with `thread::panicking()` false.
#[inline]
pub fn without_unwinding<T>(action: impl FnOnce() -> T) -> T {
    #[cold]
    fn set_all_aside() -> Vec<SetAside> {
        let next = || is_unwinding().then(SetAside::new).flatten();
        let panics = core::iter::from_fn(next).take(MOST_NESTED).collect();
        if is_unwinding() {
            report!("cokern: no thread could be started, so other tasks will see this panic");
        }
        panics
    }
    // Where a panic aborts, so would the helper's.
    let _panics = (cfg!(panic = "unwind") && is_unwinding()).then(set_all_aside);
    action()
}
