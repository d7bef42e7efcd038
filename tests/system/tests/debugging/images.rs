//! The task list, marks, overflows, gdb and the timeline, in QEMU.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::timeline::Timeline;
use rig::board::{DEBUGGING, LAYOUTS};
use rig::output::Output;
use rig::paths;

const BOARDS: [&str; 6] = ["microvm", "microbit", "mps2-an385", "mps2-an505", "virt", "virt"];

const ODD_NAME: &str = r#""\"<b>\"\n\u{1b}[2J""#;

pub fn the_tools_work_on_every_board(sh: &Shell) -> Result<()> {
    rig::runner::install_timeline(sh)?;
    for (target, board) in LAYOUTS.into_iter().zip(BOARDS) {
        let check = || {
            let image = build(sh, target, "trace")?;
            check_timeline(sh, board, &image)?;
            check_gdb(sh, board, &image)
        };
        check().with_context(|| format!("on {target}"))?;
    }
    let image = build(sh, LAYOUTS[2], "")?;
    check_log(Output::of(cmd!(sh, "cokern-runner {image} --board mps2-an385"))?.lacks(&["ran"])?)
}

fn build(sh: &Shell, target: &str, features: &str) -> Result<PathBuf> {
    let _dir = sh.push_dir(DEBUGGING);
    cmd!(sh, "cargo build --quiet --profile small --target {target} --features={features}")
        .quiet()
        .run()?;
    Ok(paths::target_dir().join(target).join("small/debugging"))
}

fn check_log(log: &Output) -> Result<()> {
    ensure!(log.status.is_some_and(|status| (1..124).contains(&status)), "{}", log.text);
    log.lacks(&["\x1b"])?.has(&[
        "task 0 \"main\": Normal, Waiting(Children), age ",
        "task 1 \"waiter\": High, Waiting(Semaphore), age ",
        "task 2 \"hog\": Normal, Running, age ",
        &format!("task 3 {ODD_NAME}: Normal, Ready, age "),
        r#"stack overflow in task 1 "\"<b>\"\u{a}\u{1b}[2J": pool STACKS has "#,
        "-byte stacks, raise its size",
    ])?;
    let waiter = log.number_after(&["\"waiter\"", "stack "])?;
    let hog = log.number_after(&["\"hog\"", "stack "])?;
    let pool = log.number_after(&["deepest stack: "])?;
    let are_right = 0.0 < waiter && waiter < 1000.0 && 1000.0 < hog && hog <= pool && pool < 2000.0;
    ensure!(are_right, "only the hog has a frame of 1000 bytes:\n{}", log.text);
    Ok(())
}

fn check_timeline(sh: &Shell, board: &str, image: &Path) -> Result<()> {
    let dir = sh.create_temp_dir()?;
    let file = dir.path().join("timeline.json");
    let log =
        Output::of(cmd!(sh, "cokern-timeline -o {file} cokern-runner {image} --board {board}"))?;
    check_log(&log)?;
    ensure!(log.number_after(&["\"hog\"", "longest turn "])? >= 0.005, "{}", log.text);

    let (hog, timeline) = ("hog (task 2, Normal)", Timeline::read(sh, &file)?);
    ensure!(timeline.lengths(hog, "running")?.iter().any(|&micros| micros >= 5000));
    timeline.lengths("waiter (task 1, High)", "waiting: Semaphore")?;
    timeline.has_arrow(hog, "waiter (task 1, High)")?;
    timeline.has_arrow(hog, r#""<b>"\n\u{1b}[2J (task 3, Normal)"#)?;
    ensure!(!sh.read_file(&file)?.contains("forged"), "a message was taken for a record");
    Ok(())
}

fn check_gdb(sh: &Shell, board: &str, image: &Path) -> Result<()> {
    let dir = sh.create_temp_dir()?;
    let socket = dir.path().join("gdb");
    let mut runner =
        Command::from(cmd!(sh, "cokern-runner {image} --board {board} --gdb {socket}"));
    let mut runner =
        runner.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while !socket.exists() && runner.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let connect = format!("target remote {}", socket.display());
    let commands =
        [&connect, "hbreak debugging::stop_here", "continue", "cokern tasks", "cokern bt"];
    let output = Output::of_gdb(sh, &[image], &[&commands[..], &["echo \\n", "kill"]].concat());
    runner.kill()?;
    runner.wait()?;

    let output = output?;
    output.has(&["0 Normal waiting: Children", "1 High waiting: Semaphore", "2 Normal running"])?;
    output.has(&["3 Normal ready", ODD_NAME, "Task 0", "debugging::show", "Task 1"])?;
    output
        .has_task_backtrace("Task 1 \"waiter\"", &["debugging::wait_for_permit", "task_entry"])?;
    output.has_task_backtrace("Task 2 \"hog\"", &["debugging::stop_here", "task_entry"])?;
    output.has(&["Task 3", "It has not started"])?.lacks(&["\x1b"])?;
    Ok(())
}
