//! What the kernel runs on.
//!
//! `native::Native` implements the kernel's `Platform` and the pool's `StackHost`. There are two:
//! `bare` has interrupts and one scheduler, and `hosted` has threads and a scheduler on each.
//! Either takes its clock and its sleep from a [`Port`], of which the other modules are examples.

mod port;

#[cfg(not(feature = "std"))]
pub mod bare;
#[cfg(feature = "std")]
pub mod hosted;
#[cfg(not(feature = "std"))]
pub use bare as native;
#[cfg(feature = "std")]
pub use hosted as native;

#[cfg(feature = "std")]
pub mod linux;
#[cfg(feature = "std")]
pub mod sim;

// The reference shows these on any target.
#[cfg(any(target_arch = "arm", doc))]
pub mod cortex_m;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64", doc))]
pub mod riscv;

use crate::error::Result;
use crate::kernel::{Scheduler, scheduler};
use native::report;
pub use port::Port;

const ALREADY_RUNNING: &str =
    "cokern is already running here: use `spawn` or `scope`, not a second `run`";

/// Runs `body` as the first task, on the caller's stack, and returns its result once every task
/// has returned. The [`port`](crate::port) module has an example.
///
/// With `std`, a panic in `body` cancels the other tasks, waits for them, and then goes on.
///
/// # Panics
///
/// If a scheduler is already running on this thread, or without `std`, anywhere.
#[inline(always)]
pub fn run_on<T>(port: &dyn Port, body: impl FnOnce() -> T) -> T {
    native::run_on(port, body)
}

/// [`run_on`], for firmware that never ends. It has no code for putting things back, which saves
/// flash.
///
/// ```no_run
/// # fn start(port: &dyn cokern::port::Port) -> ! {
/// cokern::stack_pool!(STACKS, count = 1, size = 1024);
///
/// let blink = || while cokern::sleep(cokern::Duration::from_secs(1)).is_ok() {};
/// cokern::run_forever(port, || cokern::spawn(&STACKS, blink).map(drop))
/// # }
/// ```
///
/// # Panics
///
/// If `body` returns an error, if every task ends, and where `run_on` does.
#[inline(always)]
pub fn run_forever(port: &dyn Port, body: impl FnOnce() -> Result<()>) -> ! {
    run_on(
        port,
        #[inline(always)]
        || {
            if let Err(error) = body() {
                panic!("the first task failed: {error}");
            }
            scheduler().wait_for_the_rest();
            panic!("every task has ended: use `run_on` where that is meant")
        },
    )
}

fn report_deadlock(scheduler: &Scheduler) {
    report!("cokern: deadlock, no task can run again");
    // SAFETY: no task runs meanwhile.
    for task in unsafe { scheduler.tasks() } {
        if let Some(reason) = task.wait_reason() {
            report!("  task {} {:?} waits for {}", task.id(), task.name(), reason);
        }
    }
}
