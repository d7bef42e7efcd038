//! The boards, and which images each can boot.

use anyhow::{Context, Result, bail, ensure};
use object::{Architecture, Object};

/// One of QEMU's machines.
pub struct Board {
    pub name: &'static str,
    pub cpu: Cpu,
    /// The virtio-net device that fits its bus.
    pub network_device: Option<&'static str>,
}

/// A processor family.
#[derive(Clone, Copy, PartialEq)]
pub enum Cpu {
    X86,
    Arm,
    Riscv32,
    Riscv64,
}

const MMIO: Option<&str> = Some("virtio-net-device");
// The boot ROM is no use to an image, and takes time to start.
const PCI: Option<&str> = Some("virtio-net-pci,romfile=");

/// The first of each family is its default, but for Arm, whose memory maps differ.
const BOARDS: &[Board] = &[
    Board::new("microvm", Cpu::X86, MMIO),
    Board::new("q35", Cpu::X86, PCI),
    Board::new("pc", Cpu::X86, PCI),
    Board::new("microbit", Cpu::Arm, None),
    Board::new("mps2-an385", Cpu::Arm, None),
    Board::new("mps2-an386", Cpu::Arm, None),
    Board::new("mps2-an505", Cpu::Arm, None),
    Board::new("virt", Cpu::Riscv32, MMIO),
    Board::new("virt", Cpu::Riscv64, MMIO),
];

impl Board {
    const fn new(name: &'static str, cpu: Cpu, network_device: Option<&'static str>) -> Self {
        Self { name, cpu, network_device }
    }

    /// The named board, or the default one, for the processor that the image was built for.
    pub fn for_image(elf: &[u8], name: Option<&str>) -> Result<&'static Self> {
        let elf = object::File::parse(elf).context("it is not an ELF file")?;
        let cpu = match elf.architecture() {
            Architecture::X86_64 | Architecture::I386 => Cpu::X86,
            Architecture::Arm => Cpu::Arm,
            Architecture::Riscv32 => Cpu::Riscv32,
            Architecture::Riscv64 => Cpu::Riscv64,
            other => bail!("no board has its processor, {other:?}"),
        };
        ensure!(
            elf.section_by_name(".interp").is_none(),
            "it is a program for an operating system, not a bare-metal image"
        );

        let fitting = || BOARDS.iter().filter(|board| board.cpu == cpu);
        let found = match name {
            Some(name) => fitting().find(|board| board.name.eq_ignore_ascii_case(name.trim())),
            None => fitting().find(|_| cpu != Cpu::Arm),
        };
        found.with_context(|| {
            let names: Vec<_> = fitting().map(|board| board.name).collect();
            let given = name.map(|name| format!(", not {name:?}")).unwrap_or_default();
            format!("it needs --board with one of {}{given}", names.join(", "))
        })
    }
}

impl Cpu {
    /// The emulator, and the Debian package that has it.
    pub fn emulator(self) -> (&'static str, &'static str) {
        match self {
            Self::X86 => ("qemu-system-x86_64", "qemu-system-x86"),
            Self::Arm => ("qemu-system-arm", "qemu-system-arm"),
            Self::Riscv32 => ("qemu-system-riscv32", "qemu-system-misc"),
            Self::Riscv64 => ("qemu-system-riscv64", "qemu-system-misc"),
        }
    }

    /// The image's exit status, given QEMU's, if the image chose one.
    pub fn image_status(self, code: u8) -> Option<u8> {
        match self {
            // isa-debug-exit turns a value into `value << 1 | 1`. The image adds 0x40, which
            // sets its statuses apart from QEMU's own 0 and 1.
            Self::X86 => (code & 0x81 == 0x81).then_some(code >> 1 & 0x3f),
            _ => Some(code),
        }
    }
}
