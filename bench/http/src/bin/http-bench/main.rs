//! Runs the servers in turn on one processor, with the load on another, and prints Markdown tables.

mod load;
mod server;

use anyhow::{Context, Result, bail};
use http_bench::{BULK, BULK_BYTES};
use rustix::process::{Resource, getrlimit, setrlimit};
use server::{Server, divide_processors};

const USAGE: &str =
    "usage: cargo xtask bench net -- [--rounds N] [instructions|calls|64|10000|bulk]...";
/// The first is the floor that the others are compared with.
const SERVERS: [&str; 5] = ["raw", "cokern", "tokio", "may", "monoio"];
const TABLES: [&str; 5] = ["instructions", "calls", "64", "10000", BULK];

struct Bench {
    processor: usize,
    rounds: usize,
}

fn main() -> Result<()> {
    let mut bench = Bench { processor: divide_processors()?, rounds: 7 };
    let (mut arguments, mut tables) = (std::env::args().skip(1), Vec::new());
    while let Some(argument) = arguments.next() {
        match TABLES.iter().find(|&&table| table == argument) {
            Some(&table) => tables.push(table),
            None if argument == "--rounds" => {
                let rounds = arguments.next().and_then(|rounds| rounds.parse().ok());
                bench.rounds = rounds.filter(|&rounds| rounds > 0).context(USAGE)?;
            }
            None => bail!(USAGE),
        }
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    for &table in if tables.is_empty() { &TABLES[..] } else { &tables } {
        match table {
            "instructions" => bench.instructions()?,
            "calls" => bench.system_calls()?,
            "64" => bench.http(64, 2, bench.rounds)?,
            "10000" => bench.http(10_000, 6, bench.rounds.div_ceil(2))?,
            _ => bench.bulk()?,
        }
    }
    Ok(())
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| | {} |\n|---{}|", columns.join(" | "), "|--:".repeat(columns.len()));
}

/// Each server's samples, by figure. The servers take turns, so that drift touches all alike.
fn interleave<const N: usize>(
    rounds: usize,
    sample: impl Fn(&str) -> Result<[f64; N]>,
) -> Result<[[Vec<f64>; N]; SERVERS.len()]> {
    let mut samples = SERVERS.map(|_| [const { Vec::new() }; N]);
    for round in 0..rounds {
        for index in (0..SERVERS.len()).map(|turn| (turn + round) % SERVERS.len()) {
            let figures = sample(SERVERS[index]).context(SERVERS[index])?;
            samples[index].iter_mut().zip(figures).for_each(|(all, figure)| all.push(figure));
        }
    }
    Ok(samples)
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

fn standard_error(samples: &[f64]) -> f64 {
    let squares = Vec::from_iter(samples.iter().map(|sample| (sample - mean(samples)).powi(2)));
    (mean(&squares) / (samples.len() - 1) as f64).sqrt()
}

impl Bench {
    fn http(&self, connections: usize, seconds: u32, rounds: usize) -> Result<()> {
        let samples = interleave(rounds, |name| {
            let server = Server::start(name, self.processor, &[], "http")?;
            let (run, user) = load::wrk_with_user_time(&server, connections, seconds)?;
            let (user, system) =
                (user / run.requests, (server.processor_time()? - user) / run.requests);
            Ok([run.requests / run.seconds, run.p50, run.p99, user, system])
        })?;
        heading(
            &format!(
                "`wrk -t1 -c{connections} -d{seconds}s`, {rounds} runs: medians, and mean server \
                 time for each request, accepting included, with its standard error"
            ),
            &["requests/s", "p50 us", "p99 us", "user ns", "user ns over raw", "system ns"],
        );
        let floor = mean(&samples[0][3]);
        for (name, [rate, p50, p99, user, system]) in SERVERS.iter().zip(&samples) {
            let [rate, p50, p99] = [rate, p50, p99].map(|samples| median(samples));
            let (user, error, system) = (mean(user), standard_error(user), mean(system));
            print!("| {name} | {rate:.0} | {p50:.0} | {p99:.0} ");
            println!("| {user:.0} ± {error:.0} | {:.0} | {system:.0} |", user - floor);
        }
        Ok(())
    }

    /// strace would slow the server, and so make its batches larger than they really are.
    fn system_calls(&self) -> Result<()> {
        let samples = interleave(self.rounds.min(3), |name| {
            let server = Server::start(name, self.processor, &[], "http")?;
            let run = load::wrk(&server, 64, 1, &["stat", "-x,", "-e", "raw_syscalls:sys_enter"])?;
            let calls = run.log.lines().find_map(|line| line.split_once(",,raw_syscalls"));
            Ok([calls.context("perf gave no count")?.0.parse::<f64>()? / run.requests])
        })?;
        heading("System calls for each request, under `wrk -t1 -c64`, by `perf stat`", &["calls"]);
        for (name, [calls]) in SERVERS.iter().zip(&samples) {
            println!("| {name} | {:.3} |", median(calls));
        }
        Ok(())
    }

    /// Takes the difference of two runs, which cancels start-up and accepting.
    fn instructions(&self) -> Result<()> {
        const CONNECTIONS: usize = 64;
        const ROUNDS: usize = 200;
        let total = |name: &str, rounds| -> Result<f64> {
            let callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"];
            let server = Server::start(name, self.processor, &callgrind, "http")?;
            load::lock_step(&server, CONNECTIONS, rounds)?;
            let log = server.stop()?;
            let count = log.lines().find_map(|line| line.split_once("Collected :"));
            Ok(count.context("callgrind gave no count")?.1.trim().parse()?)
        };
        let samples = interleave(1, |name| {
            Ok([(total(name, 2 * ROUNDS)? - total(name, ROUNDS)?) / (ROUNDS * CONNECTIONS) as f64])
        })?;
        heading(
            "User instructions for each request, by callgrind, 64 connections in step",
            &["instructions", "over raw"],
        );
        for (name, [count]) in SERVERS.iter().zip(&samples) {
            println!("| {name} | {:.0} | {:.0} |", count[0], count[0] - samples[0][0][0]);
        }
        Ok(())
    }

    fn bulk(&self) -> Result<()> {
        let gibibytes = (BULK_BYTES >> 30) as f64;
        let samples = interleave(self.rounds, |name| {
            let server = Server::start(name, self.processor, &[], BULK)?;
            let seconds = load::bulk(&server)?;
            Ok([gibibytes / seconds, server.processor_time()? / 1e6 / gibibytes])
        })?;
        heading(
            &format!("Bulk TCP: {gibibytes} GiB in 64 KiB pieces, median of {} runs", self.rounds),
            &["GiB/s", "server ms for each GiB"],
        );
        for (name, [rate, time]) in SERVERS.iter().zip(&samples) {
            println!("| {name} | {:.2} | {:.0} |", median(rate), median(time));
        }
        Ok(())
    }
}
