//! Building for a board, and running on it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::output::Output;
use crate::paths;

pub const MCUS: &[&str] = &[
    "thumbv6m-none-eabi",
    M3,
    "thumbv7em-none-eabihf",
    "thumbv8m.main-none-eabihf",
    "riscv32imac-unknown-none-elf",
    "riscv32imc-unknown-none-elf",
    "riscv64gc-unknown-none-elf",
];
pub const M3: &str = "thumbv7m-none-eabi";
/// It runs the same code as ARMv6-M, so it gets fewer builds.
pub const M23: &str = "thumbv8m.base-none-eabi";

/// The board for when none is named.
pub const USUAL: &str = "mps2-an385";
pub const IMAGES: &str = "qemu/boards";
pub const THERMOSTAT: &str = "examples/thermostat";
pub const STARTER: &str = "starters/firmware";

pub const DEBUGGING: &str = "qemu/debugging";

/// A target for each layout of a parked task.
pub const LAYOUTS: [&str; 6] = [
    "x86_64-unknown-none",
    "thumbv6m-none-eabi",
    "thumbv7m-none-eabi",
    "thumbv8m.main-none-eabihf",
    "riscv32imac-unknown-none-elf",
    "riscv64gc-unknown-none-elf",
];
const CHIPS: &str = "-device tmp105,address=0x48 -device at24c-eeprom,address=0x50,rom-size=4096";

/// The micro:bit has 16 KiB of RAM in all, and no flash for a copy of an inline function in each unit.
const MICROBIT: [(&str, &str); 2] =
    [("COKERN_SUITE_STACK", "2048"), ("CARGO_PROFILE_SMALL_CODEGEN_UNITS", "1")];

/// An instruction takes 64 ns, so runs repeat exactly and every timer can tell two apart.
pub const COUNTED_TIME: [&str; 4] = ["--icount", "6", "--timeout", "300"];

/// What stops a task that overflows.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    Hardware,
    Canary,
}

pub struct Board {
    pub name: &'static str,
    machine: &'static str,
    pub target: &'static str,
    pub guard: Guard,
    qemu: &'static str,
}

pub const BOARDS: &[Board] = &[
    Board::arm("microbit", MCUS[0]).with_canary("microbit", "-global nrf51-soc.sram-size=131072"),
    Board::arm("mps2-an385", M3),
    Board::arm("mps2-an385", M3)
        .with_canary("mps2-an385-no-mpu", "-global cortex-m3-arm-cpu.has-mpu=false"),
    Board::arm("mps2-an386", MCUS[2]),
    Board::arm("mps2-an505", MCUS[3]),
    // QEMU has no Cortex-M23, but the M33 has all its instructions.
    Board::arm("mps2-an505", M23).with_canary("mps2-an505-baseline", ""),
    Board::virt("virt", MCUS[4]),
    Board::virt("", MCUS[5]).with_canary("virt-rv32imc", "-cpu rv32,a=false,pmp=false"),
    Board::virt("virt-rv64", MCUS[6]),
];

pub const NAMES: [&str; BOARDS.len()] = {
    let (mut names, mut index) = ([""; BOARDS.len()], 0);
    while index < names.len() {
        names[index] = BOARDS[index].name;
        index += 1;
    }
    names
};

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Small,
    Smallest,
}

impl Board {
    const fn arm(name: &'static str, target: &'static str) -> Self {
        Self { name, machine: name, target, guard: Guard::Hardware, qemu: "" }
    }

    const fn virt(name: &'static str, target: &'static str) -> Self {
        Self { machine: "virt", ..Self::arm(name, target) }
    }

    const fn with_canary(self, name: &'static str, qemu: &'static str) -> Self {
        Self { name, guard: Guard::Canary, qemu, ..self }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let board = BOARDS.iter().find(|board| board.name == name);
        board.with_context(|| format!("no board is called {name:?}"))
    }

    /// Builds the crate in `dir`, and returns the directory of its images.
    pub fn build(&self, sh: &Shell, dir: &str, profile: Profile, args: &[&str]) -> Result<PathBuf> {
        let (profile, subdir) = match profile {
            Profile::Debug => ("dev", "debug"),
            Profile::Small => ("small", "small"),
            Profile::Smallest => ("smallest", "smallest"),
        };
        let (target, _dir) = (self.target, sh.push_dir(dir));
        cmd!(sh, "cargo build --quiet --target {target} --profile {profile} {args...}")
            .envs(MICROBIT.into_iter().filter(|_| self.machine == "microbit"))
            // Its code model differs from that of `core`, so the two cannot be one unit.
            .envs((target == MCUS[6]).then_some(("CARGO_PROFILE_SMALLEST_LTO", "false")))
            .quiet()
            .run()?;
        Ok(paths::target_dir().join(target).join(subdir))
    }

    /// Builds the thermostat, and returns the command that runs it.
    pub fn thermostat<'a>(&self, sh: &'a Shell) -> Result<Cmd<'a>> {
        ensure!(self.name == USUAL, "the thermostat needs --board {USUAL}");
        // Unoptimised code needs several times the stack.
        let images = self.build(sh, THERMOSTAT, Profile::Small, &["--features=board"])?;
        Ok(self.runner(sh, &images.join("thermostat")).args(for_qemu(CHIPS)))
    }

    pub fn runner<'a>(&self, sh: &'a Shell, image: &Path) -> Cmd<'a> {
        let machine = self.machine;
        // The second timer of virt is its wall clock.
        let qemu = format!("-rtc clock=vm {}", self.qemu);
        cmd!(sh, "cokern-runner --board {machine} {image}").args(for_qemu(&qemu)).quiet()
    }

    /// A runner in counted time, which gives the image `argument`.
    pub fn tester<'a>(&self, sh: &'a Shell, image: &Path, argument: &str) -> Cmd<'a> {
        let append = ["--qemu", "-append", "--qemu", argument];
        self.runner(sh, image).args(COUNTED_TIME).args(append)
    }

    /// Runs an image that must succeed, and returns its log.
    pub fn pass(&self, sh: &Shell, image: &Path, argument: &str) -> Result<String> {
        let Output { status, text: log } = Output::of(self.tester(sh, image, argument))?;
        ensure!(status == Some(0), "{} ended with {status:?}:\n{log}", image.display());
        Ok(log)
    }
}

/// The runner's options that pass these words on to QEMU.
pub fn for_qemu(words: &str) -> impl Iterator<Item = &str> {
    words.split_whitespace().flat_map(|word| ["--qemu", word])
}
