//! A queue between interrupts, threads and tasks.
//!
//! An end of the ring raises a latch when it moves, if a task waits for that. A raise wakes one task.
//! Raises may merge, so a task that ends its wait raises again if it leaves something for the next.
//! So one call never wakes more than one task, and while nobody waits, nothing is raised.

use super::ring::Ring;
use super::signal::{Raised, wait_for_latch};
use crate::error::{Error, Result, SendError};
use crate::interruption::{note_new_turn, take_turns};
use crate::sched::outside::Latch;
use crate::sched::{WaitReason, Waiter};
use crate::select::{Event, Record, Source};
use core::cell::Cell;

/// A queue of up to `N` values, `N` being at least 1, for any number of senders and receivers in
/// any context.
///
/// ```
/// use cokern::remote::Channel;
///
/// static BYTES: Channel<u8, 16> = Channel::new();
///
/// std::thread::spawn(|| BYTES.try_send(b'!'));
/// assert_eq!(cokern::run(|| BYTES.recv()), Ok(b'!'));
/// ```
pub struct Channel<T, const N: usize> {
    ring: Ring<T, N>,
    readable: Latch,
    writable: Latch,
}

impl<T, const N: usize> Channel<T, N> {
    /// An empty, open channel.
    pub const fn new() -> Self {
        Self { ring: Ring::new(), readable: Latch::new(), writable: Latch::new() }
    }

    /// Sends if there is room. Fails with `WouldBlock` or `Closed`, and hands the value back.
    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), SendError<T>> {
        if self.ring.push(value)? {
            self.readable.raise();
        }
        Ok(())
    }

    /// Receives if there is a value. Fails with `WouldBlock`, or with `Closed` once the channel is
    /// closed and empty.
    #[inline]
    pub fn try_recv(&self) -> Result<T> {
        let (value, is_news) = self.ring.pop()?;
        if is_news {
            self.writable.raise();
        }
        Ok(value)
    }

    /// Sends, waiting for room. If that is interrupted or the channel is closed, the value is
    /// handed back.
    #[inline]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let mut value = Some(value);
        let send = self.sender(&mut value);
        let count = |change| self.count_sender(change);
        let outcome = take_turns(|| self.send_backlog())
            .and_then(|()| persist(&self.writable, WaitReason::Send, send, count));
        SendError::if_left(value, outcome)
    }

    /// Receives, waiting for a value. If that is interrupted, none was taken.
    #[inline]
    pub fn recv(&self) -> Result<T> {
        let count = |change| self.count_receiver(change);
        take_turns(|| self.receive_backlog())?;
        persist(&self.readable, WaitReason::Receive, || self.try_recv(), count)
    }

    /// Sending `value`, as an event for [`select!`](crate::select!). It is taken only if it is
    /// sent. With `None`, the event is ready and does nothing.
    #[inline]
    pub fn on_send<'a>(&'a self, value: &'a mut Option<T>) -> impl Event<Output = Result<()>> + 'a {
        Transfer::new(
            &self.writable,
            || self.send_backlog(),
            self.sender(value),
            |change| self.count_sender(change),
        )
    }

    /// What tries to send `value`, and leaves it there if it fails.
    #[inline(always)]
    fn sender<'a>(&'a self, value: &'a mut Option<T>) -> impl Fn() -> Result<()> + 'a {
        let value = Cell::from_mut(value);
        move || {
            let sent = value.take().map_or(Ok(()), |value| self.try_send(value));
            sent.map_err(|failure| {
                value.set(Some(failure.value));
                failure.error
            })
        }
    }

    /// [`recv`](Self::recv), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_recv(&self) -> impl Event<Output = Result<T>> + '_ {
        Transfer::new(
            &self.readable,
            || self.receive_backlog(),
            || self.try_recv(),
            |change| self.count_receiver(change),
        )
    }

    fn send_backlog(&self) -> usize {
        if self.len() < N || self.is_closed() { N } else { 0 }
    }

    fn receive_backlog(&self) -> usize {
        if !self.is_empty() || self.is_closed() { N } else { 0 }
    }

    #[inline(always)]
    fn count_sender(&self, change: isize) {
        if self.ring.count_sender(change) {
            self.writable.raise();
        }
    }

    #[inline(always)]
    fn count_receiver(&self, change: isize) {
        if self.ring.count_receiver(change) {
            self.readable.raise();
        }
    }

    /// Fails every send from now on. Receivers still get the values that were sent.
    pub fn close(&self) {
        self.ring.close();
        self.readable.raise();
        self.writable.raise();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.ring.is_closed()
    }

    /// How many values are queued.
    pub fn len(&self) -> usize {
        self.ring.len()
    }

    /// Whether no value is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T, const N: usize> Default for Channel<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

