//! A queue between tasks.

use super::ring::{Ring, read};
use crate::error::{Error, Result, SendError};
use crate::hint::unlikely;
use crate::kernel::{WaitQueue, WaitReason};
use crate::select::{Event, queued};
use core::cell::Cell;
use core::mem::{self, ManuallyDrop};

/// What a waiter brings: a sender's value, or room for a receiver's. The waker moves the value, so
/// a waiter that wakes to find it unmoved knows that the channel was closed.
type Parcel<T> = Cell<Option<T>>;

/// A queue of up to `N` values, for any number of senders and receivers. With `N` zero, a sender
/// waits for a receiver.
///
/// ```
/// use cokern::{Error, scope, sync::Channel};
///
/// cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// let sum = cokern::run(|| {
///     let numbers = Channel::<u32, 4>::new();
///     scope(|tasks| {
///         tasks.spawn(&STACKS, || {
///             (1..=10).try_for_each(|number| numbers.send(number))?;
///             Ok(numbers.close())
///         })?;
///         numbers.iter().sum::<Result<u32, Error>>()
///     })
/// });
/// assert_eq!(sum, Ok(55));
/// ```
#[repr(C)]
pub struct Channel<T, const N: usize> {
    /// These wait only while the buffer is empty.
    receivers: WaitQueue<Parcel<T>>,
    /// These wait only while it is full.
    senders: WaitQueue<Parcel<T>>,
    buffer: Ring<T, N>,
}

impl<T, const N: usize> Channel<T, N> {
    /// An empty, open channel.
    pub const fn new() -> Self {
        Self { receivers: WaitQueue::new(), senders: WaitQueue::new(), buffer: Ring::new() }
    }

    /// Sends, waiting its turn for room. If that is interrupted or the channel is closed, the value
    /// is handed back.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let Err(value) = self.offer(value) else {
            return Ok(());
        };
        unlikely();
        let parcel = Cell::new(Some(value));
        let outcome = match self.is_closed() {
            true => Ok(()),
            false => self.senders.wait(WaitReason::Send, &parcel),
        };
        SendError::if_left(parcel.into_inner(), outcome)
    }

    /// Receives, waiting its turn for a value. Fails with `Closed` once the channel is closed and
    /// empty. If the wait is interrupted, no value was taken.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn recv(&self) -> Result<T> {
        if !self.buffer.is_empty() && self.senders.is_empty() {
            // SAFETY: the buffer is not empty.
            return Ok(unsafe { self.buffer.pop_unchecked() });
        }
        unlikely();
        let place = ManuallyDrop::new(Cell::new(None));
        let (parcel, mut outcome) = (&*place, Ok(()));
        if (N == 0 || !self.buffer.is_empty()) && !self.senders.is_empty() {
            put(parcel, self.take_past_sender());
        } else if !self.is_closed() {
            outcome = self.receivers.wait(WaitReason::Receive, parcel);
        }
        // SAFETY: the parcel is not dropped.
        unsafe { read(parcel.as_ptr()) }.ok_or(outcome.err().unwrap_or(Error::Closed))
    }

    /// Sends if that needs no wait. Fails with `WouldBlock` or `Closed`, and hands the value back.
    #[inline(always)]
    pub fn try_send(&self, value: T) -> Result<(), SendError<T>> {
        self.offer(value).map_err(|value| SendError { error: self.obstacle(), value })
    }

    /// Receives if that needs no wait. Fails with `WouldBlock` or `Closed`.
    #[inline(always)]
    pub fn try_recv(&self) -> Result<T> {
        self.take().ok_or_else(|| self.obstacle())
    }

    /// Receives until the channel is closed and empty. An interruption is the last item.
    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        let mut has_failed = false;
        core::iter::from_fn(move || {
            let item = (!has_failed).then(|| self.recv())?;
            has_failed = item.is_err();
            Some(item).filter(|item| !matches!(item, Err(Error::Closed)))
        })
    }

    /// Sending `value`, as an event for [`select!`](crate::select!). It is taken only if it is
    /// sent. With `None`, the event is ready and does nothing.
    #[inline]
    pub fn on_send<'a>(&'a self, value: &'a mut Option<T>) -> impl Event<Output = Result<()>> + 'a {
        let attempt = |channel: &Self, parcel: &Parcel<T>| {
            let left = parcel.take().and_then(|value| channel.offer(value).err());
            !put(parcel, left) || channel.is_closed()
        };
        let output = |parcel: &Parcel<T>| {
            if put(parcel, parcel.take()) { Err(Error::Closed) } else { Ok(()) }
        };
        queued(self, |it| &it.senders, Cell::from_mut(value), attempt, output)
    }

    /// [`recv`](Self::recv), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_recv(&self) -> impl Event<Output = Result<T>> + '_ {
        let attempt = |it: &Self, parcel: &Parcel<T>| put(parcel, it.take()) || it.is_closed();
        let output = |parcel: Parcel<T>| parcel.into_inner().ok_or(Error::Closed);
        queued(self, |it| &it.receivers, Cell::new(None), attempt, output)
    }

    /// Fails every send from now on, and those that are waiting. Receivers still get the values
    /// that were sent.
    pub fn close(&self) {
        self.buffer.close();
        self.senders.wake_all();
        self.receivers.wake_all();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.buffer.is_closed()
    }

    /// How many values are queued.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Whether no value is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[cfg_attr(not(tiny), inline(always))]
    fn offer(&self, value: T) -> Result<(), T> {
        if !self.receivers.is_empty() {
            unlikely();
            self.receivers.wake_with(|parcel| put(parcel, Some(value)));
        } else if self.buffer.has_room() {
            // SAFETY: there is room.
            unsafe { self.buffer.push(value) };
        } else {
            return Err(value);
        }
        Ok(())
    }

    #[cfg_attr(not(tiny), inline(always))]
    fn take(&self) -> Option<T> {
        if self.senders.is_empty() { self.buffer.pop() } else { self.take_past_sender() }
    }

    /// Takes the oldest value, and lets the first waiting sender's in.
    #[inline]
    fn take_past_sender(&self) -> Option<T> {
        let newest = self.senders.wake_with(Cell::take)??;
        let Some(oldest) = self.buffer.pop() else {
            return Some(newest);
        };
        // SAFETY: the pop has made room.
        unsafe { self.buffer.push(newest) };
        Some(oldest)
    }

    #[inline(always)]
    fn obstacle(&self) -> Error {
        if self.is_closed() { Error::Closed } else { Error::WouldBlock }
    }
}

/// Fills a parcel that is empty. Returns whether it now holds a value.
#[inline(always)]
fn put<T>(parcel: &Parcel<T>, value: Option<T>) -> bool {
    let is_full = value.is_some();
    mem::forget(parcel.replace(value));
    is_full
}

impl<T, const N: usize> Default for Channel<T, N> {
    fn default() -> Self {
        Self::new()
    }
}
