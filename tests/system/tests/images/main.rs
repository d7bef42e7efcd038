//! Boots each image, and checks what it says.

mod http;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use rig::image::{BARE, BOARDS, IMAGES, STARTER, build, build_with};
use rig::paths;
use xshell::{Shell, cmd};

rig::tests![
    ::every_image_works_on_every_board,
    ::the_suite_passes_at_opt_level_z,
    ::an_image_needs_only_the_kernel_crate,
    ::the_starter_runs_and_tests_elsewhere,
];

const COUNTED: &[&str] = &["--icount", "0"];

const CULPRIT: &str = "in task 1 \"culprit\"";
const OVERFLOW: &str = "stack overflow in task 1 \"culprit\": pool SMALL has 16384-byte stacks";
const BLOCKED: &str = "in an interrupt handler or with interrupts masked";

/// Each case of the `faults` image, its exit status, and what its report must say.
const FAULTS: &[(&str, i32, &[&str])] = &[
    ("task-overflow", 3, &[OVERFLOW]),
    ("large-frame", 3, &[OVERFLOW]),
    ("boot-overflow", 3, &["the boot stack of 524288 bytes overflowed"]),
    ("handler-overflow", 3, &["the interrupt handler stack of 65536 bytes overflowed"]),
    ("yield-in-handler", 2, &[BLOCKED]),
    ("sleep-in-handler", 2, &[BLOCKED]),
    ("yield-masked", 2, &[BLOCKED, CULPRIT]),
    ("write-code", 3, &["cannot write protected address 0x1", CULPRIT]),
    ("write-constant", 3, &["cannot write protected address 0x1"]),
    ("write-null", 3, &["cannot write unmapped address 0x0\n"]),
    ("write-noncanonical", 3, &["general protection fault", "at instruction 0x1"]),
    ("execute-constant", 3, &["cannot execute protected address"]),
    ("execute-data", 3, &["cannot execute protected address"]),
    ("execute-stack", 3, &["cannot execute protected address"]),
    ("invalid-opcode", 3, &["invalid opcode", "at instruction 0x1", CULPRIT]),
    ("panic-deep", 2, &["nearly full", CULPRIT]),
    ("panic-in-log", 2, &["in the middle of a message"]),
    ("panic-in-report", 2, &["still intact"]),
    ("exit", 42, &[]),
    ("anything-else", 1, &["error: NotFound"]),
];

fn every_image_works_on_every_board(sh: &Shell) -> Result<()> {
    for release in [false, true] {
        let images = build(sh, IMAGES, release, &[])?;
        eprintln!("image: booting what is in {}", images.display());
        stands_alone(sh, &images.join("demo"))?;
        for board in BOARDS {
            demo(sh, &images.join("demo"), board)?;
            for tests in ["suite", "machine"] {
                let log = expect(
                    sh,
                    &images.join(tests),
                    &[COUNTED, &["--board", board]].concat(),
                    0,
                    &["test result: ok"],
                )?;
                eprintln!(
                    "image: {tests} on {board}: {}",
                    log.rsplit("result: ").next().unwrap_or_default().trim()
                );
            }
            http::answers_and_then_halts(sh, &images.join("http"), &["--board", board])?;
        }
        for (case, status, phrases) in FAULTS {
            expect(
                sh,
                &images.join("faults"),
                &["--qemu=-append", "--qemu", case],
                *status,
                phrases,
            )?;
        }
        if release {
            let http = images.join("http");
            expect(sh, &http, &["--qemu=-m", "--qemu=4"], 2, &["the machine has 4096 KiB"])?;
            http::answers_and_then_halts(sh, &http, &["--qemu=-machine", "--qemu=acpi=off"])?;
            http::recovers_from_load_and_bad_clients(sh, &http)?;
        }
    }
    Ok(())
}

fn the_suite_passes_at_opt_level_z(sh: &Shell) -> Result<()> {
    let suite = build_with(sh, IMAGES, "smallest", &["--bin=suite"])?.join("suite");
    for board in BOARDS {
        expect(sh, &suite, &[COUNTED, &["--board", board]].concat(), 0, &["test result: ok"])?;
    }
    Ok(())
}

