//! The clients. Each checks that the work was done.

use crate::server::Server;
use anyhow::{Context, Result, bail, ensure};
use cokern_http_handler::GREETING;
use http_bench::{BULK_BYTES, BULK_PIECE};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

pub struct Run {
    pub requests: f64,
    pub seconds: f64,
    /// Latencies, in microseconds.
    pub p50: f64,
    pub p99: f64,
    /// What perf reported.
    pub log: String,
}

/// Runs wrk under a perf command that watches the server.
pub fn wrk(server: &Server, connections: usize, seconds: u32, perf: &[&str]) -> Result<Run> {
    // perf attaches to the threads that exist, so they must all have started.
    lock_step(server, 1, 1)?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/report.lua");
    let mut command = Command::new("perf");
    command.args(perf).args(["--pid", &server.id().to_string(), "--"]);
    command.args(["wrk", "-t1", "--timeout=30s", "--script", script]);
    command.args([format!("-c{connections}"), format!("-d{seconds}s")]);
    let output = command.arg(format!("http://{}/", server.address)).output()?;
    let (report, log) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), "{command:?} failed: {log}");
    let figures = report.lines().last().context("wrk was silent")?.split_whitespace();
    match figures.map(str::parse).collect::<Result<Vec<f64>, _>>()?[..] {
        [requests, micros, p50, p99, 0.0] if requests > 0.0 => {
            Ok(Run { requests, seconds: micros / 1e6, p50, p99, log })
        }
        _ => bail!("wrk met errors:\n{report}"),
    }
}

/// Also returns the server's nanoseconds in user mode. The kernel's own figure comes from a few
/// hundred samples a second, which is too coarse for a share of a few percent.
pub fn wrk_with_user_time(server: &Server, connections: usize, seconds: u32) -> Result<(Run, f64)> {
    const NANOSECONDS_PER_SAMPLE: usize = 100_000;
    let file = std::env::current_exe()?.with_extension("perf");
    let (output, period) =
        (format!("--output={}", file.display()), NANOSECONDS_PER_SAMPLE.to_string());
    let record = ["record", "--quiet", "--no-buildid", "-e", "cpu-clock:u", "-c", &period, &output];
    let run = wrk(server, connections, seconds, &record)?;
    let listing = Command::new("perf").args(["script", "-F", "tid", "-i"]).arg(file).output()?;
    let samples = listing.stdout.lines().count();
    ensure!(listing.status.success() && samples > 0, "perf took no samples");
    Ok((run, (samples * NANOSECONDS_PER_SAMPLE) as f64))
}

/// Sends a request on each connection, then reads each answer, `rounds` times over.
pub fn lock_step(server: &Server, connections: usize, rounds: usize) -> Result<()> {
    let streams = (0..connections).map(|_| TcpStream::connect(&server.address));
    let streams = streams.collect::<Result<Vec<_>, _>>()?;
    let request = b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";
    for _ in 0..rounds {
        streams.iter().try_for_each(|mut stream| stream.write_all(request))?;
        for mut stream in &streams {
            let mut answer = [0; 512];
            let length = stream.read(&mut answer)?;
            ensure!(answer[..length].ends_with(GREETING.as_bytes()), "a wrong answer");
        }
    }
    Ok(())
}

/// Returns the seconds that the transfer took.
pub fn bulk(server: &Server) -> Result<f64> {
    let (mut stream, piece) = (TcpStream::connect(&server.address)?, vec![1; BULK_PIECE]);
    let start = Instant::now();
    (0..BULK_BYTES / BULK_PIECE).try_for_each(|_| stream.write_all(&piece))?;
    let receipt = BufReader::new(stream).lines().next().context("no receipt")??;
    ensure!(receipt.parse() == Ok(BULK_BYTES), "{receipt} bytes arrived");
    Ok(start.elapsed().as_secs_f64())
}
