//! Cortex-M, RISC-V and AArch64.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::area::{Area, Boot, Crate, HOST, system_test};
use rig::board::{self, Board, IMAGES, M3, M23, MCUS, Profile, STARTER, THERMOSTAT};

/// The images that x86_64 lacks.
pub const ONLY_HERE: [&str; 2] = ["thermostat", "hardware"];

const AARCH64: &str = "aarch64-unknown-linux-gnu";

pub const AREA: Area = Area {
    name: "firmware",
    packages: &[
        "qemu-system-arm",
        "qemu-system-misc",
        "qemu-user",
        "gdb-multiarch",
        "gcc-aarch64-linux-gnu",
        "libc6-dev-arm64-cross",
    ],
    crates: &[
        Crate {
            dir: ".",
            targets: MCUS,
            features: &["defmt,embedded-hal,portable-atomic/critical-section"],
            args: &["--lib"],
        },
        Crate { dir: ".", targets: &[M3], features: &["mpu"], args: &["--lib"] },
        Crate { targets: &[M23], args: &["--lib"], ..Crate::DEFAULT },
        Crate { targets: &[AARCH64], features: &["std"], args: &["--lib"], ..Crate::DEFAULT },
        Crate { dir: IMAGES, targets: MCUS, args: &["--lib", "--bins"], ..Crate::DEFAULT },
        Crate { dir: THERMOSTAT, targets: &[HOST], ..Crate::DEFAULT },
        Crate { dir: THERMOSTAT, targets: &[M3], features: &["board"], args: &["--bins"] },
        Crate { dir: STARTER, targets: &[M3], args: &["--bins"], ..Crate::DEFAULT },
    ],
    test: Some(test),
    boards: &board::NAMES,
    boot: Some(boot),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    system_test(sh, "boards")?;
    cmd!(sh, "cargo test --quiet --manifest-path {THERMOSTAT}/Cargo.toml").run()?;
    let setting = |name| format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{name}");
    for (profile, test) in [("dev", "overflow"), ("release", "io")] {
        let tests = ["--test", "shared", "--test", "backtraces", "--test", test];
        cmd!(sh, "cargo test --quiet --target {AARCH64} --profile {profile} {tests...}")
            .env(setting("LINKER"), "aarch64-linux-gnu-gcc")
            .env(setting("RUNNER"), "timeout 600 qemu-aarch64 -L /usr/aarch64-linux-gnu")
            .run()?;
    }
    Ok(())
}

fn boot(sh: &Shell, boot: &Boot) -> Result<()> {
    let board = Board::named(&boot.board)?;
    let profile = if boot.release { Profile::Small } else { Profile::Debug };
    let command = match boot.name.as_str() {
        "thermostat" => board.thermostat(sh)?,
        "demo" => {
            let images = board.build(sh, IMAGES, profile, &["--bin=demo"])?;
            board.runner(sh, &images.join("demo"))
        }
        // Tests count on their timing, so they are always optimised and in counted time.
        name => {
            let images = board.build(sh, IMAGES, Profile::Small, &["--bin", name])?;
            board.runner(sh, &images.join(name)).args(board::COUNTED_TIME)
        }
    };
    // xshell would close the console's input.
    let status = std::process::Command::from(command.args(&boot.runner_args)).status()?;
    ensure!(status.success(), "{} ended with {status}", boot.name);
    Ok(())
}
