//! Waiting for any of several descriptors.

use crate::task::{Outcome, take_turns};
use crate::time_limit::TimeLimit;
use cokern::io::Interest;
use libc::{POLLERR, POLLHUP, POLLOUT, POLLWRBAND, POLLWRNORM, c_short, pollfd};

/// What to wait for, for a change in `poll`'s `events`. An error or a hang-up ends either wait.
fn interests(events: c_short) -> impl Iterator<Item = Interest> {
    const WRITING: c_short = POLLOUT | POLLWRNORM | POLLWRBAND;
    let writes = events & WRITING != 0;
    let reads = !writes || events & !(WRITING | POLLERR | POLLHUP) != 0;
    [reads.then_some(Interest::Read), writes.then_some(Interest::Write)].into_iter().flatten()
}

/// Calls `probe`, which must not block, until it counts something or the time is up.
///
/// In between it parks until there is news of a descriptor that `wanted` lists, or only for a
/// moment if it `must_probe_often`. The answer is always the probe's, and so libc's own.
pub fn wait_for_any<W: IntoIterator<Item = pollfd>>(
    mut probe: impl FnMut() -> Outcome,
    wanted: impl Fn() -> W,
    time_limit: &mut TimeLimit,
    must_probe_often: bool,
) -> Outcome {
    take_turns()?;
    loop {
        match probe()? {
            0 if time_limit.remaining().is_none_or(|time| !time.is_zero()) => {}
            count => return Ok(count),
        }
        let outcome =
            if must_probe_often { time_limit.pause() } else { wait_for_news(wanted(), time_limit) };
        match outcome {
            Ok(()) | Err(libc::EAGAIN) => {}
            Err(code) => return Err(code),
        }
    }
}

#[cfg(feature = "interpose")]
fn wait_for_news(
    wanted: impl IntoIterator<Item = pollfd>,
    time_limit: &mut TimeLimit,
) -> Outcome<()> {
    use crate::descriptor::{self, Descriptor};
    let waits = wanted.into_iter().flat_map(|wanted| {
        interests(wanted.events)
            .filter_map(move |interest| Some((Descriptor::get(wanted.fd)?, interest)))
    });
    with_slice(waits, |waits| descriptor::wait_for_news(waits, time_limit))
}

/// Without hooks nobody hears of a `close`, so each wait takes its descriptors to be new ones.
#[cfg(not(feature = "interpose"))]
fn wait_for_news(
    wanted: impl IntoIterator<Item = pollfd>,
    time_limit: &mut TimeLimit,
) -> Outcome<()> {
    use cokern::io::{Watch, wait_for_any};
    let waits = wanted.into_iter().filter(|wanted| wanted.fd >= 0).flat_map(|wanted| {
        // SAFETY: the probe has just found it open, and it is not used once the wait has begun.
        let watch = Watch::new(unsafe { std::os::fd::BorrowedFd::borrow_raw(wanted.fd) });
        interests(wanted.events).map(move |interest| (watch, interest))
    });
    with_slice(waits, |waits| time_limit.watch(|deadline| wait_for_any(waits, deadline)))
}

/// Collects the items. Most often there is one, which takes no heap.
#[inline]
fn with_slice<T, R>(items: impl Iterator<Item = T>, action: impl FnOnce(&[T]) -> R) -> R {
    let mut items = items.peekable();
    match items.next() {
        Some(only) if items.peek().is_none() => action(&[only]),
        first => action(&first.into_iter().chain(items).collect::<Vec<_>>()),
    }
}
