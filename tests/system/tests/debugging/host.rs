//! Backtraces, gdb, perf and Valgrind on Linux.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use rig::output::Output;
use rig::paths;

/// A debug build, and an optimised one with debug information and frame pointers.
fn examples(sh: &Shell) -> Result<[PathBuf; 2]> {
    let build = || cmd!(sh, "cargo build --quiet --example debugging").quiet();
    build().run()?;
    // Other flags would make the shared directory rebuild back and forth.
    let dir = paths::target_dir().join("frame-pointers");
    (build().arg("--release").env("CARGO_TARGET_DIR", &dir))
        .env("RUSTFLAGS", "-Cforce-frame-pointers=yes")
        .env("CARGO_PROFILE_RELEASE_DEBUG", "true")
        .run()?;
    Ok([paths::target_dir().join("debug"), dir.join("release")]
        .map(|d| d.join("examples/debugging")))
}

pub fn a_panics_backtrace_ends_at_the_tasks_entry(sh: &Shell) -> Result<()> {
    for example in examples(sh)? {
        let output = Output::of(cmd!(sh, "{example} panic").env("RUST_BACKTRACE", "full"))?;
        output.ended_with(Some(1))?;
        output.has(&["out of range", "::go_wrong", "::filter", "task_entry", "cokern_start"])?;
        // std adds a frame at address zero after the last, as it does on a thread.
        let after = output.text.split_once("cokern_start").unwrap_or_default().1;
        let mut frames = after.lines().filter(|line| line.contains(" - "));
        ensure!(frames.all(|frame| frame.contains(" 0x0 ")), "it goes on:\n{}", output.text);
    }
    Ok(())
}

pub fn gdb_shows_parked_tasks_live_and_in_a_core_file(sh: &Shell) -> Result<()> {
    let dir = sh.create_temp_dir()?;
    let core = dir.path().join("core");
    let save = format!("gcore {}", core.display());
    let look =
        ["cokern tasks", "cokern bt", "echo \\n", "cokern apply logger info frame", "cokern bt 9"];
    for example in examples(sh)? {
        let start = ["break debugging::go_wrong", "run", &save];
        let live = [&start[..], &look, &["delete", "continue"]].concat();
        let live = Output::of_gdb(sh, &[&example], &live)?;
        live.has(&["deepest stack", "exited normally"])?;
        for output in [live, Output::of_gdb(sh, &[&example, &core], &look)?] {
            output.has(&[
                "0 Normal waiting: Children - \"main\"",
                "1 High ",
                "/262144 \"sensor\"",
            ])?;
            output.has(&["2 Normal running", "\"filter\"", "3 Normal ", "\"logger\""])?;
            output.has(&["Task 0 \"main\"", "debugging::pipeline", "debugging::main", "Task 1"])?;
            output.has_task_backtrace("Task 1 \"sensor\"", &["debugging::sense", "task_entry"])?;
            output.has_task_backtrace("Task 2 \"filter\"", &["::go_wrong", "debugging::filter"])?;
            output.has_task_backtrace("Task 3 \"logger\"", &["debugging::log", "task_entry"])?;
            output.lacks(&["catch_unwind"])?.has(&["Stack level", "There is no task \"9\""])?;
        }
    }
    Ok(())
}

pub fn frame_pointers_lead_to_the_tasks_entry(sh: &Shell) -> Result<()> {
    let [_, example] = examples(sh)?;
    let dir = sh.create_temp_dir()?;
    let data = dir.path().join("perf.data");
    let record =
        cmd!(sh, "perf record -N -e cpu-clock:u -F 997 --call-graph fp -o {data} {example} spin");
    let record = Output::of(record)?;
    if record.status != Some(0) && record.text.contains("perf_event_") {
        println!("perf: NOT RUN, since this machine does not allow profiling:\n{}", record.text);
        return Ok(());
    }
    record.ended_with(Some(0))?;
    let samples = cmd!(sh, "perf script -i {data} -F ip,sym --no-inline").quiet().read()?;
    let in_task: Vec<_> =
        samples.split("\n\n").filter(|s| s.contains("debugging::go_wrong")).collect();
    ensure!(!in_task.is_empty(), "no sample is in the task:\n{samples}");
    for sample in in_task {
        let last = sample.trim_end().lines().last().unwrap_or_default();
        ensure!(sample.contains("debugging::filter") && last.contains("cokern_start"), "{sample}");
    }
    Ok(())
}

const MEMCHECK: &str = "valgrind --quiet --error-exitcode=99 --fair-sched=yes";

pub fn memcheck_finds_a_bug_and_nothing_else(sh: &Shell) -> Result<()> {
    for example in examples(sh)? {
        let memcheck = |fault| {
            let options = MEMCHECK.split(' ').skip(1);
            Output::of(cmd!(sh, "valgrind {options...} --leak-check=full {example} {fault}"))
        };
        memcheck("tasks")?.ended_with(Some(0))?.lacks(&["=="])?;
        let bug = ["Invalid read of size 4", "read_after_free", "debugging::filter", "free'd"];
        memcheck("stale")?.ended_with(Some(99))?.has(&bug)?;
    }
    let runner = format!("target.'cfg(unix)'.runner='{MEMCHECK}'");
    let suite = ["shared", "kernel", "io", "inspect"].map(|name| format!("--test={name}"));
    println!("valgrind: NOT RUN for `wait_for_child`, since Debian's lacks `pidfd_open`");
    let tests = cmd!(sh, "cargo test --quiet --release --config {runner} {suite...}");
    let tests = tests.args(["--", "--skip", "children::"]);
    let output = Output::of(tests.env("COKERN_SEEDS", "0..20"))?;
    output.ended_with(Some(0))?.has(&["test result: ok"])?.lacks(&["=="])?;
    Ok(())
}

/// Stable Rust has the sanitizer, behind a flag that it calls unstable.
pub fn the_sanitizer_finds_no_fault_in_sound_rust(sh: &Shell) -> Result<()> {
    let target = format!("--target={}-unknown-linux-gnu", std::env::consts::ARCH);
    for fake_stacks in [0, 1] {
        let test = cmd!(sh, "cargo test --quiet {target} --features=asan --test=sanitized")
            .envs([("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", "-Zsanitizer=address")])
            .env("ASAN_OPTIONS", format!("detect_stack_use_after_return={fake_stacks}"));
        Output::of(test)?.ended_with(Some(0))?.has(&["1 passed"])?.lacks(&["=="])?;
    }
    Ok(())
}
