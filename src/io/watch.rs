//! Waiting for a borrowed descriptor.

use super::Interest;
use crate::clock::sleep_until;
use crate::error::Result;
use crate::interruption::checkpoint;
use crate::ports::linux::reactor::{self, Reactor};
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
    /// `patience` is asked if there is to be a wait: past that long, the result is `WouldBlock`.
    /// Every few calls begin with a [`checkpoint`], so that a busy descriptor starves no task.
    /// If the call is interrupted, `operation` has not succeeded.
    #[inline(always)]
    pub fn perform<T>(
        self,
        interest: Interest,
        patience: impl FnOnce() -> Option<Duration>,
        mut operation: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        if !scheduler().attention.permits_switch() {
            give_way()?;
        }
        let mut is_untried = !self.may_be_ready(interest);
        if !is_untried && let Some(outcome) = attempt(&mut operation) {
            return outcome;
        }
        let deadline = patience().map_or(Instant::MAX, |patience| Instant::now() + patience);
        loop {
            let failure = match self.wait(interest, deadline) {
                Ok(true) => None,
                Ok(false) if is_untried => Some(Errno::AGAIN.into()),
                Err(error) if is_untried && error.raw_os_error().is_none() => Some(error),
                Ok(false) => return Err(Errno::AGAIN.into()),
                Err(error) => return Err(error),
            };
            // Even after a failure: epoll may not have been asked since the data came.
            if let Some(outcome) = attempt(&mut operation).or(failure.map(Err)) {
                return outcome;
            }
            is_untried = false;
        }
    }

    /// False if the descriptor was found not ready, and epoll has not reported it since.
    #[inline(always)]
    pub fn may_be_ready(self, interest: Interest) -> bool {
        let entry = reactor::current().and_then(|epoll| epoll.find(self.descriptor, self.key.0));
        entry.is_none_or(|entry| entry.may_be_ready(interest))
    }

    /// Says that a TCP read has just returned less than was asked for, so that the next
    /// [`perform`](Self::perform) waits without trying first.
    ///
    /// Other streams can stop short with data left, as a Unix socket does at a passed descriptor.
    #[inline(always)]
    pub fn note_short_read(self) {
        if let Some(entry) =
            reactor::current().and_then(|epoll| epoll.find(self.descriptor, self.key.0))
        {
            entry.note_short_read();
        }
    }

    /// [`wait_for_any`], for one descriptor and with no allocation.
    #[inline]
    pub fn wait(self, interest: Interest, deadline: Instant) -> io::Result<bool> {
        match reactor::current() {
            Some(reactor) => park(reactor, &[(self, interest)], &[record()], deadline),
            None => wait_without_epoll(&[(self, interest)], deadline),
        }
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
pub fn wait_for_any(waits: &[(Watch<'_>, Interest)], deadline: Instant) -> io::Result<bool> {
    let Some(reactor) = reactor::current() else {
        return wait_without_epoll(waits, deadline);
    };
    let records: Vec<Waiter> = (0..waits.len().max(1)).map(|_| record()).collect();
    park(reactor, waits, &records, deadline)
}

#[inline(always)]
fn record() -> Waiter {
    Waiter::new(scheduler().current(), Some(WaitReason::Io))
}

/// `records` are new, one for each of `waits` and at least one.
#[inline(always)]
fn park(
    reactor: &Reactor,
    waits: &[(Watch<'_>, Interest)],
    records: &[Waiter],
    deadline: Instant,
) -> io::Result<bool> {
    let scheduler = scheduler();
    if deadline != Instant::MAX && deadline <= scheduler.now() {
        return Ok(false);
    }
    for (watch, _) in waits {
        reactor.register(watch.descriptor, watch.key.0)?;
    }
    let entries =
        || waits.iter().filter_map(|(watch, _)| reactor.entry(watch.descriptor.as_raw_fd()));
    let closings = || entries().fold(0, |sum: u32, entry| sum.wrapping_add(entry.closings.get()));
    let (closings_before, timer) = (closings(), record());
    reactor.count_wait(1);
    // SAFETY: the records are new and stay borrowed, and `park` unlinks them.
    let outcome = unsafe {
        for ((entry, (_, interest)), record) in entries().zip(waits).zip(records) {
            entry.line_for(*interest).enlist(record, &());
        }
        records[1..].iter().for_each(|record| records[0].add_sibling(record));
        if deadline != Instant::MAX {
            timer.set_deadline(deadline);
            records[0].add_sibling(&timer);
            scheduler.arm(&timer);
        }
        scheduler.park(&records[0], scheduler.current())
    };
    reactor.count_wait(-1);
    if closings() != closings_before {
        return Err(Errno::BADF.into());
    }
    outcome?;
    Ok(!timer.has_won())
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
        waits.iter().map(|(watch, interest)| poll_request(watch.descriptor, *interest)).collect();
    let limit = Timespec::try_from(deadline - now).ok().filter(|_| deadline != Instant::MAX);
    match poll(&mut descriptors, limit.as_ref()) {
        Err(Errno::INTR) => Ok(true),
        outcome => Ok(outcome? > 0),
    }
}

pub(super) fn poll_request(descriptor: BorrowedFd<'_>, interest: Interest) -> PollFd<'_> {
    let flags = match interest {
        Interest::Read => PollFlags::IN,
        Interest::Write => PollFlags::OUT,
    };
    PollFd::from_borrowed_fd(descriptor, flags)
}

/// The outcome of `operation`, unless it would block.
#[inline(always)]
fn attempt<T>(operation: &mut impl FnMut() -> io::Result<T>) -> Option<io::Result<T>> {
    loop {
        match operation() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            outcome => return Some(outcome),
        }
    }
}

/// A thread with no scheduler has no budget, and a task that unwinds must not switch.
#[cold]
fn give_way() -> Result<()> {
    match scheduler().try_task() {
        Some(_) if !scheduler().outside.caller_is_unwinding() => checkpoint(),
        _ => Ok(()),
    }
}
