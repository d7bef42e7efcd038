//! What a request to the machine can fail with.
use core::fmt;
use embedded_io::ErrorKind;

/// Why the machine refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, defmt::Format)]
#[non_exhaustive]
pub enum Error {
    /// A call of the kernel failed: a wait was interrupted, for example.
    Kernel(cokern::Error),
    /// The machine has no such device or interrupt line.
    NotFound,
    /// The device or interrupt line already has an owner.
    InUse,
    /// There is not enough free RAM.
    OutOfMemory,
    /// The range is the image's own memory, holds address zero, or cannot be mapped.
    BadAddress,
    /// The device did not accept its set-up.
    Device,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel(error) => return error.fmt(f),
            Self::NotFound => "the machine has no such device or interrupt line",
            Self::InUse => "the device or interrupt line is already in use",
            Self::OutOfMemory => "not enough free RAM",
            Self::BadAddress => "not an address range that a device can have",
            Self::Device => "the device did not accept its set-up",
        })
    }
}

impl core::error::Error for Error {}

impl From<cokern::Error> for Error {
    fn from(error: cokern::Error) -> Self {
        Self::Kernel(error)
    }
}

impl embedded_io::Error for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Kernel(cokern::Error::TimedOut) => ErrorKind::TimedOut,
            _ => ErrorKind::Other,
        }
    }
}
