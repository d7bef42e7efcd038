//! The figures of release images.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use rig::image::{BOARDS, IMAGES, build};
use rig::runner;
use rig::server::Server;

pub fn table(sh: &Shell, _: &[String]) -> Result<()> {
    runner::install(sh)?;
    let images = build(sh, IMAGES, true, &["--bin=demo", "--bin=http"])?;
    println!("| x86_64 image | |\n|---|---|");
    for name in ["demo", "http"] {
        let image = images.join(name);
        let sizes = cmd!(sh, "size {image}").read()?;
        let sizes: Vec<u64> =
            sizes.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        let (loaded, zeroed) = ((sizes[0] + sizes[1]).div_ceil(1024), sizes[2].div_ceil(1024));
        println!("| size of `{name}` | {loaded} KiB, and {zeroed} KiB of stacks and buffers |");
    }
    for board in BOARDS {
        let mut times = (0..21)
            .map(|_| time_to_first_task(sh, &images.join("demo"), board))
            .collect::<Result<Vec<_>>>()?;
        times.sort();
        println!(
            "| QEMU's start to the first task on `{board}`, median of 21 | {} ms |",
            times[10].as_millis()
        );
    }

    let mut server = Server::start(sh, &images.join("http"), &[])?;
    let report = server.load(sh, &["--duration=30s"])?;
    let rate = report
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
        .context("no rate from wrk")?;
    server.settle()?;
    println!(
        "| wrk, 64 connections, 30 s | {:.0} requests/s, no errors, every stack and socket back |",
        rate.trim().parse::<f64>()?
    );
    let idle = server.idle_cost(Duration::from_secs(10))?;
    println!("| QEMU's processor time over 10 idle seconds | {} ms |", idle.as_millis());
    Ok(())
}

/// The image logs nothing before its first task does, so this waits for the log's first byte.
fn time_to_first_task(sh: &Shell, image: &Path, board: &str) -> Result<Duration> {
    let qemu = cmd!(
        sh,
        "timeout 10 qemu-system-x86_64 -machine {board} -nodefaults -nic none -display none -no-reboot
        -serial stdio -device isa-debug-exit,iobase=0xf4 -kernel {image}"
    );
    let start = Instant::now();
    let mut qemu = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let read = qemu.stdout.as_mut().context("no stdout")?.read_exact(&mut [0]);
    let time = start.elapsed();
    qemu.wait()?;
    read.context("the image logged nothing")?;
    Ok(time)
}
