//! Where the machine keeps its virtio devices.
use crate::Dma;
use cokern_x86::{Error, acpi, command_line, memory};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use virtio_drivers::transport::{
    DeviceType, SomeTransport,
    mmio::MmioTransport,
    pci::{
        PciTransport,
        bus::{Command, ConfigurationAccess, DeviceFunction, PciRoot},
        virtio_device_type,
    },
};
use x86_64::instructions::port::Port;

const MMIO_SIZE: usize = 0x200;

/// A device that has no driver yet.
#[derive(Debug)]
pub struct Found {
    /// What a driver of `virtio-drivers` is made from.
    pub transport: SomeTransport<'static>,
    /// Its interrupt line, which it holds [high](cokern_x86::Trigger::High).
    pub line: usize,
}

/// Finds the first device of a kind, on the memory-mapped bus or PCI's first bus.
///
/// It is given once: a second call for the same kind fails with [`Error::InUse`].
pub fn find(kind: DeviceType) -> Result<Found, Error> {
    static GIVEN: AtomicU64 = AtomicU64::new(0);
    let bit = 1 << kind as u8;
    if GIVEN.fetch_or(bit, Relaxed) & bit != 0 {
        return Err(Error::InUse);
    }
    let found = on_mmio(kind).or_else(|| on_pci(kind)).unwrap_or(Err(Error::NotFound));
    found.inspect_err(|_| _ = GIVEN.fetch_and(!bit, Relaxed))
}

fn on_mmio(kind: DeviceType) -> Option<Result<Found, Error>> {
    named_on_command_line().chain(named_by_acpi()).find_map(|(address, line)| {
        let header = memory::map_device(address, MMIO_SIZE).ok()?;
        // SAFETY: the machine says that these are a virtio device's registers. The kind is read
        // first, since a transport owns its device and resets it when dropped.
        let transport = unsafe {
            if header.cast::<u32>().add(2).read_volatile() != kind as u32 {
                return None;
            }
            MmioTransport::new(header.cast(), MMIO_SIZE)
        };
        Some(
            transport.map(|mmio| Found { transport: mmio.into(), line }).map_err(|_| Error::Device),
        )
    })
}

/// A machine without ACPI adds `virtio_mmio.device=SIZE@0xADDRESS:LINE` for each device.
fn named_on_command_line() -> impl Iterator<Item = (usize, usize)> {
    command_line().split_whitespace().filter_map(|word| {
        let (_, place) = word.strip_prefix("virtio_mmio.device=")?.split_once("@0x")?;
        let mut fields = place.split(':');
        Some((usize::from_str_radix(fields.next()?, 16).ok()?, fields.next()?.parse().ok()?))
    })
}

/// Each device's hardware id is followed by its resources: a fixed memory range and then an
/// interrupt. Both are constant bytes, so no interpreter is needed.
fn named_by_acpi() -> impl Iterator<Item = (usize, usize)> {
    fn skip_past(bytes: &mut &[u8], mark: &[u8]) -> Option<()> {
        let start = bytes.windows(mark.len()).position(|window| window == mark)?;
        *bytes = &bytes[start + mark.len()..];
        Some(())
    }
    fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
    }

    let mut rest = acpi::table(b"DSDT").unwrap_or_default();
    core::iter::from_fn(move || {
        skip_past(&mut rest, b"LNRO0005")?;
        skip_past(&mut rest, &[0x86, 9, 0])?;
        let address = word_at(rest, 1)?;
        skip_past(&mut rest, &[0x89, 6, 0])?;
        Some((address, word_at(rest, 2)?))
    })
}

fn on_pci(kind: DeviceType) -> Option<Result<Found, Error>> {
    const INTERRUPT_LINE: u8 = 0x3c;
    let mut root = PciRoot::new(ConfigurationPorts);
    let (function, _) =
        root.enumerate_bus(0).find(|(_, info)| virtio_device_type(info) == Some(kind))?;
    // The firmware has placed its registers and routed its interrupt.
    root.set_command(function, Command::MEMORY_SPACE | Command::BUS_MASTER);
    let line = ConfigurationPorts.read_word(function, INTERRUPT_LINE) as usize & 0xff;
    let transport = PciTransport::new::<Dma, _>(&mut root, function);
    Some(transport.map(|pci| Found { transport: pci.into(), line }).map_err(|_| Error::Device))
}

/// PCI's configuration space, through two I/O ports. Without PCI it reads as an empty bus.
struct ConfigurationPorts;

impl ConfigurationPorts {
    fn with<R>(at: DeviceFunction, offset: u8, f: impl FnOnce(Port<u32>) -> R) -> R {
        let address = u32::from_be_bytes([0x80, at.bus, at.device << 3 | at.function, offset]);
        critical_section::with(|_| {
            // SAFETY: this only selects a register.
            unsafe { Port::new(0xcf8).write(address) };
            f(Port::new(0xcfc))
        })
    }
}

impl ConfigurationAccess for ConfigurationPorts {
    fn read_word(&self, at: DeviceFunction, offset: u8) -> u32 {
        // SAFETY: reading configuration has no effects.
        Self::with(at, offset, |mut data| unsafe { data.read() })
    }

    fn write_word(&mut self, at: DeviceFunction, offset: u8, value: u32) {
        // SAFETY: the only writer is the set-up of a device that `find` is giving out.
        Self::with(at, offset, |mut data| unsafe { data.write(value) });
    }

    unsafe fn unsafe_clone(&self) -> Self {
        Self
    }
}
