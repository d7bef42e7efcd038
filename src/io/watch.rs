//! Waiting for a borrowed descriptor.

use super::Interest;
use crate::clock::sleep_until;
use crate::error::Result;
use crate::interruption::{checkpoint, note_new_turn, turn_is_over};
use crate::kernel::{Timer, Wait, WaitReason, Waiter, scheduler};
use crate::platform::hosted::is_unwinding;
use crate::platform::linux::reactor::{self, Counts, Entry, Reactor};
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
/// request and its answer would send the answer to the back of the ready queue.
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
    #[inline]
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
    /// `timeout`, which must not block either, is asked if there is to be a wait: past that
    /// long, the result is `WouldBlock`.
    /// Every few calls begin with a [`checkpoint`], so that a busy descriptor starves no task.
    /// If the call is interrupted, `operation` has not succeeded.
    #[inline(always)]
    pub fn perform<T>(
        self,
        interest: Interest,
        timeout: impl FnOnce() -> Option<Duration>,
        operation: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        self.perform_and_learn(interest, timeout, operation, |_| false)
    }

    /// `is_short` says whether a result calls for [`note_short_read`](Self::note_short_read).
    #[inline(always)]
    pub(crate) fn perform_and_learn<T, E: Into<io::Error>>(
        self,
        interest: Interest,
        timeout: impl FnOnce() -> Option<Duration>,
        mut operation: impl FnMut() -> Result<T, E>,
        is_short: impl FnOnce(&T) -> bool,
    ) -> io::Result<T> {
        // A write is rarely futile, so it is not worth the look.
        let mut is_futile = interest == Interest::Read && !self.may_be_ready(interest);
        if !is_futile {
            spend_call()?;
        }
        let (mut timeout, mut deadline, mut failure) = (Some(timeout), Instant::MAX, None);
        loop {
            if !is_futile {
                match operation().map_err(E::into) {
                    Ok(value) => {
                        is_short(&value).then(|| self.note_short_read());
                        return Ok(value);
                    }
                    Err(error) => match error.kind() {
                        ErrorKind::Interrupted => continue,
                        ErrorKind::WouldBlock => failure.take().map_or(Ok(()), Err)?,
                        _ => return Err(error),
                    },
                }
            }
            if let Some(timeout) = timeout.take().and_then(|ask| ask()) {
                deadline = Instant::now() + timeout;
            }
            match self.wait(interest, deadline) {
                Ok(true) => {}
                outcome => failure = Some(self.allow_last_try(outcome.err(), is_futile)?),
            }
            is_futile = false;
        }
    }

    /// Fails as a wait has, unless the call was thought futile: epoll may not have been asked since
    /// the data came. Then this returns the error for if one more try finds nothing.
    #[cold]
    fn allow_last_try(self, error: Option<io::Error>, was_futile: bool) -> io::Result<io::Error> {
        let is_closed = error.as_ref().is_some_and(|error| error.raw_os_error().is_some());
        let error = error.unwrap_or(Errno::AGAIN.into());
        if is_closed || !was_futile {
            return Err(error);
        }
        // The next call then spends the budget, so that a loop is interrupted in the end.
        self.find().inspect(|entry| entry.hope());
        Ok(error)
    }

    #[inline]
    fn find<'a>(self) -> Option<&'a Entry> {
        reactor::current()?.find(self.descriptor, self.key.0)
    }

    /// False if the descriptor was found not ready, and epoll has not reported it since.
    #[inline]
    pub fn may_be_ready(self, interest: Interest) -> bool {
        self.find().is_none_or(|entry| entry.may_be_ready(interest))
    }

    /// Says that a TCP read has just returned less than was asked for, so that the next
    /// [`perform`](Self::perform) waits without trying first.
    ///
    /// Other streams can stop short with data left, as a Unix socket does at a passed descriptor.
    /// So can TCP, once its urgent data is read out of band.
    #[inline(always)]
    pub fn note_short_read(self) {
        if let Some(entry) = self.find() {
            entry.note_short_read();
        }
    }

    /// [`wait_for_any`], for one descriptor and with no allocation.
    #[inline(always)]
    pub fn wait(self, interest: Interest, deadline: Instant) -> io::Result<bool> {
        let Some(reactor) = reactor::current() else {
            return wait_without_epoll(&[(self, interest)], deadline);
        };
        park(reactor, &[Awaited::new(reactor, &(self, interest))?], Wait::waiters::<2>, deadline)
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
///
/// ```
/// use cokern::io::{Interest, Watch, wait_for_any};
/// use cokern::{Duration, Instant};
/// use std::os::{fd::AsFd, unix::net::UnixStream};
///
/// let (near, far) = UnixStream::pair()?;
/// let waits = [&near, &far].map(|end| (Watch::new(end.as_fd()), Interest::Read));
/// let soon = || Instant::now() + Duration::from_millis(1);
/// assert!(!cokern::run(|| wait_for_any(&waits, soon()))?);
/// # std::io::Result::Ok(())
/// ```
pub fn wait_for_any<'fd>(waits: &[(Watch<'fd>, Interest)], deadline: Instant) -> io::Result<bool> {
    let Some(reactor) = reactor::current() else {
        return wait_without_epoll(waits, deadline);
    };
    let awaited = |wait| Awaited::new(reactor, wait);
    match waits {
        [] if deadline <= Instant::now() => Ok(false),
        [] => Ok(Timer::wait_until(deadline, WaitReason::Io).map(|()| false)?),
        [(watch, interest)] => watch.wait(*interest, deadline),
        [one, other] => {
            park(reactor, &[awaited(one)?, awaited(other)?], Wait::waiters::<3>, deadline)
        }
        _ => {
            let all = waits.iter().map(awaited).collect::<io::Result<Vec<_>>>()?;
            park(
                reactor,
                &all,
                |wait| Vec::from_iter((0..=all.len()).map(|_| wait.waiter())),
                deadline,
            )
        }
    }
}

