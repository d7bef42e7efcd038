//! The runner and xtask itself.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::area::{Area, Crate};

pub const AREA: Area = Area {
    name: "tools",
    packages: &["qemu-system-x86", "qemu-system-arm", "qemu-system-misc"],
    crates: &[
        Crate { dir: "xtask", ..Crate::DEFAULT },
        Crate { dir: "tests/system", ..Crate::DEFAULT },
        Crate { dir: "qemu/runner", ..Crate::DEFAULT },
        Crate {
            dir: "qemu/runner/tests/probe",
            targets: &[
                "x86_64-unknown-none",
                "thumbv7m-none-eabi",
                "riscv32imac-unknown-none-elf",
                "riscv64gc-unknown-none-elf",
            ],
            ..Crate::DEFAULT
        },
    ],
    test: Some(test),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test --package xtask").run()?;
    Ok(cmd!(sh, "cargo test --package cokern-runner").run()?)
}
