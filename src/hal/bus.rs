//! A bus that tasks share. A task may park in mid-transaction, and the others wait their turn.

use super::{Delay, DeviceError};
use crate::sync::Mutex;
use crate::{current, shield};
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::OutputPin;
use embedded_hal::i2c::{self, AddressMode, I2c};
use embedded_hal::spi::{self, Operation, SpiBus};

/// One driver's handle on a shared I2C bus.
///
/// If the wait for the bus is interrupted, nothing was sent.
///
/// ```
/// use cokern::hal::{DeviceError, I2cDevice};
/// use cokern::sync::Mutex;
/// use embedded_hal::i2c::I2c;
///
/// fn temperature<Bus: I2c>(bus: &Mutex<Bus>) -> Result<u8, DeviceError<Bus::Error>> {
///     let mut reading = [0];
///     I2cDevice::new(bus).write_read(0x48, &[0], &mut reading)?;
///     Ok(reading[0])
/// }
/// ```
pub struct I2cDevice<'a, Bus> {
    bus: &'a Mutex<Bus>,
}

impl<'a, Bus> I2cDevice<'a, Bus> {
    /// Makes a handle that locks `bus` for each transaction.
    pub const fn new(bus: &'a Mutex<Bus>) -> Self {
        Self { bus }
    }
}

impl<Bus: i2c::ErrorType> i2c::ErrorType for I2cDevice<'_, Bus> {
    type Error = DeviceError<Bus::Error>;
}

// Some HALs have only the short forms, or faster ones, so each is passed on as it is.
impl<A: AddressMode, Bus: I2c<A>> I2c<A> for I2cDevice<'_, Bus> {
    fn read(&mut self, address: A, read: &mut [u8]) -> Result<(), Self::Error> {
        let result = self.bus.lock()?.read(address, read);
        result.map_err(DeviceError::Device)
    }

    fn write(&mut self, address: A, write: &[u8]) -> Result<(), Self::Error> {
        let result = self.bus.lock()?.write(address, write);
        result.map_err(DeviceError::Device)
    }

    fn write_read(&mut self, address: A, write: &[u8], read: &mut [u8]) -> Result<(), Self::Error> {
        let result = self.bus.lock()?.write_read(address, write, read);
        result.map_err(DeviceError::Device)
    }

    fn transaction(
        &mut self,
        address: A,
        operations: &mut [i2c::Operation],
    ) -> Result<(), Self::Error> {
        let result = self.bus.lock()?.transaction(address, operations);
        result.map_err(DeviceError::Device)
    }
}

/// One chip on a shared SPI bus.
///
/// If the wait for the bus is interrupted, the chip was not selected. If a transaction is, the
/// bus is still flushed before the chip is deselected.
///
/// ```
/// use cokern::sync::Mutex;
/// use embedded_hal::digital::OutputPin;
/// use embedded_hal::spi::{SpiBus, SpiDevice as _};
///
/// fn reset(bus: &Mutex<impl SpiBus>, select: impl OutputPin) -> Option<()> {
///     cokern::hal::SpiDevice::new(bus, select).ok()?.write(&[0x99]).ok()
/// }
/// ```
pub struct SpiDevice<'a, Bus, Pin> {
    bus: &'a Mutex<Bus>,
    select: Pin,
}

impl<'a, Bus, Pin: OutputPin> SpiDevice<'a, Bus, Pin> {
    /// Deselects the chip, whose select pin is active low.
    pub fn new(bus: &'a Mutex<Bus>, mut select: Pin) -> Result<Self, Pin::Error> {
        select.set_high()?;
        Ok(Self { bus, select })
    }
}

impl<Bus: spi::ErrorType, Pin> spi::ErrorType for SpiDevice<'_, Bus, Pin> {
    type Error = DeviceError<Bus::Error>;
}

impl<Word: Copy + 'static, Bus: SpiBus<Word>, Pin: OutputPin> spi::SpiDevice<Word>
    for SpiDevice<'_, Bus, Pin>
{
    fn transaction(&mut self, operations: &mut [Operation<Word>]) -> Result<(), Self::Error> {
        let mut bus = self.bus.lock()?;
        self.select.set_low().or(Err(DeviceError::ChipSelect))?;
        let performed =
            operations.iter_mut().try_for_each(|operation| perform(&mut *bus, operation));
        // Whatever failed, the next chip must find the bus quiet and this one deselected.
        let flushed = match current() {
            Some(_) => shield(|| bus.flush()),
            None => bus.flush(),
        };
        let deselected = self.select.set_high();
        performed.and(flushed).map_err(DeviceError::Device)?;
        deselected.or(Err(DeviceError::ChipSelect))
    }
}

fn perform<Word: Copy, Bus: SpiBus<Word>>(
    bus: &mut Bus,
    operation: &mut Operation<Word>,
) -> Result<(), Bus::Error> {
    match operation {
        Operation::Read(words) => bus.read(words),
        Operation::Write(words) => bus.write(words),
        Operation::Transfer(read, write) => bus.transfer(read, write),
        Operation::TransferInPlace(words) => bus.transfer_in_place(words),
        Operation::DelayNs(nanos) => bus.flush().map(|()| Delay.delay_ns(*nanos)),
    }
}