/// One descriptor of a wait.
struct Awaited<'a> {
    entry: &'a Entry,
    descriptor: BorrowedFd<'a>,
    interest: Interest,
    counts: Counts,
}

impl<'a> Awaited<'a> {
    #[inline]
    fn new(reactor: &'a Reactor, &(watch, interest): &(Watch<'a>, Interest)) -> io::Result<Self> {
        let entry = reactor.register(watch.descriptor, watch.key.0)?;
        Ok(Self { entry, descriptor: watch.descriptor, interest, counts: Counts::default() })
    }
}

/// `make_waiters` makes one for each of `awaited`, which is not empty, and one for the deadline.
#[inline(always)]
fn park<Waiters: AsRef<[Waiter]>>(
    reactor: &Reactor,
    awaited: &[Awaited<'_>],
    make_waiters: impl FnOnce(&Wait) -> Waiters,
    deadline: Instant,
) -> io::Result<bool> {
    let has_deadline = deadline != Instant::MAX;
    if has_deadline && deadline <= Instant::now() {
        return Ok(false);
    }
    let wait = Wait::begin(WaitReason::Io)?;
    let (waiters, timer) = (make_waiters(&wait), Timer::new(deadline));
    let waiters = &waiters.as_ref()[..awaited.len() + usize::from(has_deadline)];
    reactor.count_wait(1);
    // SAFETY: the waiters are new, each is linked, and their sources stay borrowed.
    let outcome = unsafe {
        for (it, waiter) in awaited.iter().zip(waiters) {
            it.entry.enlist(it.interest, waiter, &it.counts);
        }
        waiters.get(awaited.len()).inspect(|waiter| timer.enlist(waiter));
        wait.park(waiters)
    };
    reactor.count_wait(-1);
    let winner = outcome.map(|()| awaited.get(Waiter::winner(waiters)));
    if let Ok(Some(it)) = winner {
        it.entry.prefetch_next_reader();
        it.entry.pass_on(it.descriptor, it.interest);
    }
    if awaited.iter().any(|it| it.entry.was_closed_since(&it.counts)) {
        return Err(Errno::BADF.into());
    }
    let is_ready = winner?.is_some();
    reactor.free_calls.set(CALLS_PER_WAKE);
    note_new_turn();
    Ok(is_ready)
}

#[cold]
fn wait_without_epoll(waits: &[(Watch<'_>, Interest)], deadline: Instant) -> io::Result<bool> {
    let now = Instant::now();
    if deadline <= now {
        return Ok(false);
    }
    if scheduler().is_in_task() {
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
        Some(_) if !is_unwinding() => checkpoint(),
        _ => Ok(()),
    }
}
