//! Points in time.

use core::ops::{Add, AddAssign, Sub, SubAssign};
use core::time::Duration;

/// A point on the port's clock, in microseconds. Arithmetic saturates: it never wraps or panics.
///
/// ```
/// use cokern::{Duration, Instant};
///
/// assert_eq!(Instant::ZERO - Duration::from_secs(1), Instant::ZERO);
/// assert_eq!(Instant::from_micros(1500) - Instant::ZERO, Duration::from_micros(1500));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// Where the clock began.
    pub const ZERO: Self = Self(0);
    /// The end of time. To a port it means "no deadline".
    pub const MAX: Self = Self(u64::MAX);

    /// The instant `micros` microseconds after [`ZERO`](Self::ZERO).
    #[inline]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since [`ZERO`](Self::ZERO).
    #[inline]
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    #[inline]
    pub const fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// Rounds up, so that a deadline is never early.
#[inline]
const fn whole_micros(duration: Duration) -> u64 {
    let fraction = duration.subsec_nanos().div_ceil(1000) as u64;
    duration.as_secs().saturating_mul(1_000_000).saturating_add(fraction)
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_micros(duration)))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_micros(duration)))
    }
}

impl AddAssign<Duration> for Instant {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Instant {
    #[inline]
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}
