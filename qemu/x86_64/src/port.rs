//! The kernel's port to this machine.
use crate::clock;
use cokern::{
    Instant,
    port::{self, Port},
};
use x86_64::instructions::interrupts;

struct Machine;

// SAFETY: there is one processor, the clock never goes back, the alarm's interrupt calls
// `port::alarm`, and `idle` loses no wake.
unsafe impl Port for Machine {
    fn now(&self) -> Instant {
        clock::now()
    }

    fn set_alarm(&self, deadline: Instant) {
        clock::set_alarm(deadline);
    }

    fn idle(&self, _deadline: Instant) {
        interrupts::disable();
        if port::wake_pending() {
            interrupts::enable();
        } else {
            // `sti` takes effect one instruction late, so nothing comes between it and `hlt`.
            interrupts::enable_and_hlt();
        }
    }
}

/// Runs `f` as the first task, and returns its result once every task has returned.
///
/// The processor halts whenever no task is ready.
pub fn run<T>(f: impl FnOnce() -> T) -> T {
    cokern::run_on(&Machine, f)
}
