//! Why a call did not do its work.

use core::fmt;

/// The result of a cokern call.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a call did not do its work. The call has had no effect.
///
/// ```
/// let channel = cokern::sync::Channel::<u8, 1>::new();
/// assert_eq!(channel.try_recv(), Err(cokern::Error::WouldBlock));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The task was cancelled. Every later wait fails the same way.
    Cancelled = 1,
    /// The deadline of an enclosing [`timeout`](crate::timeout) has passed.
    TimedOut,
    /// The channel is closed.
    Closed,
    /// A `try_` call would have had to wait.
    WouldBlock,
    /// Every stack of the pool is in use.
    NoStack,
    /// The closure or its result does not leave room to run on the pool's stacks.
    TooLarge,
    /// A guard page could not be put under the stack.
    NoGuard,
    /// The memory for a pool is too small, or could not be mapped.
    NoMemory,
    /// The joined task panicked, or the caller is unwinding from a panic and so may not wait.
    Panicked,
    /// Every task is waiting, and nothing can wake any of them.
    Deadlock,
}

/// What `Debug` writes for [`Error::Cancelled`]. The last byte, which it leaves out, keeps the
/// linker from merging this with a string that reads the same.
static CANCELLED: [u8; 10] = *b"Cancelled\xff";

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            // SAFETY: these bytes are ASCII.
            Self::Cancelled => unsafe { str::from_utf8_unchecked(&CANCELLED[..9]) },
            Self::TimedOut => "TimedOut",
            Self::Closed => "Closed",
            Self::WouldBlock => "WouldBlock",
            Self::NoStack => "NoStack",
            Self::TooLarge => "TooLarge",
            Self::NoGuard => "NoGuard",
            Self::NoMemory => "NoMemory",
            Self::Panicked => "Panicked",
            Self::Deadlock => "Deadlock",
        })
    }
}

/// Whether `error` is [`Error::Cancelled`], or holds that value at any depth.
///
/// `Debug` is the only trait that enums, `io::Error`, boxes and `anyhow::Error` all have, and each
/// passes it on to what it holds. So this formats the error, and watches for the address of
/// `CANCELLED`. Other text does not count, however it reads.
#[inline]
pub(crate) fn is_cancellation<E: fmt::Debug>(error: &E) -> bool {
    struct Search(bool);
    impl fmt::Write for Search {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 |= text.as_ptr() == CANCELLED.as_ptr();
            Ok(())
        }
    }
    // This case is settled at compile time, so most firmware links no formatting code.
    if typeid::of::<E>() == typeid::of::<Error>() {
        // SAFETY: the two types are the same.
        return unsafe { *core::ptr::from_ref(error).cast::<Error>() } == Error::Cancelled;
    }
    let mut search = Search(false);
    // The plain form of an `anyhow::Error` shows only messages, and resolves a backtrace.
    fmt::write(&mut search, format_args!("{error:#?}")).is_ok() && search.0
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cancelled => "the task was cancelled",
            Self::TimedOut => "the deadline has passed",
            Self::Closed => "the channel is closed",
            Self::WouldBlock => "the call would have to wait",
            Self::NoStack => "every stack of the pool is in use: raise `count`, or use `reserve`",
            Self::TooLarge => "the closure or its result is too large for the stack: raise `size`",
            Self::NoGuard => {
                "no guard page for the stack: on Linux before 6.13 raise vm.max_map_count, \
                 without `std` call `port::guard_stacks_with`"
            }
            Self::NoMemory => "there is not enough memory for the pool",
            Self::Panicked => "the task panicked",
            Self::Deadlock => "deadlock: every task is waiting for another",
        })
    }
}

impl core::error::Error for Error {}

/// A send that failed, with the value that was not sent.
///
/// ```
/// let channel = cokern::sync::Channel::<u8, 1>::new();
/// channel.close();
/// let failure = channel.try_send(7).unwrap_err();
/// assert_eq!((failure.error, failure.value), (cokern::Error::Closed, 7));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SendError<T> {
    /// Why it failed.
    pub error: Error,
    /// The value, handed back.
    pub value: T,
}

impl<T> SendError<T> {
    /// The outcome of a send that waited. A value that is left after a clean wake met a `close`.
    #[inline]
    pub(crate) fn if_left(value: Option<T>, wait: Result<()>) -> Result<(), Self> {
        let error = wait.err().unwrap_or(Error::Closed);
        value.map_or(Ok(()), |value| Err(Self { error, value }))
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SendError({:?})", self.error)
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "not sent: {}", self.error)
    }
}

impl<T> core::error::Error for SendError<T> {}

impl<T> From<SendError<T>> for Error {
    fn from(failure: SendError<T>) -> Self {
        failure.error
    }
}

#[cfg(feature = "std")]
mod io {
    use super::{Error, SendError};
    use std::io::{self, ErrorKind};

    /// The [`Error`] stays inside, where `downcast` finds it.
    impl From<Error> for io::Error {
        fn from(error: Error) -> Self {
            let kind = match error {
                Error::TimedOut => ErrorKind::TimedOut,
                Error::Closed => ErrorKind::BrokenPipe,
                Error::WouldBlock => ErrorKind::WouldBlock,
                Error::NoStack | Error::NoGuard | Error::NoMemory => ErrorKind::OutOfMemory,
                Error::TooLarge => ErrorKind::InvalidInput,
                Error::Deadlock => ErrorKind::Deadlock,
                // Not `Interrupted`, which std retries for ever.
                Error::Cancelled | Error::Panicked => ErrorKind::Other,
            };
            Self::new(kind, error)
        }
    }

    impl<T> From<SendError<T>> for io::Error {
        fn from(failure: SendError<T>) -> Self {
            failure.error.into()
        }
    }
}
