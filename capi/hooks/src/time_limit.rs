//! The time limit of one libc call.

use crate::task::{Outcome, code_of, park};
use cokern::{Duration, Instant};
use std::cell::Cell;
use std::ffi::c_int;
use std::io;

/// How often to try again for something that raises no event.
pub const RETRY: Duration = Duration::from_millis(1);

/// When a wait of `limit` from `now` ends.
///
/// Linux lets a thread's timers be late by its timer slack, so that one wake serves several. A
/// task's are rounded up to the same end.
#[inline]
pub fn deadline_after(now: Instant, limit: Duration) -> Instant {
    /// How soon a change of the slack is noticed.
    const FRESH: Duration = Duration::from_millis(100);
    thread_local!(static SLACK: Cell<Option<(Instant, u64)>> = const { Cell::new(None) });
    let known = SLACK.get().filter(|&(asked, _)| (asked..asked + FRESH).contains(&now));
    let (_, microseconds) = known.unwrap_or_else(|| {
        // SAFETY: this request takes no argument.
        let nanoseconds = unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
        let slack = (now, (nanoseconds / 1000).max(1) as u64);
        SLACK.set(Some(slack));
        slack
    });
    let rounded = (now + limit).as_micros().checked_next_multiple_of(microseconds);
    if limit.is_zero() { now } else { rounded.map_or(Instant::MAX, Instant::from_micros) }
}

/// How long a call may wait in all, however often it parks.
pub struct TimeLimit {
    limit: Option<Duration>,
    /// Set by the first wait, since most calls never need the clock.
    deadline: Option<Instant>,
}

impl TimeLimit {
    /// `None` is for ever.
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, deadline: None }
    }

    /// As `poll` takes it: a negative number is for ever.
    pub fn of_milliseconds(limit: c_int) -> Self {
        Self::new(u64::try_from(limit).ok().map(Duration::from_millis))
    }

    /// Starts the time, if nothing has, and returns when it is up.
    #[inline]
    pub fn begin(&mut self) -> Instant {
        match self.limit {
            Some(limit) => {
                *self.deadline.get_or_insert_with(|| deadline_after(Instant::now(), limit))
            }
            None => Instant::MAX,
        }
    }

    /// The time that is left.
    pub fn remaining(&self) -> Option<Duration> {
        let limit = self.limit?;
        Some(self.deadline.map_or(limit, |deadline| limit.min(deadline - Instant::now())))
    }

    /// Parks in `block`. Fails with `EAGAIN` when the time is up, which tells that from the
    /// `ETIMEDOUT` of an enclosing `cokern::timeout`.
    #[inline]
    pub fn park(&mut self, block: impl FnOnce() -> cokern::Result<()>) -> Outcome<()> {
        let Some(limit) = self.limit else {
            return park(block);
        };
        let now = Instant::now();
        let deadline = *self.deadline.get_or_insert_with(|| deadline_after(now, limit));
        if deadline <= now {
            return Err(libc::EAGAIN);
        }
        match park(|| cokern::__private::timeout_at(deadline, block)) {
            Err(libc::ETIMEDOUT) if deadline <= Instant::now() => Err(libc::EAGAIN),
            outcome => outcome,
        }
    }

    /// [`park`](Self::park), in a wait for descriptors that takes a deadline.
    #[inline]
    pub fn watch(&mut self, wait: impl FnOnce(Instant) -> io::Result<bool>) -> Outcome<()> {
        let deadline = self.begin();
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
