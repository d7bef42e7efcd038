//! The shield's I2C bus, whose two lines the processor drives by hand. Other tasks run
//! between the bits.

use crate::Register;
use cokern::{Duration, Instant, yield_now};
use embedded_hal::i2c::{ErrorKind, ErrorType, I2c, NoAcknowledgeSource, Operation};

const RELEASE: Register = Register(0x4002_A000);
const PULL_LOW: Register = Register(0x4002_A004);
const CLOCK: u32 = 1 << 0;
const DATA: u32 = 1 << 1;
/// Half a period at 100 kHz.
const HALF_BIT: Duration = Duration::from_micros(5);

pub struct Bus;

/// Yields, since a sleep would cost more than so short a wait.
fn pause() {
    let end = Instant::now() + HALF_BIT;
    yield_now();
    while Instant::now() <= end {
        yield_now();
    }
}

fn set(line: u32, high: bool) {
    if high { RELEASE } else { PULL_LOW }.write(line);
}

/// Sends a bit, and returns what the line showed. The clock is low before and after.
fn bit(value: bool) -> bool {
    set(DATA, value);
    pause();
    set(CLOCK, true);
    pause();
    let seen = RELEASE.read() & DATA != 0;
    set(CLOCK, false);
    seen
}

/// Moves the data line while the clock is high: down is a start, and up is a stop.
fn condition(is_stop: bool) {
    for (line, high) in [(DATA, !is_stop), (CLOCK, true), (DATA, is_stop)] {
        set(line, high);
        pause();
    }
    set(CLOCK, is_stop);
}

fn exchange(byte: u8) -> u8 {
    let bits = (0..8).rev().map(|place| bit(byte >> place & 1 != 0));
    bits.fold(0, |seen, bit| seen << 1 | u8::from(bit))
}

fn send(byte: u8, what: NoAcknowledgeSource) -> Result<(), ErrorKind> {
    exchange(byte);
    match bit(true) {
        false => Ok(()),
        true => Err(ErrorKind::NoAcknowledge(what)),
    }
}

fn is_read(operation: &Operation) -> bool {
    matches!(operation, Operation::Read(_))
}

/// Performs neighbouring operations of one direction, which share a start condition.
fn perform(address: u8, operations: &mut [Operation]) -> Result<(), ErrorKind> {
    condition(false);
    let direction = u8::from(is_read(&operations[0]));
    send(address << 1 | direction, NoAcknowledgeSource::Address)?;
    let mut has_read = false;
    for operation in operations {
        match operation {
            Operation::Write(bytes) => {
                let mut bytes = bytes.iter();
                bytes.try_for_each(|&byte| send(byte, NoAcknowledgeSource::Data))?;
            }
            Operation::Read(bytes) => {
                for byte in bytes.iter_mut() {
                    // Acknowledging a byte asks for another.
                    if has_read {
                        bit(false);
                    }
                    (*byte, has_read) = (exchange(0xFF), true);
                }
            }
        }
    }
    if has_read {
        bit(true);
    }
    Ok(())
}

impl ErrorType for Bus {
    type Error = ErrorKind;
}

impl I2c for Bus {
    fn transaction(&mut self, address: u8, operations: &mut [Operation]) -> Result<(), ErrorKind> {
        let mut runs = operations.chunk_by_mut(|a, b| is_read(a) == is_read(b));
        let result = runs.try_for_each(|run| perform(address, run));
        condition(true);
        result
    }
}
