//! UART0. Its interrupt feeds a pipe, and output is polled.

use crate::Register;
use cokern::hal::Pipe;
use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use cortex_m_rt::exception;
use embedded_io::{ErrorType, Read, Write};

const DATA: Register = Register(0x4000_4000);
const STATE: Register = Register(0x4000_4004);
const CONTROL: Register = Register(0x4000_4008);
const ACKNOWLEDGE: Register = Register(0x4000_400C);
const DIVIDER: Register = Register(0x4000_4010);
const SENDING: u32 = 1 << 0;
const RECEIVED: u32 = 1 << 1;
const BOTH_WAYS_WITH_RECEIVE_INTERRUPT: u32 = 0b1011;

const CAPACITY: usize = 64;

static INPUT: Pipe<CAPACITY> = Pipe::new();

#[derive(Clone, Copy)]
struct Received;

// SAFETY: it is a valid interrupt, and always the same.
unsafe impl InterruptNumber for Received {
    fn number(self) -> u16 {
        0
    }
}

pub struct Input;
pub struct Output;

pub fn start() -> (Input, Output) {
    DIVIDER.write(25_000_000 / 115_200);
    CONTROL.write(BOTH_WAYS_WITH_RECEIVE_INTERRUPT);
    // SAFETY: nothing relies on this interrupt being masked.
    unsafe { NVIC::unmask(Received) };
    (Input, Output)
}

// With a peripheral access crate, this would be `#[interrupt] fn UART0`.
#[exception]
unsafe fn DefaultHandler(interrupt: i16) {
    assert_eq!(interrupt, Received.number() as i16, "unexpected exception");
    ACKNOWLEDGE.write(RECEIVED);
    // A byte for which there is no room stays in the UART, which holds the sender off.
    if STATE.read() & RECEIVED != 0 && INPUT.len() < CAPACITY {
        INPUT.try_send(DATA.read() as u8).expect("only this handler sends");
    }
}

impl ErrorType for Input {
    type Error = cokern::Error;
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> cokern::Result<usize> {
        // Fetches a byte that had to stay behind.
        NVIC::pend(Received);
        (&INPUT).read(buffer)
    }
}

impl ErrorType for Output {
    type Error = cokern::Error;
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> cokern::Result<usize> {
        let Some(&byte) = bytes.first() else {
            return Ok(0);
        };
        self.flush()?;
        DATA.write(byte.into());
        Ok(1)
    }

    fn flush(&mut self) -> cokern::Result<()> {
        cokern::poll_until(|| STATE.read() & SENDING == 0)
    }
}
