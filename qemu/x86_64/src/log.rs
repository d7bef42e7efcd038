//! The defmt logger, on the first serial port.
use crate::clock;
use critical_section::RestoreState;
use uart_16550::{BaudRate, Config, Uart16550, backend::PioBackend};

defmt::timestamp!("{=u64:us}", clock::now().as_micros());

/// A frame that is being written. Interrupts are masked for as long as it exists.
struct Frame {
    encoder: defmt::Encoder,
    restore: RestoreState,
}

static mut FRAME: Option<Frame> = None;

fn uart() -> Uart16550<PioBackend> {
    // SAFETY: the port is the logger's, which uses one of these at a time.
    unsafe { Uart16550::new_port(0x3f8) }.expect("the port number is valid")
}

fn send(bytes: &[u8]) {
    uart().send_bytes_exact(bytes);
}

/// # Safety
///
/// Interrupts must be masked, and the caller must not call this again while it uses the result.
unsafe fn frame() -> &'static mut Option<Frame> {
    let frame = &raw mut FRAME;
    // SAFETY: by the caller's promise, nothing else has it.
    unsafe { &mut *frame }
}

pub fn init() {
    // A machine without the port reads as always ready, so the log is dropped and nothing hangs.
    _ = uart().init(Config { baud_rate: BaudRate::Baud115200, ..Config::DEFAULT });
}

/// Gives up any frame in progress, so that a fault in the middle of one can be reported.
///
/// # Safety
///
/// Interrupts must be masked, and the interrupted code must never go on.
pub unsafe fn abandon_frame() {
    // SAFETY: whoever else had the frame has stopped for good.
    unsafe { *frame() = None };
}

#[defmt::global_logger]
struct Logger;

// SAFETY: interrupts are masked from `acquire` to `release`, and a nested `acquire` panics.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        // SAFETY: `release` ends the critical section.
        let (restore, frame) = unsafe { (critical_section::acquire(), frame()) };
        assert!(frame.is_none(), "a defmt message was logged from inside another");
        // A new encoder sends a separator first, which also closes an abandoned frame.
        frame.insert(Frame { encoder: defmt::Encoder::new(), restore }).encoder.start_frame(send);
    }

    unsafe fn write(bytes: &[u8]) {
        // SAFETY: defmt calls this between `acquire` and `release`.
        if let Some(frame) = unsafe { frame() } {
            frame.encoder.write(bytes, send);
        }
    }

    unsafe fn flush() {
        drain();
    }

    unsafe fn release() {
        // SAFETY: defmt calls this once after `acquire`, which gave the state to restore.
        unsafe {
            if let Some(Frame { mut encoder, restore }) = frame().take() {
                encoder.end_frame(send);
                critical_section::release(restore);
            }
        }
    }
}

/// Waits until the last byte has left. Interrupts must be masked.
pub fn drain() {
    while !uart().lsr().contains(uart_16550::spec::registers::LSR::TRANSMITTER_EMPTY) {}
}
