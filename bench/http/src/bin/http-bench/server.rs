//! Starting a server, and reading what it has used.

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

/// Pins this process, and so the clients, to one processor, and returns another for the servers.
pub fn divide_processors() -> Result<usize> {
    let allowed = sched_getaffinity(None)?;
    let mut processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
    let (Some(first), Some(last)) = (processors.next(), processors.next_back()) else {
        anyhow::bail!("this benchmark needs two processors");
    };
    let mut ours = CpuSet::new();
    ours.set(last);
    sched_setaffinity(None, &ours)?;
    Ok(first)
}

pub struct Server {
    process: Child,
    pub address: String,
}

impl Server {
    /// `wrapper` must become the server, as valgrind does.
    pub fn start(name: &str, processor: usize, wrapper: &[&str], mode: &str) -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name(format!("http-{name}"));
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &processor.to_string()]).args(wrapper).arg(program).arg(mode);
        let process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut server = Self { process, address: String::new() };
        let output = server.process.stdout.take().expect("it is piped");
        match BufReader::new(output).lines().next() {
            Some(line) => server.address = line?,
            None => anyhow::bail!("{name} did not start: {}", server.stop()?),
        }
        Ok(server)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Nanoseconds, in user mode and in the kernel.
    pub fn processor_time(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.id()))?;
        let fields = Vec::from_iter(status.rsplit_once(") ").context("no name")?.1.split(' '));
        ensure!(fields[0] != "Z", "the server has died");
        let tick = 1e9 / rustix::param::clock_ticks_per_second() as f64;
        Ok((fields[11].parse::<f64>()? + fields[12].parse::<f64>()?) * tick)
    }

    /// Returns its standard error.
    pub fn stop(mut self) -> Result<String> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        let mut log = String::new();
        self.process.stderr.take().expect("it is piped").read_to_string(&mut log)?;
        Ok(log)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
