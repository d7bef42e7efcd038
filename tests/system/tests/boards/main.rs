//! Cortex-M and RISC-V, in QEMU.

mod faults;
mod projects;

use anyhow::{Context, Result, ensure};
use rig::board::{BOARDS, Board, IMAGES, M23, Profile};
use xshell::Shell;

rig::tests![
    ::every_board_passes_the_suite_and_reports_faults,
    projects::the_thermostat_obeys_its_console,
    projects::the_starter_runs_elsewhere_and_reports_an_overflow,
];

const SEEDS: [&str; 2] = ["1", "2"];

fn every_board_passes_the_suite_and_reports_faults(sh: &Shell) -> Result<()> {
    rig::runner::install(sh)?;
    // Cargo builds for one board at a time, and meanwhile the others run.
    std::thread::scope(|scope| {
        let start = |board: &'static Board| {
            let sh = sh.clone();
            scope.spawn(move || test_board(&sh, board).context(format!("on {}", board.name)))
        };
        let runs: Vec<_> = BOARDS.iter().map(start).collect();
        runs.into_iter().try_for_each(|run| run.join().expect("a board's test panicked"))
    })
}

fn test_board(sh: &Shell, board: &Board) -> Result<()> {
    let images = board.build(sh, IMAGES, Profile::Small, &["--bins"])?;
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
    let profile = if board.target == M23 { Profile::Small } else { Profile::Debug };
    let images = board.build(sh, IMAGES, profile, &["--bin=hardware"])?;
    let hardware = board.pass(sh, &images.join("hardware"), "3")?;

    let [suite, hardware] = [&suite, &hardware].map(|log| log.lines().last().unwrap_or_default());
    println!("{}: suite: {suite}; hardware: {hardware}; {faults} faults checked", board.name);
    Ok(())
}
