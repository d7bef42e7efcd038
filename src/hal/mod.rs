//! The embedded-hal and embedded-io traits, so that existing drivers run side by side.
//!
//! | A driver wants | Give it |
//! |---|---|
//! | `DelayNs`, blocking or async | [`Delay`] |
//! | `I2c` or `SpiDevice`, on a bus that tasks share | [`I2cDevice`], [`SpiDevice`] |
//! | `Read` or `Write`, to or from an interrupt | a reference to a [`Pipe`] |
//! | a blocking trait, and the HAL has only the async one | [`Blocking`] |
//!
//! Call a driver that is itself async through [`block_on`](crate::block_on).

mod blocking;
mod bus;
mod delay;
mod error;
mod pipe;

pub use blocking::Blocking;
pub use bus::{I2cDevice, SpiDevice};
pub use delay::Delay;
pub use error::DeviceError;
pub use pipe::Pipe;
