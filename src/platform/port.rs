//! What the kernel needs from the machine.

use crate::time::Instant;

/// A clock, an alarm, and a way to sleep. See the [module](crate::port) for an example.
///
/// # Safety
///
/// - No method blocks in cokern, starts a task or unwinds. User code that a method calls, such
///   as an idle hook, runs with interrupts masked, which makes any such attempt a panic.
/// - Without `std` there is one scheduler. While this port runs it, no other thread or core uses
///   cokern, apart from the calls in [`remote`](crate::remote) that do not block; and `now` is
///   sound to call from an interrupt handler.
pub unsafe trait Port {
    /// The time. It never goes back.
    fn now(&self) -> Instant;

    /// Arranges for [`alarm`](crate::port::alarm) to be called once `deadline` is reached, even if
    /// it has been already. Early calls are harmless. This replaces the last alarm, and
    /// [`Instant::MAX`] means none.
    ///
    /// With `std` the kernel reads the clock by itself, and this may do nothing.
    fn set_alarm(&self, deadline: Instant);

    /// Sleeps until `deadline`, for which the alarm is set, or until a wake. It may return early.
    ///
    /// On bare metal: mask interrupts, sleep unless [`wake_pending`](crate::port::wake_pending),
    /// and unmask them.
    fn idle(&self, deadline: Instant);

    /// Looks for events without sleeping, and returns the time up to which timers are due.
    /// The kernel calls it every few switches, and after `idle`.
    #[cfg(feature = "std")]
    fn poll(&self) -> Instant {
        self.now()
    }

    /// A recent time, if that is cheaper to read than the exact one. It stamps a task's birth.
    #[cfg(feature = "std")]
    fn coarse_now(&self) -> Instant {
        self.now()
    }

    /// What another thread calls to end the current or the next `idle`.
    #[cfg(feature = "std")]
    fn waker(&self) -> core::task::Waker {
        core::task::Waker::noop().clone()
    }

    /// Whether a task is waiting for an event of the port's own, which rules out a deadlock.
    #[cfg(feature = "std")]
    fn expects_events(&self) -> bool {
        false
    }
}
