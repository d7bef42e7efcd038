//! Why a network call failed.
use core::fmt;
use embedded_io::ErrorKind;

/// Why a network call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The wait was cancelled or timed out. No bytes were moved.
    Kernel(cokern::Error),
    /// The peer refused the connection.
    Refused,
    /// The peer reset the connection.
    Reset,
    /// The stream was shut down for writing.
    ShutDown,
    /// Every socket is in use.
    NoSocket,
    /// The port already has a listener.
    PortInUse,
    /// The address or the port is zero.
    BadAddress,
}

impl From<cokern::Error> for Error {
    fn from(error: cokern::Error) -> Self {
        Self::Kernel(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Kernel(error) => return error.fmt(formatter),
            Self::Refused => "the peer refused the connection",
            Self::Reset => "the peer reset the connection",
            Self::ShutDown => "the stream is shut down for writing",
            Self::NoSocket => "every socket is in use: raise the count of `Sockets`",
            Self::PortInUse => "the port already has a listener",
            Self::BadAddress => "the address or the port is zero",
        })
    }
}

impl core::error::Error for Error {}

impl embedded_io::Error for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Kernel(cokern::Error::TimedOut) => ErrorKind::TimedOut,
            // Not `Interrupted`, which callers retry.
            Self::Kernel(_) => ErrorKind::Other,
            Self::Refused => ErrorKind::ConnectionRefused,
            Self::Reset => ErrorKind::ConnectionReset,
            Self::ShutDown => ErrorKind::BrokenPipe,
            Self::NoSocket => ErrorKind::OutOfMemory,
            Self::PortInUse => ErrorKind::AddrInUse,
            Self::BadAddress => ErrorKind::InvalidInput,
        }
    }
}
