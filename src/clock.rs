//! Reading the clock, and waiting for it.

use crate::error::Result;
use crate::interruption::checkpoint;
use crate::kernel::platform::{Native, Platform};
use crate::kernel::{Timer, WaitReason, scheduler};
use crate::time::Instant;
use core::time::Duration;

impl Instant {
    /// The time on the running port's clock. An interrupt handler may call it.
    ///
    /// # Panics
    ///
    /// Without `std`, if no scheduler is running. With `std` it then reads the host's clock.
    #[inline]
    pub fn now() -> Self {
        Native::now_anywhere()
    }

    /// The time since `self`, or zero if that is still to come.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }
}

/// Waits for at least `duration`. For zero, it is a [`checkpoint`].
///
/// Like every wait, it fails with `Cancelled` or `TimedOut` if it is interrupted.
///
/// ```
/// use cokern::{Duration, Instant, sleep};
///
/// let woke_at = cokern::sim::run(|| sleep(Duration::from_secs(2)).map(|()| Instant::now()));
/// assert_eq!(woke_at, Ok(Instant::from_micros(2_000_000)));
/// ```
#[inline]
pub fn sleep(duration: Duration) -> Result<()> {
    if duration.is_zero() {
        return checkpoint();
    }
    Timer::wait_until(scheduler().now_in_task() + duration, WaitReason::Sleep)
}

/// Waits until `deadline`. Tasks with the same deadline wake in the order that they went to sleep.
/// If it has passed, this is a [`checkpoint`]. It fails as [`sleep`] does.
///
/// ```
/// use cokern::{Duration, Instant, sleep_until};
///
/// cokern::run(|| sleep_until(Instant::now() + Duration::from_millis(1)))?;
/// # Ok::<_, cokern::Error>(())
/// ```
#[inline]
pub fn sleep_until(deadline: Instant) -> Result<()> {
    if deadline <= scheduler().now_in_task() {
        return checkpoint();
    }
    Timer::wait_until(deadline, WaitReason::Sleep)
}

/// Ticks at a fixed period, without drift: each tick is due a whole number of periods after the
/// start, however late the one before it was taken.
///
/// ```
/// use cokern::{Duration, Ticker, sleep};
///
/// cokern::sim::run(|| {
///     let mut ticker = Ticker::new(Duration::from_millis(10));
///     sleep(Duration::from_millis(35))?;
///     assert_eq!(ticker.tick(), Ok(2));
///     cokern::Result::<()>::Ok(())
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ticker {
    /// When the next tick is due, kept in nanoseconds so that any period stays exact.
    next: Duration,
    period: Duration,
}

impl Ticker {
    /// A ticker whose first tick is one `period` from now. With a zero period it never waits.
    pub fn new(period: Duration) -> Self {
        let next = (Instant::now() - Instant::ZERO).saturating_add(period);
        Self { next, period }
    }

    /// When the next tick is due.
    pub fn deadline(&self) -> Instant {
        Instant::ZERO + self.next
    }

    /// Waits for the next tick, and returns how many were missed because the caller came late.
    /// Those are skipped, not delivered in a burst.
    ///
    /// If the wait is interrupted, the tick is still to come.
    pub fn tick(&mut self) -> Result<u32> {
        sleep_until(self.deadline())?;
        let late = (Instant::now() - Instant::ZERO).saturating_sub(self.next);
        let mut missed = 0;
        if late >= self.period && !self.period.is_zero() {
            missed = u32::try_from(late.as_nanos() / self.period.as_nanos()).unwrap_or(u32::MAX);
        }
        self.next = self
            .next
            .saturating_add(self.period.saturating_mul(missed))
            .saturating_add(self.period);
        Ok(missed)
    }
}
