//! `poll`, `select` and `epoll_wait`.

use super::serve;
use crate::readiness::wait_for_any;
use crate::task::{Outcome, outcome};
use crate::time::duration_of;
use crate::time_limit::TimeLimit;
use libc::{c_int, c_short, c_ulong, epoll_event, fd_set, nfds_t, pollfd, sigset_t};
use libc::{timespec, timeval};
use std::time::Duration;
use std::{ptr, slice};

const NO_TIME: timespec = timespec { tv_sec: 0, tv_nsec: 0 };

/// The events that a descriptor has now.
pub fn ready(number: c_int, events: c_short) -> c_short {
    let mut entry = pollfd { fd: number, events, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { poll::real(&mut entry, 1, 0) };
    entry.revents
}

/// `None` for a time that libc would refuse.
unsafe fn time_limit_of(limit: *const timespec) -> Option<TimeLimit> {
    // SAFETY: it is null or a time.
    match unsafe { limit.as_ref() } {
        None => Some(TimeLimit::new(None)),
        Some(limit) => Some(TimeLimit::new(Some(duration_of(limit)?))),
    }
}

/// A signal that only `mask` lets through raises no event, so with one, the probes are frequent.
unsafe fn wait_for_entries(
    entries: *mut pollfd,
    count: nfds_t,
    mut time_limit: TimeLimit,
    mask: *const sigset_t,
) -> Outcome {
    // SAFETY: the arguments are the caller's, and the entries are read only after a good probe.
    unsafe {
        let probe = || match mask.is_null() {
            true => outcome(poll::real(entries, count, 0)),
            false => outcome(ppoll::real(entries, count, &NO_TIME, mask)),
        };
        let wanted = || (0..count as usize).map(|index| entries.add(index).read());
        wait_for_any(probe, wanted, &mut time_limit, !mask.is_null())
    }
}

/// One of `select`'s sets, which may be longer or shorter than an `fd_set`.
struct Set {
    words: *mut c_ulong,
    asked: Vec<c_ulong>,
    event: c_short,
}

impl Set {
    const BITS: usize = c_ulong::BITS as usize;

    unsafe fn new(set: *mut fd_set, count: usize, event: c_short) -> Self {
        let words = set.cast::<c_ulong>();
        let asked = match set.is_null() {
            true => Vec::new(),
            // SAFETY: the caller's set has that many bits.
            false => unsafe { slice::from_raw_parts(words, count.div_ceil(Self::BITS)) }.to_vec(),
        };
        Self { words, asked, event }
    }

    /// Undoes what a probe has done to it.
    unsafe fn restore(&self) {
        for (index, &word) in self.asked.iter().enumerate() {
            // SAFETY: it was read from there.
            unsafe { self.words.add(index).write(word) };
        }
    }

    fn event_of(&self, number: usize) -> c_short {
        let word = self.asked.get(number / Self::BITS).unwrap_or(&0);
        if word >> (number % Self::BITS) & 1 != 0 { self.event } else { 0 }
    }
}

unsafe fn wait_for_sets(
    count: c_int,
    [read, write, except]: [*mut fd_set; 3],
    time_limit: &mut TimeLimit,
    mask: *const sigset_t,
) -> Option<Outcome> {
    // Programs pass the process's limit with ordinary sets, and the kernel looks no further than
    // the descriptors that are open.
    let mut bits = usize::try_from(count).ok()?;
    if bits > libc::FD_SETSIZE {
        bits = bits.min(table_size()?.max(libc::FD_SETSIZE));
    }
    // SAFETY: the arguments are the caller's.
    unsafe {
        let sets = [(read, libc::POLLIN), (write, libc::POLLOUT), (except, libc::POLLPRI)]
            .map(|(set, event)| Set::new(set, bits, event));
        let restore = || sets.iter().for_each(|set| set.restore());
        let probe = || {
            restore();
            outcome(pselect::real(count, read, write, except, &NO_TIME, mask))
        };
        let entry = |number: usize| {
            let events = sets.iter().fold(0, |events, set| events | set.event_of(number));
            (events != 0).then_some(pollfd { fd: number as c_int, events, revents: 0 })
        };
        let wanted = || (0..bits).filter_map(entry);
        Some(wait_for_any(probe, wanted, time_limit, !mask.is_null()).inspect_err(|_| restore()))
    }
}

/// How many descriptors the kernel has made room for in this process.
fn table_size() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/thread-self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("FDSize:"))?.trim().parse().ok()
}

