//! Waiting for a borrowed descriptor.

use super::Interest;
use crate::clock::sleep_until;
use crate::error::{Error, Result};
use crate::interruption::{checkpoint, note_new_turn, turn_is_over};
use crate::ports::linux::reactor::{self, Entry, Reactor};
use crate::sched::{WaitReason, Waiter, scheduler};
use crate::time::Instant;
use core::sync::atomic::{AtomicU64, Ordering};
use core::time::Duration;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::vec::Vec;

/// On a port with no epoll, such as `sim`, a waiting task looks again this often.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// After a wake, this many calls spend none of the scheduler's budget. A checkpoint between a
/// request and its answer would send the answer to the back of the line.
const CALLS_PER_WAKE: u32 = 4;

/// Tells one owner of a descriptor number from the next, on every thread and in every run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key(pub(super) u64);

impl Key {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The watch of the one descriptor that this key was made for.
    #[inline(always)]
    pub(crate) fn watch(self, descriptor: BorrowedFd<'_>) -> Watch<'_> {
        Watch { descriptor, key: self }
    }
}

/// A way to wait for a descriptor that other code owns. Its flags are left alone.
///
/// Keep one watch, or copies of it, for as long as the descriptor is open: each new one is
/// registered with epoll anew. It works on any thread, and needs no clean-up.
///
/// ```
/// use cokern::io::{Interest, Watch};
/// use std::io::{Read, Write};
/// use std::os::{fd::AsFd, unix::net::UnixStream};
///
/// let (mut near, far) = UnixStream::pair()?;
/// far.set_nonblocking(true)?;
/// std::thread::spawn(move || near.write_all(b"!"));
/// let watch = Watch::new(far.as_fd());
/// let count = cokern::run(|| watch.perform(Interest::Read, || None, || (&far).read(&mut [0])))?;
/// assert_eq!(count, 1);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Watch<'fd> {
    pub(super) descriptor: BorrowedFd<'fd>,
    pub(super) key: Key,
}

impl<'fd> Watch<'fd> {
    /// Makes no system call.
    pub fn new(descriptor: BorrowedFd<'fd>) -> Self {
        Key::new().watch(descriptor)
    }

    /// Calls `operation`, which must not block, until it fails with neither `WouldBlock` nor
    /// `Interrupted`. In between it waits, and a call that is known to be futile is not made.
    ///
    /// `patience`, which must not block either, is asked if there is to be a wait: past that
    /// long, the result is `WouldBlock`.
    /// Every few calls begin with a [`checkpoint`], so that a busy descriptor starves no task.
    /// If the call is interrupted, `operation` has not succeeded.
    #[inline(always)]
    pub fn perform<T>(
        self,
        interest: Interest,
        patience: impl FnOnce() -> Option<Duration>,
        operation: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        self.perform_and_learn(interest, patience, operation, |_| false)
    }

    /// `is_short` says whether a result calls for [`note_short_read`](Self::note_short_read).
    ///
    /// Only the two common cases are here: a call that works, and a wait that is known to be needed.
    #[inline(always)]
    pub(crate) fn perform_and_learn<T, E: Into<io::Error>>(
        self,
        interest: Interest,
        patience: impl FnOnce() -> Option<Duration>,
        mut operation: impl FnMut() -> Result<T, E>,
        is_short: impl FnOnce(&T) -> bool,
    ) -> io::Result<T> {
        // A write is rarely futile, so it is not worth the look.
        let known = if interest == Interest::Read { self.find() } else { None };
        let outcome = match known {
            Some((_, entry)) if !entry.may_be_ready(interest) => {
                let deadline = deadline_of(patience());
                // `patience` is user code: in a `Coroutine`, it may have outlasted that reactor.
                let Some((reactor, entry)) =
                    self.find().filter(|(_, entry)| !entry.may_be_ready(interest))
                else {
                    return self.persist(interest, Errno::INTR.into(), deadline, operation);
                };
                match park(reactor, &[(entry, self, interest)], &[record()], deadline) {
                    Ok(true) => operation().map_err(|error| (error, deadline)),
                    failure => return last_try(entry, failure, operation),
                }
            }
            _ => {
                spend_call()?;
                operation().map_err(|error| (error, deadline_of(patience())))
            }
        };
        let (value, known) = match outcome {
            Ok(value) => (value, known),
            Err((error, deadline)) => {
                (self.persist(interest, error.into(), deadline, operation)?, self.find())
            }
        };
        if let Some((_, entry)) = known.filter(|_| is_short(&value)) {
            entry.note_short_read();
        }
        Ok(value)
    }

