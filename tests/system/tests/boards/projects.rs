//! The application and the starter.

use anyhow::{Result, ensure};
use rig::board::{Board, STARTER, USUAL};
use rig::output::Output;
use rig::paths;
use xshell::{Shell, cmd};

/// Goes a little past the end of the main stack, and comes back.
const OVERFLOW: &str = r#"
    fn descend() {
        let mut filler = [usize::MAX; 2];
        if core::hint::black_box(&raw mut filler).addr() + 64 > (&raw const _stack_end).addr() {
            descend();
        }
        core::hint::black_box(&filler);
    }
    descend();
"#;

pub fn the_thermostat_obeys_its_console(sh: &Shell) -> Result<()> {
    // More than the UART's pipe holds, all at once.
    let commands =
        "set 23.5\r\nsave\r\nset 10\r\ndump\r\ndump\r\nload\r\nwait 250\r\nstatus\r\nquit\r\n";
    let command = Board::named(USUAL)?.thermostat(sh)?;
    let command = command.args(["--icount", "5", "--timeout", "300"]).stdin(commands);
    let Output { status, text: log } = Output::of(command)?;
    let expected = ["[00, 00, bc, 41,", "\n0.0 C, target 23.5 C, heater 100%", " ticks, 0 missed"];
    ensure!(
        status == Some(0) && expected.iter().all(|text| log.contains(text)),
        "the thermostat ended with {status:?} and:\n{log}"
    );
    println!("thermostat: {}", log.lines().last().unwrap_or_default());
    Ok(())
}

/// Copies the starter out of the repository, as its README says, and runs it.
pub fn the_starter_runs_elsewhere_and_reports_an_overflow(sh: &Shell) -> Result<()> {
    let (root, outside) = (paths::root(), sh.create_temp_dir()?);
    let copy = outside.path().join("firmware");
    cmd!(sh, "cp -r {STARTER} {copy}").quiet().run()?;
    let _dir = sh.push_dir(&copy);
    let manifest = sh.read_file("Cargo.toml")?.replace(r#""../..""#, &format!("{root:?}"));
    sh.write_file("Cargo.toml", manifest)?;
    let run = || Output::of(cmd!(sh, "timeout 600 cargo run --quiet"));
    let Output { status, text: log } = run()?;
    ensure!(status == Some(0) && log.contains("received 3"), "the starter printed:\n{log}");

    let start = "fn first_task() -> Result<()> {";
    let program = sh.read_file("src/main.rs")?.replace(start, &format!("{start}{OVERFLOW}"));
    sh.write_file("src/main.rs", program)?;
    let Output { status, text: log } = run()?;
    let stopped = log.contains("the main stack overflowed");
    ensure!(status != Some(0) && stopped, "an overflow of the main stack went on:\n{log}");
    println!("starter: runs outside the repository, and reports an overflow of its main stack");
    Ok(())
}