/// Unlike the others, `select` says how much of the time is left.
unsafe fn select_in_task(
    count: c_int,
    sets: [*mut fd_set; 3],
    time: *mut timeval,
) -> Option<Outcome> {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let limit = match time.as_ref() {
            None => None,
            Some(time) => Some(
                Duration::from_secs(time.tv_sec.try_into().ok()?)
                    .saturating_add(Duration::from_micros(time.tv_usec.try_into().ok()?)),
            ),
        };
        let mut time_limit = TimeLimit::new(limit);
        let outcome = wait_for_sets(count, sets, &mut time_limit, ptr::null())?;
        if let Some(left) = time_limit.remaining() {
            time.write(timeval {
                tv_sec: left.as_secs() as _,
                tv_usec: left.subsec_micros().into(),
            });
        }
        Some(outcome)
    }
}

unsafe fn wait_for_events(
    epoll: c_int,
    (events, room): (*mut epoll_event, c_int),
    mut time_limit: TimeLimit,
    mask: *const sigset_t,
) -> Outcome {
    let will_wait = time_limit.remaining() != Some(Duration::ZERO);
    // SAFETY: the arguments are the caller's.
    let probe = || match outcome(unsafe { epoll_wait::real(epoll, events, room, 0) })? {
        // With no time to wait, `epoll_pwait` would not look for signals.
        // SAFETY: as above.
        0 if will_wait && !mask.is_null() => unsafe {
            outcome(ppoll::real(ptr::null_mut(), 0, &NO_TIME, mask))
        },
        count => Ok(count),
    };
    let wanted = || [pollfd { fd: epoll, events: libc::POLLIN, revents: 0 }];
    wait_for_any(probe, wanted, &mut time_limit, !mask.is_null())
}

hooks! {
    fn poll(entries: *mut pollfd, count: nfds_t, limit: c_int) -> c_int = |plain| serve(plain, || {
        Some(wait_for_entries(entries, count, TimeLimit::of_milliseconds(limit), ptr::null()))
    });

    fn ppoll(entries: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t)
        -> c_int =
        |plain| serve(plain, || Some(wait_for_entries(entries, count, time_limit_of(limit)?, mask)));

    fn select(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        except: *mut fd_set,
        limit: *mut timeval,
    ) -> c_int = |plain| serve(plain, || select_in_task(count, [read, write, except], limit));

    fn pselect(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        except: *mut fd_set,
        limit: *const timespec,
        mask: *const sigset_t,
    ) -> c_int = |plain| serve(plain, || {
        wait_for_sets(count, [read, write, except], &mut time_limit_of(limit)?, mask)
    });

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, room: c_int, limit: c_int) -> c_int =
        |plain| serve(plain, || {
            let time_limit = TimeLimit::of_milliseconds(limit);
            Some(wait_for_events(epoll, (events, room), time_limit, ptr::null()))
        });

    fn epoll_pwait(
        epoll: c_int,
        events: *mut epoll_event,
        room: c_int,
        limit: c_int,
        mask: *const sigset_t,
    ) -> c_int = |plain| serve(plain, || {
        Some(wait_for_events(epoll, (events, room), TimeLimit::of_milliseconds(limit), mask))
    });

    fn epoll_pwait2(
        epoll: c_int,
        events: *mut epoll_event,
        room: c_int,
        limit: *const timespec,
        mask: *const sigset_t,
    ) -> c_int = |plain| serve(plain, || {
        Some(wait_for_events(epoll, (events, room), time_limit_of(limit)?, mask))
    });
}
