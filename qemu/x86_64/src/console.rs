//! A text console on the second serial port.
use crate::{Error, Interrupt, Trigger, global::Global};
use cokern::remote::Signal;
use core::fmt;
use heapless::Deque;
use uart_16550::{Uart16550, backend::PioBackend, spec::registers::LSR};
use x86_64::instructions::port::Port;

const BASE: u16 = 0x2f8;
const LINE: usize = 3;

static INPUT: Global<Deque<u8, 256>> = Global::new(Deque::new());
static ARRIVED: Signal = Signal::new();

fn with_uart<R>(f: impl FnOnce(&mut Uart16550<PioBackend>) -> R) -> R {
    critical_section::with(|_| {
        // SAFETY: the port is the console's, and the critical section admits one user at a time.
        f(&mut unsafe { Uart16550::new_port(BASE) }.expect("the port number is valid"))
    })
}

/// Moves what has arrived into `INPUT`. What does not fit stays in the port, which holds QEMU back.
fn receive() {
    INPUT.with(|input| {
        while !input.is_full()
            && let Ok(byte) = with_uart(Uart16550::try_receive_byte)
        {
            _ = input.push_back(byte);
        }
    });
}

/// The second serial port, which the runner joins to its standard input and output.
///
/// It carries bytes unchanged, through [`embedded_io`]'s traits and [`fmt::Write`]. A read blocks
/// its task until an interrupt brings input. If a read or write is interrupted, it moved no bytes.
#[derive(Debug)]
pub struct Console {
    _interrupt: Interrupt,
}

impl Console {
    /// Opens the console, which has one owner at a time. Input typed earlier is kept.
    pub fn open() -> Result<Self, Error> {
        if !with_uart(Uart16550::check_present) {
            return Err(Error::NotFound);
        }
        let interrupt = Interrupt::register(LINE, Trigger::Edge, || {
            receive();
            ARRIVED.raise();
        })?;
        // 115200 baud, 8 bits, and an interrupt for input. The driver's own set-up would
        // throw away a byte that is already waiting, as would turning the FIFO on.
        let settings = [(3, 0x80_u8), (0, 1), (1, 0), (3, 0x03), (4, 0x0b), (1, 0x01)];
        critical_section::with(|_| {
            for (register, value) in settings {
                // SAFETY: holding the line makes the port ours.
                unsafe { Port::new(BASE + register).write(value) };
            }
        });
        Ok(Self { _interrupt: interrupt })
    }
}

impl embedded_io::ErrorType for Console {
    type Error = Error;
}

impl embedded_io::Read for Console {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        loop {
            // A byte that found `INPUT` full raises no second interrupt.
            receive();
            let count = INPUT.with(|input| {
                buffer
                    .iter_mut()
                    .map_while(|slot| input.pop_front().map(|byte| *slot = byte))
                    .count()
            });
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            ARRIVED.wait()?;
        }
    }
}

impl embedded_io::Write for Console {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let Some(&first) = bytes.first() else { return Ok(0) };
        cokern::poll_until(|| with_uart(|uart| uart.try_send_byte(first)).is_ok())?;
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Error> {
        cokern::poll_until(|| with_uart(Uart16550::lsr).contains(LSR::TRANSMITTER_EMPTY))?;
        Ok(())
    }
}

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        embedded_io::Write::write_all(self, text.as_bytes()).map_err(|_| fmt::Error)
    }
}
