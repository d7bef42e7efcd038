//! cokern beside its peers on Linux.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::area::{Area, Crate};

const DIRECTORY: &str = "bench";

pub const AREA: Area = Area {
    name: "host",
    build_packages: &["g++", "libboost-fiber-dev"],
    crates: &[Crate {
        dir: DIRECTORY,
        args: &["-pharness", "-ppeers", "-psubject"],
        ..Crate::DEFAULT
    }],
    packages: &["valgrind"],
    test: Some(test),
    bench: Some(bench),
    ..Area::EMPTY
};

/// Fails if cokern takes more instructions than its budget allows. No peer is built.
fn test(sh: &Shell) -> Result<()> {
    bench(sh, &["--check-budget".into()])
}

fn bench(sh: &Shell, args: &[String]) -> Result<()> {
    let _directory = sh.push_dir(DIRECTORY);
    Ok(cmd!(sh, "cargo run --quiet --release --package harness -- {args...}").run()?)
}
