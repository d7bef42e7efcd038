//! Cortex-M, RISC-V and AArch64.

mod board;
mod faults;
mod projects;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::area::{Area, Boot, Crate, HOST};
use board::{BOARDS, Board, Profile};

/// The images that x86_64 lacks, and the board that they boot on if none is named.
pub const ONLY_HERE: [&str; 2] = ["thermostat", "hardware"];
pub const BOARD: &str = "mps2-an385";

const MCUS: &[&str] = &[
    "thumbv6m-none-eabi",
    M3,
    "thumbv7em-none-eabihf",
    "thumbv8m.main-none-eabihf",
    "riscv32imac-unknown-none-elf",
    "riscv32imc-unknown-none-elf",
    "riscv64gc-unknown-none-elf",
];
const M3: &str = "thumbv7m-none-eabi";
/// It runs the same code as ARMv6-M, so it gets fewer builds.
const M23: &str = "thumbv8m.base-none-eabi";
const AARCH64: &str = "aarch64-unknown-linux-gnu";
const IMAGES: &str = "qemu/boards";
const SEEDS: [&str; 2] = ["1", "2"];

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
        Crate { targets: &[M23], args: &["--lib"], ..Crate::DEFAULT },
        Crate { targets: &[AARCH64], features: &["std"], args: &["--lib"], ..Crate::DEFAULT },
        Crate { dir: IMAGES, targets: MCUS, args: &["--lib", "--bins"], ..Crate::DEFAULT },
        Crate { dir: projects::THERMOSTAT, targets: &[HOST], ..Crate::DEFAULT },
        Crate {
            dir: projects::THERMOSTAT,
            targets: &[M3],
            features: &["board"],
            args: &["--bins"],
        },
        Crate { dir: projects::STARTER, targets: &[M3], args: &["--bins"], ..Crate::DEFAULT },
    ],
    test: Some(test),
    boards: &board::NAMES,
    boot: Some(boot),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    crate::runner::install(sh)?;
    // Cargo builds for one board at a time, and meanwhile the others run.
    std::thread::scope(|scope| {
        let start = |board: &'static Board| {
            let sh = sh.clone();
            scope.spawn(move || test_board(&sh, board).context(format!("on {}", board.name)))
        };
        let runs: Vec<_> = BOARDS.iter().map(start).collect();
        runs.into_iter().try_for_each(|run| run.join().expect("a board's test panicked"))
    })?;
    projects::test_thermostat(sh)?;
    projects::test_starter(sh)?;
    test_aarch64(sh)
}

fn test_board(sh: &Shell, board: &Board) -> Result<()> {
    let images = board.build(sh, IMAGES, Profile::Release, &["--bins"])?;
    let demo = board.pass(sh, &images.join("demo"), "")?;
    let steps = ["[000ms] A-1", "[000ms] B-1", "[100ms] B-2", "[200ms] A-2", "[200ms] B-3"];
    ensure!(demo.lines().map(str::trim).eq(steps), "the demo printed:\n{demo}");

    let suite = board.pass(sh, &images.join("suite"), "")?;
    for seed in SEEDS {
        board.pass(sh, &images.join("hardware"), seed)?;
    }
    let faults = faults::test(sh, board, &images.join("faults"))?;
    // At opt-level "z" the kernel has no fast paths, and leaves out what a program does not use.
    let images = board.build(sh, IMAGES, Profile::Smallest, &["--bins"])?;
    board.pass(sh, &images.join("suite"), "")?;
    board.pass(sh, &images.join("hardware"), "3")?;
    // Registers are allocated quite differently without the optimiser.
    let profile = if board.target == M23 { Profile::Release } else { Profile::Debug };
    let images = board.build(sh, IMAGES, profile, &["--bin=hardware"])?;
    let hardware = board.pass(sh, &images.join("hardware"), "3")?;

    let [suite, hardware] = [&suite, &hardware].map(|log| log.lines().last().unwrap_or_default());
    println!("{}: suite: {suite}; hardware: {hardware}; {faults} faults checked", board.name);
    Ok(())
}

fn test_aarch64(sh: &Shell) -> Result<()> {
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
    let profile = if boot.release { Profile::Release } else { Profile::Debug };
    let command = match boot.name.as_str() {
        "thermostat" => projects::thermostat(sh, board, profile)?,
        "demo" => {
            let images = board.build(sh, IMAGES, profile, &["--bin=demo"])?;
            board.runner(sh, &images.join("demo"))
        }
        // Tests count on their timing, so they are always optimised and in counted time.
        name => {
            let images = board.build(sh, IMAGES, Profile::Release, &["--bin", name])?;
            board.runner(sh, &images.join(name)).args(board::COUNTED_TIME)
        }
    };
    // xshell would close the console's input.
    let status = std::process::Command::from(command.args(&boot.runner_args)).status()?;
    ensure!(status.success(), "{} ended with {status}", boot.name);
    Ok(())
}
