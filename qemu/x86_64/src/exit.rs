//! The image's exit status.
use crate::log;
use core::fmt::Debug;
use x86_64::instructions::{hlt, interrupts, port::Port};

/// Stops the machine. Zero is success; a status above 63 is reported as 63.
///
/// It goes to QEMU's `isa-debug-exit` device. A machine without one halts.
pub fn exit(status: u8) -> ! {
    /// Tells the runner that the status is the image's, and not QEMU's own.
    const FROM_IMAGE: u8 = 0x40;
    interrupts::disable();
    log::drain();
    // SAFETY: the port belongs to the exit device or to nothing.
    unsafe { Port::new(0xf4).write(FROM_IMAGE | status.min(63)) };
    loop {
        hlt();
    }
}

/// What `main` or a test may return.
pub trait Termination {
    /// Logs any failure, and gives the exit status.
    fn report(self) -> u8;
}

impl Termination for () {
    fn report(self) -> u8 {
        0
    }
}

impl Termination for core::convert::Infallible {
    fn report(self) -> u8 {
        match self {}
    }
}

impl<T: Termination, E: Debug> Termination for Result<T, E> {
    fn report(self) -> u8 {
        self.map_or_else(
            |error| {
                defmt::println!("error: {}", defmt::Debug2Format(&error));
                1
            },
            T::report,
        )
    }
}
