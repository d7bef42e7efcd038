//! Freestanding x86_64 images.

mod bench;

use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::area::{Area, Boot, Crate, HOST, system_test};
use rig::image::{BARE, BOARDS, IMAGES, STARTER, TARGET, build};

const IMAGE: Crate = Crate { targets: &[TARGET], ..Crate::DEFAULT };

pub const AREA: Area = Area {
    name: "image",
    packages: &["qemu-system-x86", "binutils", "curl", "wrk"],
    crates: &[
        Crate { dir: "qemu/x86_64", args: &[], ..IMAGE },
        Crate { dir: "qemu/x86_64/virtio", args: &[], ..IMAGE },
        Crate { dir: IMAGES, args: &[], ..IMAGE },
        Crate { dir: BARE, args: &[], ..IMAGE },
        Crate { dir: STARTER, args: &["--bins", "--tests"], ..IMAGE },
        Crate { dir: "examples/http-handler", targets: &[HOST], ..Crate::DEFAULT },
        Crate { dir: "smoltcp", targets: &[HOST], ..Crate::DEFAULT },
        // The glue is for firmware too.
        Crate {
            dir: "smoltcp",
            targets: &["thumbv7m-none-eabi"],
            features: &["", "defmt"],
            args: &["--lib"],
        },
    ],
    test: Some(test),
    bench: Some(bench::table),
    boards: BOARDS,
    boot: Some(boot),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test --quiet --package cokern-http-handler --package cokern-smoltcp").run()?;
    system_test(sh, "images")
}

fn boot(sh: &Shell, request: &Boot) -> Result<()> {
    let Boot { name, board, release, runner_args } = request;
    let dir = if name == "bare" { BARE } else { IMAGES };
    let image = build(sh, dir, *release, &["--bin", name])?.join(name);
    let needs: &[&str] = match name.as_str() {
        "http" if runner_args.iter().any(|arg| arg.starts_with("--forward")) => &[],
        "http" => &["--forward", "80"],
        // In counted time, the emulator's own pauses do not show.
        "demo" | "machine" | "suite" => &["--icount", "0"],
        _ => &[],
    };
    let runner = cmd!(sh, "cokern-runner --board {board} {needs...} {runner_args...} {image}");
    // xshell would close the console's input.
    let status = Command::from(runner).status()?;
    ensure!(status.success(), "{name} ended with {status}");
    Ok(())
}
