//! Blocking-style I/O over epoll.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::area::{Area, Crate};

const TESTS: &str = "tests/net";
const BENCH: &str = "bench/http";

pub const AREA: Area = Area {
    name: "net",
    packages: &["curl"],
    bench_packages: &["wrk", "valgrind", "linux-perf"],
    crates: &[Crate { dir: TESTS, ..Crate::DEFAULT }, Crate { dir: BENCH, ..Crate::DEFAULT }],
    test: Some(test),
    bench: Some(bench),
    ..Area::EMPTY
};

/// The tests that need nothing but Rust are the root package's: `cargo test --test io`.
fn test(sh: &Shell) -> Result<()> {
    let _directory = sh.push_dir(TESTS);
    Ok(cmd!(sh, "cargo test").run()?)
}

/// `soak` runs the full-length soak; other arguments pick among the comparisons.
fn bench(sh: &Shell, args: &[String]) -> Result<()> {
    if let Some((first, rest)) = args.split_first()
        && first == "soak"
    {
        let _directory = sh.push_dir(TESTS);
        return Ok(cmd!(sh, "cargo run --quiet --release --bin net-soak -- {rest...}").run()?);
    }
    let _directory = sh.push_dir(BENCH);
    cmd!(sh, "cargo build --quiet --release").run()?;
    Ok(cmd!(sh, "cargo run --quiet --release --bin http-bench -- {args...}").run()?)
}
