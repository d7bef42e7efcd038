//! The time limit of one libc call.

use crate::task::{Outcome, code_of, park};
use cokern::{Duration, Instant};
use std::ffi::c_int;
use std::io;

/// How often to try again for something that raises no event.
pub const RETRY: Duration = Duration::from_millis(1);

/// How long a call may wait in all, however often it parks.
pub struct Patience {
    limit: Option<Duration>,
    /// Set by the first wait, since most calls never need the clock.
    deadline: Option<Instant>,
}

impl Patience {
    /// `None` is for ever.
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, deadline: None }
    }

    /// As `poll` takes it: a negative number is for ever.
    pub fn of_milliseconds(limit: c_int) -> Self {
        Self::new(u64::try_from(limit).ok().map(Duration::from_millis))
    }

    /// The time that is left.
    pub fn remaining(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline - Instant::now()).or(self.limit)
    }

    /// Parks in `block`. Fails with `EAGAIN` when the time is up, which tells that from the
    /// `ETIMEDOUT` of an enclosing `cokern::timeout`.
    #[inline]
    pub fn park(&mut self, block: impl FnOnce() -> cokern::Result<()>) -> Outcome<()> {
        let Some(limit) = self.limit else {
            return park(block);
        };
        let now = Instant::now();
        let deadline = *self.deadline.get_or_insert(now + limit);
        if deadline <= now {
            return Err(libc::EAGAIN);
        }
        match park(|| cokern::timeout(deadline - now, block)) {
            Err(libc::ETIMEDOUT) if deadline <= Instant::now() => Err(libc::EAGAIN),
            outcome => outcome,
        }
    }

    /// [`park`](Self::park), in a wait for descriptors that takes a deadline.
    #[inline]
    pub fn watch(&mut self, wait: impl FnOnce(Instant) -> io::Result<bool>) -> Outcome<()> {
        let deadline = match self.limit {
            Some(limit) => *self.deadline.get_or_insert_with(|| Instant::now() + limit),
            None => Instant::MAX,
        };
        match park(|| Ok(wait(deadline)))? {
            Ok(true) => Ok(()),
            Ok(false) => Err(libc::EAGAIN),
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => Ok(()),
            Err(error) => match error.downcast() {
                Ok(interruption) => Err(code_of(interruption)),
                // epoll has refused a descriptor.
                Err(_) => self.pause(),
            },
        }
    }

    /// Parks for a moment, where there is no event to wait for.
    pub fn pause(&mut self) -> Outcome<()> {
        self.park(|| cokern::sleep(RETRY))
    }
}

/// `None` if libc would refuse it.
pub fn duration_of(time: &libc::timespec) -> Option<Duration> {
    let nanoseconds = u32::try_from(time.tv_nsec).ok().filter(|&count| count < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanoseconds))
}

/// A duration as libc takes it.
pub fn timespec_of(duration: Duration) -> libc::timespec {
    let tv_sec = duration.as_secs().try_into().unwrap_or(libc::time_t::MAX);
    libc::timespec { tv_sec, tv_nsec: duration.subsec_nanos().into() }
}
