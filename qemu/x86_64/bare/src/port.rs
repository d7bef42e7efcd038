//! A port without interrupts: it polls the PIT for the time.
use cokern::{Instant, port};
use core::cell::Cell;
use x86_64::instructions::{interrupts, port::Port};

/// The ticks so far. The counter wraps every 55 ms, so tasks must not keep the processor for longer.
pub struct Polled(Cell<u64>);

impl Polled {
    pub fn start() -> Self {
        for (port, byte) in [(0x43, 0x34_u8), (0x40, 0), (0x40, 0)] {
            // SAFETY: this has the PIT count down from 65536 again and again.
            unsafe { Port::new(port).write(byte) };
        }
        Self(Cell::new(0))
    }
}

// SAFETY: there is one processor and no interrupt handler, and no method blocks or unwinds.
unsafe impl port::Port for Polled {
    fn now(&self) -> Instant {
        // SAFETY: this latches the count and reads it.
        let count = unsafe {
            Port::new(0x43).write(0_u8);
            u16::from_le_bytes([Port::new(0x40).read(), Port::new(0x40).read()])
        };
        let passed = count.wrapping_neg().wrapping_sub(self.0.get() as u16);
        self.0.set(self.0.get() + u64::from(passed));
        Instant::from_micros(self.0.get() * 1_000_000 / 1_193_182)
    }

    /// Sleepers wake once every task is waiting.
    fn set_alarm(&self, _deadline: Instant) {}

    fn idle(&self, deadline: Instant) {
        while self.now() < deadline {}
        port::alarm();
    }
}

critical_section::set_impl!(Polled);

// SAFETY: with one processor and no interrupts, nothing else can run. The flag is cleared all the
// same, because that is how the kernel refuses to block in a critical section.
unsafe impl critical_section::Impl for Polled {
    unsafe fn acquire() -> bool {
        let was_enabled = interrupts::are_enabled();
        interrupts::disable();
        was_enabled
    }

    unsafe fn release(was_enabled: bool) {
        if was_enabled {
            interrupts::enable();
        }
    }
}
