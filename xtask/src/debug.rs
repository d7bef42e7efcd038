//! Task dumps, debuggers and traces.

use std::process::Command;

use anyhow::Result;
use xshell::Shell;

use crate::area::{Area, Crate, system_test};
use rig::{board::DEBUGGING, runner::install_timeline};

pub const AREA: Area = Area {
    name: "debug",
    packages: &[
        "gdb-multiarch",
        "valgrind",
        "linux-perf",
        "g++",
        "qemu-system-x86",
        "qemu-system-arm",
        "qemu-system-misc",
    ],
    crates: &[
        Crate { dir: "tools/timeline", ..Crate::DEFAULT },
        Crate { features: &["asan"], args: &["--lib"], ..Crate::DEFAULT },
        Crate {
            dir: DEBUGGING,
            targets: &rig::board::LAYOUTS,
            features: &["trace"],
            args: &["--bins"],
        },
    ],
    test: Some(|sh| system_test(sh, "debugging")),
    ..Area::EMPTY
};

/// `cargo xtask trace`: this repository's `cokern-timeline`, in the caller's directory.
pub fn command(sh: &Shell, args: &[String]) -> Result<()> {
    let timeline = install_timeline(sh)?;
    let mut command = Command::new(timeline);
    command.args(args).env("PATH", sh.var("PATH")?);
    // In place of this process, so that Ctrl-C leaves it to finish the timeline.
    Err(std::os::unix::process::CommandExt::exec(&mut command).into())
}
