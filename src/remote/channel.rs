//! A queue between interrupts, threads and tasks.

use super::ring::{Ring, Turn};
use crate::error::{Error, Result, SendError};
use crate::interruption::{note_new_turn, take_turns};
use crate::kernel::platform::{Native, Platform};
use crate::kernel::{WaitReason, Waiter, scheduler};
use crate::select::{Event, Source};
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
pub struct Channel<T, const N: usize>(Ring<T, N>);

impl<T, const N: usize> Channel<T, N> {
    /// An empty, open channel.
    pub const fn new() -> Self {
        Self(Ring::new())
    }

    /// Sends if there is room. Fails with `WouldBlock` or `Closed`, and hands the value back.
    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), SendError<T>> {
        self.0.push(value)
    }

    /// Receives if there is a value. Fails with `WouldBlock`, or with `Closed` once the channel is
    /// closed and empty.
    #[inline]
    pub fn try_recv(&self) -> Result<T> {
        self.0.pop()
    }

    /// Sends, waiting for room. If that is interrupted or the channel is closed, the value is
    /// handed back.
    #[inline]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let mut value = Some(value);
        let outcome =
            persist(Turn::<true>(&self.0.ends), N, WaitReason::Send, self.sender(&mut value));
        SendError::if_left(value, outcome)
    }

    /// Receives, waiting for a value. If that is interrupted, none was taken.
    #[inline]
    pub fn recv(&self) -> Result<T> {
        persist(Turn::<false>(&self.0.ends), N, WaitReason::Receive, || self.try_recv())
    }

    /// Sending `value`, as an event for [`select!`](crate::select!). It is taken only if it is
    /// sent. With `None`, the event is ready and does nothing.
    #[inline]
    pub fn on_send<'a>(&'a self, value: &'a mut Option<T>) -> impl Event<Output = Result<()>> + 'a {
        Transfer::new(Turn::<true>(&self.0.ends), N, self.sender(value))
    }

    /// [`recv`](Self::recv), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_recv(&self) -> impl Event<Output = Result<T>> + '_ {
        Transfer::new(Turn::<false>(&self.0.ends), N, || self.try_recv())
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

    /// Fails every send from now on. Receivers still get the values that were sent.
    pub fn close(&self) {
        self.0.ends.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.0.ends.is_closed()
    }

    /// How many values are queued.
    pub fn len(&self) -> usize {
        self.0.len()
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

/// `Source::backlog`, for a channel of `capacity` values.
#[inline]
fn backlog<const PUSHES: bool>(turn: Turn<'_, PUSHES>, capacity: usize) -> usize {
    if turn.has_come() { capacity } else { 0 }
}

fn is_blocked<R>(outcome: &Result<R>) -> bool {
    matches!(outcome, Err(Error::WouldBlock))
}

/// Waits for a [`Transfer`] alone. As a plain loop, it keeps the value in registers.
#[inline(always)]
fn persist<R, const PUSHES: bool>(
    turn: Turn<'_, PUSHES>,
    capacity: usize,
    reason: WaitReason,
    transfer: impl Fn() -> Result<R>,
) -> Result<R> {
    take_turns(|| backlog(turn, capacity))?;
    let mut outcome = transfer();
    if is_blocked(&outcome) {
        let mut latest = Err(Error::WouldBlock);
        Native::spin_if_idle(scheduler(), || {
            latest = transfer();
            !is_blocked(&latest)
        });
        outcome = latest;
    }
    while is_blocked(&outcome) {
        let woken = turn.latch().wait(reason, move || turn.has_come());
        note_new_turn();
        // Even if that was interrupted: a value may have come, and its wake not been delivered.
        outcome = transfer();
        if is_blocked(&outcome) {
            woken?;
        }
    }
    outcome
}

/// The event of `transfer` not failing with `WouldBlock`.
struct Transfer<'a, F, R, const PUSHES: bool> {
    turn: Turn<'a, PUSHES>,
    capacity: usize,
    transfer: F,
    result: Cell<Result<R>>,
}

impl<'a, F, R, const PUSHES: bool> Transfer<'a, F, R, PUSHES> {
    #[inline]
    fn new(turn: Turn<'a, PUSHES>, capacity: usize, transfer: F) -> Self {
        Self { turn, capacity, transfer, result: Cell::new(Err(Error::WouldBlock)) }
    }
}

// SAFETY: links the waiter into a latch of the ring.
unsafe impl<F: Fn() -> Result<R>, R, const PUSHES: bool> Source for Transfer<'_, F, R, PUSHES> {
    const IS_OUTSIDE: bool = true;

    fn backlog(&self) -> usize {
        backlog(self.turn, self.capacity)
    }

    #[inline]
    fn attempt(&self) -> bool {
        let result = (self.transfer)();
        let is_done = !is_blocked(&result);
        self.result.set(result);
        is_done
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { self.turn.latch().enlist(waiter, || self.turn.has_come()) };
    }

    unsafe fn settle(&self, has_won: bool) -> bool {
        has_won && self.attempt()
    }
}

impl<F: Fn() -> Result<R>, R, const PUSHES: bool> Event for Transfer<'_, F, R, PUSHES> {
    type Output = Result<R>;

    #[inline]
    fn output(self) -> Result<R> {
        self.result.into_inner()
    }
}
