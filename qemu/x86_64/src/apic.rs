//! The processor's local APIC, and the I/O APICs that devices interrupt it through.
use crate::{Error, acpi, memory};
use x86_64::instructions::port::Port;

/// Lines below this have a vector, from `FIRST_LINE_VECTOR` on.
pub const LINES: usize = 94;
pub const FIRST_LINE_VECTOR: usize = 32;
pub const TIMER_VECTOR: usize = FIRST_LINE_VECTOR + LINES;
/// Its low four bits must be set.
pub const SPURIOUS_VECTOR: usize = TIMER_VECTOR + 1;

/// In a local vector entry and in a redirection entry alike.
pub const MASKED: u32 = 1 << 16;

/// Where a reset leaves them.
const LOCAL_BASE: usize = 0xfee0_0000;
const IO_BASE: usize = 0xfec0_0000;

/// A register of the local APIC.
#[derive(Clone, Copy)]
pub enum Local {
    Id = 0x20,
    TaskPriority = 0x80,
    EndOfInterrupt = 0xb0,
    Spurious = 0xf0,
    Timer = 0x320,
    LegacyInput = 0x350,
    InitialCount = 0x380,
    CurrentCount = 0x390,
    Divider = 0x3e0,
}

impl Local {
    pub fn read(self) -> u32 {
        // SAFETY: `init` mapped the registers before any use.
        unsafe { ((LOCAL_BASE + self as usize) as *const u32).read_volatile() }
    }

    pub fn write(self, value: u32) {
        // SAFETY: as in `read`, and none of these registers reaches memory.
        unsafe { ((LOCAL_BASE + self as usize) as *mut u32).write_volatile(value) }
    }
}

pub fn init() {
    const ENABLED: u32 = 1 << 8;
    const DIVIDE_BY_1: u32 = 0b1011;
    for mask_register in [0x21, 0xa1] {
        // SAFETY: this only silences the two legacy interrupt controllers.
        unsafe { Port::new(mask_register).write(0xff_u8) };
    }
    memory::map_device(LOCAL_BASE, 0x400).expect("the local APIC is not in RAM");
    Local::Spurious.write(ENABLED | SPURIOUS_VECTOR as u32);
    Local::TaskPriority.write(0);
    Local::LegacyInput.write(MASKED);
    Local::Divider.write(DIVIDE_BY_1);
    Local::Timer.write(TIMER_VECTOR as u32);
}

/// One input of an I/O APIC. Each access takes two steps, so interrupts must be masked.
#[derive(Clone, Copy)]
pub struct Pin {
    base: usize,
    index: usize,
}

impl Pin {
    /// The pin of a global system interrupt.
    pub fn of(line: usize) -> Result<Self, Error> {
        // A machine without ACPI still has the first controller.
        for (base, first) in acpi::io_apics().chain([(IO_BASE, 0)]) {
            let Some(index) = line.checked_sub(first) else { continue };
            memory::map_device(base, 0x20)?;
            let pin = Self { base, index };
            // SAFETY: `select` gives a mapped register.
            let version = unsafe { pin.select(1).read_volatile() };
            if index <= (version >> 16 & 0xff) as usize {
                return Ok(pin);
            }
        }
        Err(Error::NotFound)
    }

    /// Sends the pin to this processor. `entry` is the low word of its redirection entry.
    pub fn redirect(self, entry: u32) {
        self.write(0x11, Local::Id.read() & 0xff00_0000);
        self.update(entry);
    }

    /// Changes the entry and keeps the destination.
    pub fn update(self, entry: u32) {
        self.write(0x10, entry);
    }

    fn write(self, first_register: usize, value: u32) {
        // SAFETY: `select` gives a mapped register, and every vector in use has a handler.
        unsafe { self.select(first_register + 2 * self.index).write_volatile(value) }
    }

    /// Brings a register into the controller's window.
    fn select(self, register: usize) -> *mut u32 {
        // SAFETY: `of` mapped the controller.
        unsafe { (self.base as *mut u32).write_volatile(register as u32) };
        (self.base + 0x10) as *mut u32
    }
}