    /// Goes on from a call that has failed with `error`.
    #[inline(never)]
    fn persist<T, E: Into<io::Error>>(
        self,
        interest: Interest,
        mut error: io::Error,
        deadline: Instant,
        mut operation: impl FnMut() -> Result<T, E>,
    ) -> io::Result<T> {
        loop {
            match error.kind() {
                ErrorKind::Interrupted => {}
                ErrorKind::WouldBlock if self.wait(interest, deadline)? => {}
                ErrorKind::WouldBlock => return Err(Errno::AGAIN.into()),
                _ => return Err(error),
            }
            match operation() {
                Ok(value) => return Ok(value),
                Err(next) => error = next.into(),
            }
        }
    }

    #[inline(always)]
    fn find<'a>(self) -> Option<(&'a Reactor, &'a Entry)> {
        let reactor = reactor::current()?;
        Some((reactor, reactor.find(self.descriptor, self.key.0)?))
    }

    /// False if the descriptor was found not ready, and epoll has not reported it since.
    #[inline(always)]
    pub fn may_be_ready(self, interest: Interest) -> bool {
        self.find().is_none_or(|(_, entry)| entry.may_be_ready(interest))
    }

    /// Says that a TCP read has just returned less than was asked for, so that the next
    /// [`perform`](Self::perform) waits without trying first.
    ///
    /// Other streams can stop short with data left, as a Unix socket does at a passed descriptor.
    /// So can TCP, once its urgent data is read out of band.
    #[inline(always)]
    pub fn note_short_read(self) {
        if let Some((_, entry)) = self.find() {
            entry.note_short_read();
        }
    }

    /// [`wait_for_any`], for one descriptor and with no allocation.
    #[inline]
    pub fn wait(self, interest: Interest, deadline: Instant) -> io::Result<bool> {
        let Some(reactor) = reactor::current() else {
            return wait_without_epoll(&[(self, interest)], deadline);
        };
        let entry = reactor.register(self.descriptor, self.key.0)?;
        park(reactor, &[(entry, self, interest)], &[record()], deadline)
    }

    /// Says that the descriptor is about to be closed or replaced. Every wait for its number on
    /// this thread fails with `EBADF`, even one that was woken and has not run yet.
    pub fn close(self) {
        if let Some(reactor) = reactor::current() {
            reactor.close(self.descriptor.as_raw_fd());
        }
    }
}

impl AsFd for Watch<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor
    }
}

/// Waits until one of the descriptors may have become ready, and returns true; or until
/// `deadline`, and returns false. [`Instant::MAX`] is no deadline.
///
/// It waits for a change. So the caller must have found each of them not ready, by a system call
/// or by [`Watch::may_be_ready`], with no blocking call since; and must look again afterwards.
/// A descriptor that epoll refuses, such as a regular file, gives its error.
pub fn wait_for_any<'fd>(waits: &[(Watch<'fd>, Interest)], deadline: Instant) -> io::Result<bool> {
    let Some(reactor) = reactor::current() else {
        return wait_without_epoll(waits, deadline);
    };
    let register = |&(watch, interest): &(Watch<'fd>, Interest)| {
        Ok((reactor.register(watch.descriptor, watch.key.0)?, watch, interest))
    };
    match waits {
        // A record must be in some line, so this is one that nothing wakes.
        [] => park(
            reactor,
            &[(&Entry::new(), Watch::new(reactor.as_fd()), Interest::Read)],
            &[record()],
            deadline,
        ),
        [(watch, interest)] => watch.wait(*interest, deadline),
        [first, second] => {
            park(reactor, &[register(first)?, register(second)?], &[record(), record()], deadline)
        }
        _ => {
            let entries = waits.iter().map(register).collect::<io::Result<Vec<_>>>()?;
            let records: Vec<Waiter> = waits.iter().map(|_| record()).collect();
            park(reactor, &entries, &records, deadline)
        }
    }
}

#[inline(always)]
fn deadline_of(patience: Option<Duration>) -> Instant {
    patience.map_or(Instant::MAX, |patience| Instant::now() + patience)
}

