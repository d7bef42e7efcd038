//! Starting the kernel.

use crate::env;
use crate::pool::watch;
use crate::port_trait::Port;
use crate::ready::WakePolicy;
use crate::sched::scheduler;

/// Runs `body` as the first task, on the caller's stack, and returns its result once every task
/// has returned.
///
/// With `std`, a panic in `body` cancels the other tasks, waits for them, and then goes on.
///
/// # Panics
///
/// If a scheduler is already running on this thread, or without `std`, anywhere.
#[inline(always)]
pub fn run_on<T>(port: &dyn Port, body: impl FnOnce() -> T) -> T {
    watch::thread();
    env::without_unwinding(|| scheduler().run(port, body))
}

/// Sets where woken tasks go, for the rest of this run.
pub fn set_wake_policy(policy: WakePolicy) {
    scheduler().task();
    scheduler().set_wake_policy(policy);
}
