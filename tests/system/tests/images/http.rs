//! The HTTP image, through its forwarded port and its console.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rig::server::Server;
use xshell::{Shell, cmd};

pub fn answers_and_then_halts(sh: &Shell, image: &Path, options: &[&str]) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let interrupts = scratch.path().join("interrupts");
    let log = ["--qemu=-d", "--qemu=int", "--qemu=-D", "--qemu", &interrupts.to_string_lossy()];
    let mut server = Server::start(sh, image, &[options, &log].concat())?;
    let logged = || fs::metadata(&interrupts).map(|file| file.len());

    let (url, at_start) = (&server.url, logged()?);
    let pages = cmd!(
        sh,
        "curl --silent --show-error --fail --noproxy 127.0.0.1 --max-time 60 {url} {url}tasks"
    )
    .read()?;
    for phrase in ["Hello from cokern", "<td>network<td>", "<td>connection<td>"] {
        ensure!(pages.contains(phrase), "no {phrase:?} with {options:?} in:\n{pages}");
    }
    ensure!(logged()? > at_start, "QEMU does not log interrupts");
    server.ask(" TASKX\x7fs\r\n", "shell")?;
    // Far more than the console buffers.
    server.ask(&format!("{}what\n", "\n".repeat(600)), "no command `what`")?;
    server.settle()?;

    // The alarms of the connection that has just ended may still ring.
    let period = Duration::from_secs(1);
    let is_quiet = || -> Result<bool> {
        let before = logged()?;
        Ok(server.idle_cost(period)? < period / 10 && logged()? == before)
    };
    let halted = (0..30).map(|_| is_quiet()).find(|quiet| !matches!(quiet, Ok(false)));
    halted.with_context(|| format!("with {options:?}, the idle image does not halt"))??;

    server.press("exit\n")?;
    ensure!(server.runner.wait()?.success(), "`exit` failed with {options:?}");
    Ok(())
}

pub fn recovers_from_load_and_bad_clients(sh: &Shell, image: &Path) -> Result<()> {
    let mut server = Server::start(sh, image, &[])?;
    let mut stalled = [server.connect("")?, server.connect("GET / HT")?];
    for _ in 0..8 {
        // Closing over an unread answer sends a reset.
        server.connect("GET /tasks HTTP/1.1\r\n\r\n")?.peek(&mut [0])?;
    }
    let mut answer = String::new();
    server.connect(&format!("GET /{}", "a".repeat(20_000)))?.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 414"), "an overlong request got {answer:?}");

    server.load(sh, &["--duration=3s", "--timeout=60s"])?;
    // The stalled clients are still connected, so their sockets come back only by timing out.
    server.settle()?;
    for client in &mut stalled {
        ensure!(!matches!(client.read(&mut [0]), Ok(1..)), "a stalled client got an answer");
    }
    server.load(sh, &["--duration=1s", "--timeout=60s"])?;
    server.settle()
}
