//! Putting the kernel on a machine.
//!
//! A [`Port`] is a clock, an alarm and a way to sleep. This one has only a clock:
//!
//! ```
//! use cokern::port::{self, Port};
//! use cokern::{Duration, Instant};
//!
//! struct Spinning(std::time::Instant);
//!
//! // SAFETY: no method blocks in cokern or unwinds.
//! unsafe impl Port for Spinning {
//!     fn now(&self) -> Instant {
//!         Instant::ZERO + self.0.elapsed()
//!     }
//!
//!     // With no timer interrupt, sleepers wake only once every task is waiting.
//!     fn set_alarm(&self, _deadline: Instant) {}
//!
//!     fn idle(&self, deadline: Instant) {
//!         while self.now() < deadline && !port::wake_pending() {}
//!         port::alarm();
//!     }
//! }
//!
//! let port = Spinning(std::time::Instant::now());
//! cokern::run_on(&port, || cokern::sleep(Duration::from_millis(1))).unwrap();
//! ```

use crate::error::Result;
use crate::kernel::{TaskId, scheduler};
use crate::platform::native;

#[cfg(any(target_arch = "arm", target_arch = "riscv32", target_arch = "riscv64"))]
pub use crate::arch::guard_main_stack;
pub use crate::platform::Port;
#[cfg(any(target_arch = "arm", target_arch = "riscv32", target_arch = "riscv64"))]
pub(crate) use crate::pool::overflow::overflowed;
pub use crate::pool::overflow::{Overflow, overflow_at};

/// Tells the kernel that the alarm has rung. It reads the clock at the next switch.
#[inline]
pub fn alarm() {
    native::request_poll(scheduler());
}

/// Whether there has been an alarm or a wake since the kernel decided to idle.
#[inline]
pub fn wake_pending() -> bool {
    native::is_wake_pending(scheduler())
}

/// The id and name of the task that is running, or was interrupted. It takes no lock, so a fault
/// handler may call it.
pub fn running_task() -> Option<(TaskId, &'static str)> {
    scheduler().current().map(|task| (task.id(), task.name()))
}

/// Says how to put a guard below a stack, on a CPU with an MMU and without `std`. Until this has
/// been called there, taking a stack fails with `NoGuard`. Elsewhere it does nothing.
///
/// `unmap` is called once for each stack, in a critical section, with a guard's start and length.
///
/// # Safety
///
/// Once `unmap` has returned `Ok`, touching those bytes faults; or no stack ever overflows.
pub unsafe fn guard_stacks_with(unmap: fn(*mut u8, usize) -> Result<()>) {
    native::guard_stacks_with(unmap);
}

/// Calls `sleep` with interrupts masked, unless a wake has come, so that none is slept through.
#[cfg(any(target_arch = "arm", target_arch = "riscv32", target_arch = "riscv64"))]
#[inline(always)]
pub(crate) fn sleep_unless_woken(sleep: impl FnOnce()) {
    crate::arch::masked(|| {
        if !wake_pending() {
            sleep();
        }
    });
}