fn an_image_needs_only_the_kernel_crate(sh: &Shell) -> Result<()> {
    let bare = build(sh, BARE, false, &[])?.join("bare");
    expect(sh, &bare, COUNTED, 0, &["woke in the order [1, 2, 3]"]).map(drop)
}

/// Boots an image to its end, and returns its output.
fn expect(
    sh: &Shell,
    image: &Path,
    options: &[&str],
    status: i32,
    phrases: &[&str],
) -> Result<String> {
    let command =
        cmd!(sh, "cokern-runner --timeout 120 {options...} {image}").stdin("").ignore_status();
    let output = command.output()?;
    let log = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.code() == Some(status) && phrases.iter().all(|phrase| log.contains(phrase)),
        "`{command}` should exit with {status} and say {phrases:?}, but gave {}:\n{log}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(log)
}

fn demo(sh: &Shell, image: &Path, board: &str) -> Result<()> {
    let log = expect(sh, image, &[COUNTED, &["--board", board]].concat(), 0, &[])?;
    let lines: Vec<_> = log.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect();
    let expected = ["[  0ms] A-1", "[  0ms] B-1", "[100ms] B-2", "[200ms] A-2", "[200ms] B-3"];
    ensure!(lines == expected, "the demo on {board} printed:\n{log}");

    // In real time the figures depend on the host, but no sleep may be cut short.
    let start = Instant::now();
    expect(sh, image, &["--board", board], 0, &["A-2", "B-3"])?;
    ensure!(start.elapsed().as_millis() >= 200, "the clock on {board} runs fast");
    Ok(())
}

/// No allocator, no libc, and nothing left for a loader to supply.
fn stands_alone(sh: &Shell, image: &Path) -> Result<()> {
    let symbols = cmd!(sh, "nm --demangle {image}").read()?;
    ensure!(symbols.contains("cokern_x86_start"), "the image has lost its symbols");
    for sign in [" U ", "__rust_alloc", "__rdl_", " alloc::", "malloc", "__libc", " std::"] {
        ensure!(!symbols.contains(sign), "{} has a symbol with `{sign}`", image.display());
    }
    let segments = cmd!(sh, "readelf --segments --wide {image}").read()?;
    for sign in ["INTERP", "DYNAMIC", "RWE"] {
        ensure!(!segments.contains(sign), "{} has a segment with {sign}", image.display());
    }
    Ok(())
}

/// Does what the starter's README says, outside the repository.
fn the_starter_runs_and_tests_elsewhere(sh: &Shell) -> Result<()> {
    let copy = sh.create_temp_dir()?;
    let (copy, root) = (copy.path(), paths::root());
    let files = sh.read_dir(STARTER)?.into_iter().filter(|path| !path.ends_with("target"));
    cmd!(sh, "cp -R {files...} {copy}").quiet().run()?;
    let _dir = sh.push_dir(copy);
    let manifest = sh.read_file("Cargo.toml")?;
    sh.write_file("Cargo.toml", manifest.replace("../..", &root.to_string_lossy()))?;

    let cargo = |action: &str| {
        cmd!(sh, "cargo {action} --quiet")
            .env("CARGO_TARGET_DIR", paths::target_dir())
            .env_remove("RUSTFLAGS")
            .env_remove("DEFMT_LOG")
            .stdin("")
            .ignore_status()
            .output()
    };
    let says = |action, passes: bool, phrase: &str| {
        let output = cargo(action)?;
        let log = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success() == passes && log.contains(phrase),
            "the starter's `cargo {action}` gave {}:\n{log}",
            output.status
        );
        Ok(())
    };
    says("run", true, "slow 3")?;
    says("test", true, "test result: ok. 2 passed")?;
    sh.write_file("tests/tasks.rs", sh.read_file("tests/tasks.rs")?.replace("6 * 7", "6 * 9"))?;
    says("test", false, "left: 54")
}
