//! What the PVH loader tells the image. It is copied, since the loader's pages get unmapped.
use core::{ffi::CStr, ops::Range};
use heapless::{String, Vec};

/// Xen's `hvm_start_info`, version 1.
#[repr(C)]
struct Raw {
    magic: u32,
    version: u32,
    flags: u32,
    module_count: u32,
    modules: u64,
    command_line: u64,
    acpi_root: u64,
    regions: u64,
    region_count: u32,
}

/// One entry of the machine's memory map.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region {
    start: usize,
    size: usize,
    kind: u32,
}

impl Region {
    /// The physical addresses that it covers.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    /// Whether it is ordinary RAM, as opposed to something that the firmware keeps.
    pub fn is_ram(&self) -> bool {
        self.kind == 1
    }
}

pub struct StartInfo {
    command_line: String<4096>,
    pub acpi_root: usize,
    pub regions: Vec<Region, 128>,
}

static mut START_INFO: StartInfo =
    StartInfo { command_line: String::new(), acpi_root: 0, regions: Vec::new() };

/// # Safety
///
/// Call it once, before [`get`], with the loader's pointer and while the loader's memory is mapped.
pub unsafe fn init(address: usize) {
    let info = &raw mut START_INFO;
    // SAFETY: nothing else refers to the static yet, and the loader's addresses are readable.
    unsafe {
        let (info, raw) = (&mut *info, (address as *const Raw).read_unaligned());
        assert!(raw.magic == 0x336e_c578 && raw.version >= 1, "the loader gave no PVH memory map");
        info.acpi_root = raw.acpi_root as usize;
        for index in 0..raw.region_count as usize {
            let region = (raw.regions as *const Region).add(index).read_unaligned();
            assert!(info.regions.push(region).is_ok(), "the memory map has over 128 entries");
        }
        if raw.command_line != 0 {
            let text = CStr::from_ptr(raw.command_line as *const _).to_str();
            let copied = text.is_ok_and(|text| info.command_line.push_str(text).is_ok());
            assert!(copied, "the command line must be UTF-8, and 4096 bytes at most");
        }
    }
}

pub fn get() -> &'static StartInfo {
    let info = &raw const START_INFO;
    // SAFETY: only `init` writes it, before any call of this.
    unsafe { &*info }
}

/// The command line that the image was started with: QEMU's `-append`.
pub fn command_line() -> &'static str {
    &get().command_line
}
