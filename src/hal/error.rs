//! Errors, in the forms that drivers expect.

use crate::Error;
use core::fmt;
use embedded_hal::{i2c, spi};
use embedded_io as io;

/// Why a call on a bus or a stream failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum DeviceError<E> {
    /// The bus or the stream reported this.
    Device(E),
    /// The chip select pin could not be set.
    ChipSelect,
    /// The task was cancelled, or ran out of time, while it waited.
    Interrupted(Error),
}

impl<E> From<Error> for DeviceError<E> {
    fn from(error: Error) -> Self {
        Self::Interrupted(error)
    }
}

impl<E: fmt::Debug> fmt::Display for DeviceError<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Device(error) => write!(formatter, "the device failed: {error:?}"),
            Self::ChipSelect => formatter.write_str("the chip select pin failed"),
            Self::Interrupted(error) => fmt::Display::fmt(error, formatter),
        }
    }
}

impl<E: fmt::Debug> core::error::Error for DeviceError<E> {}

impl<E: i2c::Error> i2c::Error for DeviceError<E> {
    fn kind(&self) -> i2c::ErrorKind {
        match self {
            Self::Device(error) => error.kind(),
            _ => i2c::ErrorKind::Other,
        }
    }
}

impl<E: spi::Error> spi::Error for DeviceError<E> {
    fn kind(&self) -> spi::ErrorKind {
        match self {
            Self::Device(error) => error.kind(),
            Self::ChipSelect => spi::ErrorKind::ChipSelectFault,
            Self::Interrupted(_) => spi::ErrorKind::Other,
        }
    }
}

impl<E: io::Error> io::Error for DeviceError<E> {
    fn kind(&self) -> io::ErrorKind {
        match self {
            Self::Device(error) => error.kind(),
            Self::ChipSelect => io::ErrorKind::Other,
            Self::Interrupted(error) => io::Error::kind(error),
        }
    }
}

impl io::Error for Error {
    fn kind(&self) -> io::ErrorKind {
        match self {
            Self::TimedOut => io::ErrorKind::TimedOut,
            Self::Closed => io::ErrorKind::BrokenPipe,
            // Not `Interrupted`, which callers retry for ever.
            _ => io::ErrorKind::Other,
        }
    }
}