/// Waits for a [`Transfer`] alone. As a plain loop, it keeps the value in registers.
#[inline(always)]
fn persist<R>(
    latch: &Latch,
    reason: WaitReason,
    transfer: impl Fn() -> Result<R>,
    count: impl Fn(isize),
) -> Result<R> {
    let is_blocked = |outcome: &Result<R>| matches!(outcome, Err(Error::WouldBlock));
    let mut outcome = transfer();
    #[cfg(feature = "std")]
    if is_blocked(&outcome) {
        let mut latest = Err(Error::WouldBlock);
        crate::sched::scheduler().retry_while_idle(&mut || {
            latest = transfer();
            !is_blocked(&latest)
        });
        outcome = latest;
    }
    while is_blocked(&outcome) {
        // A panic here leaves the count too high, which only costs raises.
        count(1);
        let woken = wait_for_latch(latch, reason);
        note_new_turn();
        outcome = transfer();
        count(-1);
        if is_blocked(&outcome) {
            woken?;
        }
    }
    outcome
}

/// The event of `transfer` not failing with `WouldBlock`. `count` counts the waiter in and out.
struct Transfer<'a, R, B, F, M> {
    raised: Raised<'a>,
    backlog: B,
    transfer: F,
    count: M,
    result: Cell<Result<R>>,
}

impl<'a, R, B: Fn() -> usize, F: Fn() -> Result<R>, M: Fn(isize)> Transfer<'a, R, B, F, M> {
    #[inline(always)]
    fn new(latch: &'a Latch, backlog: B, transfer: F, count: M) -> Self {
        Self {
            raised: Raised::new(latch),
            backlog,
            transfer,
            count,
            result: Cell::new(Err(Error::WouldBlock)),
        }
    }
}

// SAFETY: the record is that of `raised`, and the closures only move values.
unsafe impl<R, B: Fn() -> usize, F: Fn() -> Result<R>, M: Fn(isize)> Source
    for Transfer<'_, R, B, F, M>
{
    fn record(&self) -> &Record {
        self.raised.record()
    }

    const IS_OUTSIDE: bool = true;

    fn backlog(&self) -> usize {
        (self.backlog)()
    }

    #[inline]
    fn attempt(&self) -> bool {
        let result = (self.transfer)();
        let is_done = !matches!(result, Err(Error::WouldBlock));
        self.result.set(result);
        is_done
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        (self.count)(1);
        // SAFETY: as the caller promises.
        unsafe { self.raised.enlist(waiter) };
    }

    unsafe fn settle(&self, has_won: bool) -> bool {
        // SAFETY: as the caller promises.
        let is_done = unsafe { self.raised.settle(has_won) } && self.attempt();
        (self.count)(-1);
        is_done
    }
}

impl<R, B: Fn() -> usize, F: Fn() -> Result<R>, M: Fn(isize)> Event for Transfer<'_, R, B, F, M> {
    type Output = Result<R>;

    #[inline]
    fn output(self) -> Result<R> {
        self.result.into_inner()
    }
}