#[inline(always)]
fn record() -> Waiter {
    Waiter::new(scheduler().current(), Some(WaitReason::Io))
}

/// `records` are new, one for each of `waits`, which is not empty.
#[inline(always)]
fn park(
    reactor: &Reactor,
    waits: &[(&Entry, Watch<'_>, Interest)],
    records: &[Waiter],
    deadline: Instant,
) -> io::Result<bool> {
    let scheduler = scheduler();
    if deadline != Instant::MAX && deadline <= scheduler.now() {
        return Ok(false);
    }
    let closings =
        || waits.iter().fold(0, |sum: u32, (entry, ..)| sum.wrapping_add(entry.closings.get()));
    let closings_before = closings();
    let mut timer = None;
    reactor.count_wait(1);
    // SAFETY: the records are new and stay borrowed, and `park` unlinks them.
    let outcome = unsafe {
        for ((entry, _, interest), record) in waits.iter().zip(records) {
            entry.enlist(*interest, record);
        }
        records[1..].iter().for_each(|record| records[0].add_sibling(record));
        if deadline != Instant::MAX {
            let timer = &*timer.insert(record());
            timer.set_deadline(deadline);
            records[0].add_sibling(timer);
            scheduler.arm(timer);
        }
        scheduler.park(&records[0], scheduler.current())
    };
    waits[0].0.fetch_successor();
    reactor.count_wait(-1);
    for ((entry, watch, interest), record) in waits.iter().zip(records) {
        if record.has_won() {
            entry.pass_on(watch.descriptor, *interest);
        }
    }
    let is_closed = closings() != closings_before;
    if is_closed || outcome.is_err() {
        return Err(failure_of(outcome.err().filter(|_| !is_closed)));
    }
    reactor.free_calls.set(CALLS_PER_WAKE);
    note_new_turn();
    Ok(!timer.as_ref().is_some_and(Waiter::has_won))
}

/// The error of a wait that was interrupted, or else whose descriptor was closed.
#[cold]
#[inline(never)]
fn failure_of(interruption: Option<Error>) -> io::Error {
    interruption.map_or(Errno::BADF.into(), Error::into)
}

#[cold]
fn wait_without_epoll(waits: &[(Watch<'_>, Interest)], deadline: Instant) -> io::Result<bool> {
    let now = Instant::now();
    if deadline <= now {
        return Ok(false);
    }
    if scheduler().try_task().is_some() {
        sleep_until(deadline.min(now + RETRY_INTERVAL))?;
        return Ok(true);
    }
    let mut descriptors: Vec<_> =
        waits.iter().map(|(watch, interest)| PollFd::new(watch, poll_flags(*interest))).collect();
    let limit = Timespec::try_from(deadline - now).ok().filter(|_| deadline != Instant::MAX);
    match poll(&mut descriptors, limit.as_ref()) {
        Err(Errno::INTR) => Ok(true),
        outcome => Ok(outcome? > 0),
    }
}

pub(super) fn poll_flags(interest: Interest) -> PollFlags {
    if interest == Interest::Read { PollFlags::IN } else { PollFlags::OUT }
}

/// After a wait has failed, tries the call that was thought futile: epoll may not have been asked
/// since the data came.
#[cold]
fn last_try<T, E: Into<io::Error>>(
    entry: &Entry,
    wait: io::Result<bool>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> io::Result<T> {
    let failure = match wait {
        Err(closed) if closed.raw_os_error().is_some() => return Err(closed),
        wait => wait.err().unwrap_or(Errno::AGAIN.into()),
    };
    // The next call then spends the budget, so that a loop is interrupted in the end.
    entry.hope();
    operation().map_err(E::into).map_err(|error| match error.kind() {
        ErrorKind::Interrupted | ErrorKind::WouldBlock => failure,
        _ => error,
    })
}

#[inline(always)]
fn spend_call() -> Result<()> {
    match reactor::current().map(|reactor| &reactor.free_calls) {
        Some(left) if left.get() > 0 => left.set(left.get() - 1),
        _ if turn_is_over() => give_way()?,
        _ => {}
    }
    Ok(())
}

/// A thread with no scheduler has no turns, and a task that unwinds must not switch.
#[cold]
fn give_way() -> Result<()> {
    note_new_turn();
    match scheduler().try_task() {
        Some(_) if !crate::env::is_unwinding() => checkpoint(),
        _ => Ok(()),
    }
}
