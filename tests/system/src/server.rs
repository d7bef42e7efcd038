//! Drives a serving image through its forwarded port and its console.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

/// A running image, which ends when this is dropped. The runner's time limit bounds each wait.
pub struct Server {
    pub runner: Child,
    output: Lines<BufReader<ChildStdout>>,
    pub url: String,
}

impl Server {
    /// Boots the HTTP image, and waits for its shell.
    pub fn start(sh: &Shell, image: &Path, options: &[&str]) -> Result<Self> {
        Self::boot(sh, image, options, "type `help`")
    }

    /// Boots an image that serves port 80, and waits until it says `greeting`.
    pub fn boot(sh: &Shell, image: &Path, options: &[&str], greeting: &str) -> Result<Self> {
        let command = cmd!(sh, "cokern-runner --timeout 180 --forward 80 {options...} {image}");
        let mut runner = Command::from(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut notes = BufReader::new(runner.stderr.take().context("no stderr")?);
        let output = BufReader::new(runner.stdout.take().context("no stdout")?).lines();
        let mut server = Self { runner, output, url: String::new() };
        for note in notes.by_ref().lines() {
            let note = note?;
            match note.find("http://") {
                Some(start) => server.url = note[start..].into(),
                None => eprintln!("{note}"),
            }
            if !server.url.is_empty() {
                break;
            }
        }
        thread::spawn(move || io::copy(&mut notes, &mut io::stderr()));
        server.line_with(greeting)?;
        Ok(server)
    }

    fn line_with(&mut self, phrase: &str) -> Result<String> {
        let mut skipped = String::new();
        for line in self.output.by_ref() {
            let line = line?;
            if line.contains(phrase) {
                return Ok(line);
            }
            skipped += &(line + "\n");
        }
        bail!("the image ended without saying {phrase:?}:\n{skipped}")
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.runner.stdin.as_mut().context("no stdin")?.write_all(keys.as_bytes())?)
    }

    /// Types on the console, and returns the line of the answer that has `phrase`.
    pub fn ask(&mut self, keys: &str, phrase: &str) -> Result<String> {
        self.press(keys)?;
        self.line_with(phrase)
    }

    pub fn connect(&self, request: &str) -> Result<TcpStream> {
        let mut stream =
            TcpStream::connect(self.url.trim_start_matches("http://").trim_end_matches('/'))?;
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }

    /// Runs wrk with 64 connections, and returns its report if that has no errors.
    pub fn load(&self, sh: &Shell, options: &[&str]) -> Result<String> {
        let url = &self.url;
        let report = cmd!(sh, "wrk --threads 1 --connections 64 {options...} {url}").read()?;
        let failed =
            ["Socket errors", "Non-2xx", " 0 requests"].iter().any(|sign| report.contains(sign));
        ensure!(!failed, "wrk found errors:\n{report}");
        Ok(report)
    }

    /// Waits until only the listener's socket is in use.
    pub fn settle(&mut self) -> Result<()> {
        let mut status = String::new();
        for _ in 0..240 {
            status = self.ask("status\n", "in use")?;
            if status.contains(" 0 stacks, 1 sockets") {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(250));
        }
        bail!("stacks or sockets did not come back: {status}")
    }

    /// How much processor time QEMU takes while nothing is asked of it for `period`.
    pub fn idle_cost(&self, period: Duration) -> Result<Duration> {
        let runner = self.runner.id();
        let qemu = fs::read_to_string(format!("/proc/{runner}/task/{runner}/children"))?;
        let used = || -> Result<Duration> {
            let stat = fs::read_to_string(format!("/proc/{}/stat", qemu.trim()))?;
            // User and system time, in hundredths of a second.
            let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
            Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
        };
        let before = used()?;
        thread::sleep(period);
        Ok(used()? - before)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both fail only if it has ended already. QEMU goes with it.
        let _ = self.runner.kill();
        let _ = self.runner.wait();
    }
}
