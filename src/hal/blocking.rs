//! Async peripherals behind the blocking traits.

use super::DeviceError;
use crate::block_on;
use embedded_hal::{i2c, spi};
use embedded_io as io;

/// Gives an async bus or stream the blocking traits: `I2c`, `SpiBus`, `SpiDevice`, `Read` and
/// `Write`. The task sleeps while the peripheral works.
///
/// An interruption drops the peripheral's future, with whatever effect the peripheral documents.
///
/// ```
/// use embedded_io::Read;
///
/// let mut stream = cokern::hal::Blocking(&b"async"[..]);
/// let mut buffer = [0; 5];
/// cokern::run(|| stream.read_exact(&mut buffer)).unwrap();
/// assert_eq!(&buffer, b"async");
/// ```
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Blocking<T>(pub T);

fn finish<T, E>(call: impl Future<Output = Result<T, E>>) -> Result<T, DeviceError<E>> {
    block_on(call)?.map_err(DeviceError::Device)
}

/// Defines methods that each wait for the async method of the same name.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $name(&mut self, $($argument: $type),*) -> Result<$output, Self::Error> {
            finish(self.0.$name($($argument),*))
        }
    )+};
}

impl<T: i2c::ErrorType> i2c::ErrorType for Blocking<T> {
    type Error = DeviceError<T::Error>;
}

impl<A: i2c::AddressMode, T: embedded_hal_async::i2c::I2c<A>> i2c::I2c<A> for Blocking<T> {
    forward! {
        read(address: A, read: &mut [u8]) -> ();
        write(address: A, write: &[u8]) -> ();
        write_read(address: A, write: &[u8], read: &mut [u8]) -> ();
        transaction(address: A, operations: &mut [i2c::Operation]) -> ();
    }
}

impl<T: spi::ErrorType> spi::ErrorType for Blocking<T> {
    type Error = DeviceError<T::Error>;
}

impl<W: Copy + 'static, T: embedded_hal_async::spi::SpiBus<W>> spi::SpiBus<W> for Blocking<T> {
    forward! {
        read(words: &mut [W]) -> ();
        write(words: &[W]) -> ();
        transfer(read: &mut [W], write: &[W]) -> ();
        transfer_in_place(words: &mut [W]) -> ();
        flush() -> ();
    }
}

impl<W: Copy + 'static, T: embedded_hal_async::spi::SpiDevice<W>> spi::SpiDevice<W>
    for Blocking<T>
{
    forward! {
        transaction(operations: &mut [spi::Operation<W>]) -> ();
    }
}

impl<T: io::ErrorType> io::ErrorType for Blocking<T> {
    type Error = DeviceError<T::Error>;
}

impl<T: embedded_io_async::Read> io::Read for Blocking<T> {
    forward! {
        read(buffer: &mut [u8]) -> usize;
    }
}

impl<T: embedded_io_async::Write> io::Write for Blocking<T> {
    forward! {
        write(bytes: &[u8]) -> usize;
        flush() -> ();
    }
}
