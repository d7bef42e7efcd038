//! What each mistake in the `faults` image must lead to.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use rig::board::{Board, Guard};
use rig::output::Output;

type Ending = (i32, &'static str);

const OVERFLOW: Ending = (101, r#""careless": pool SMALL has 2048-byte stacks"#);
const MISPLACED: Ending = (101, "not in an interrupt handler or with interrupts masked");
const OTHER_FAULT: Ending = (102, "the board's own fault handler ran");

/// Returns how many checks it made.
pub fn test(sh: &Shell, board: &Board, image: &Path) -> Result<usize> {
    // What cannot go wrong on RISC-V, where a trap pushes nothing and a handler may switch stacks.
    let on_arm = |ending| if board.target.starts_with("thumb") { ending } else { (0, "") };
    let mistakes = [
        ("overflow", OVERFLOW),
        ("overflow-briefly", OVERFLOW),
        ("overflow-masked", OVERFLOW),
        ("overflow-by-interrupt", on_arm(OVERFLOW)),
        ("coroutine-in-handler", on_arm((101, "an interrupt handler cannot run"))),
        ("overflow-in-coroutine", (101, "in a coroutine: pool SMALL has 2048-byte stacks")),
        ("overflow-in-handler", (101, "raise COKERN_HANDLER_STACK")),
        ("overflow-main", (101, "the main stack overflowed")),
        ("suspend-masked", (101, "cannot suspend inside its own critical section")),
        ("resume-unmasked", (101, "must go on with them masked")),
        ("block-in-handler", MISPLACED),
        ("block-masked", MISPLACED),
        ("undefined-instruction", OTHER_FAULT),
        ("wild-jump", OTHER_FAULT),
    ];
    for (name, (expected, message)) in mistakes {
        let Output { status, text: log } = Output::of(board.tester(sh, image, name))?;
        // QEMU lacks the bit that exempts HardFault from MSPLIM, so the report cannot start.
        let locked_up =
            (name, board.name) == ("overflow-in-handler", "mps2-an505") && log.contains("Lockup");
        ensure!(
            locked_up || status == Some(expected) && log.contains(message),
            "{name} should end with {expected} and {message:?}, not with {status:?} and:\n{log}"
        );
        check_guard(board, name, &log)?;
    }
    check_backtrace(sh, board, image)?;
    Ok(mistakes.len() + 2)
}

/// Only hardware stops an overflow at once, so this tells whether it is really in use.
fn check_guard(board: &Board, name: &str, log: &str) -> Result<()> {
    let before = match name {
        "overflow-briefly" => "",
        "overflow-main" => "the first task is back",
        _ => return Ok(()),
    };
    ensure!(log.contains(before), "{name} was stopped too soon:\n{log}");
    let went_on = log.contains("the task went on");
    ensure!(went_on == (board.guard == Guard::Canary), "the wrong guard in {name}:\n{log}");
    Ok(())
}

fn check_backtrace(sh: &Shell, board: &Board, image: &Path) -> Result<()> {
    let dir = sh.create_temp_dir()?;
    let socket = dir.path().join("gdb");
    let runner = board.tester(sh, image, "backtrace").arg("--gdb").arg(&socket);
    let mut runner = Command::from(runner).stdin(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while !socket.exists() && runner.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let connect = format!("target remote {}", socket.display());
    let script = [&connect, "break backtrace_from_here", "continue", "backtrace 40", "kill"];
    let script = script.into_iter().flat_map(|line| ["-ex", line]);
    let outcome = Output::of(cmd!(sh, "gdb-multiarch -nx -batch {script...} {image}"));
    runner.kill()?;
    runner.wait()?;

    let log = outcome?.text;
    let frames: Vec<_> = log.lines().filter(|line| line.starts_with('#')).collect();
    ensure!(
        frames.last().is_some_and(|frame| frame.contains("::start"))
            && !frames.iter().any(|frame| frame.contains("??"))
            && !log.contains("Backtrace stopped"),
        "a backtrace should end at the task's entry:\n{log}"
    );
    Ok(())
}
