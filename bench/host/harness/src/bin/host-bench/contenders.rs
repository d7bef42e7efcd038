//! The programs that are compared, and how each is built.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// cokern, built as the peers are.
    Subject,
    /// cokern, built or run in another way.
    Variant,
    Peer,
    /// Not a rival, but what the processor and the OS charge any stackful design.
    Floor,
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    program: &'static str,
    profile: &'static str,
    clock: &'static str,
}

const fn peer(name: &'static str, program: &'static str) -> Contender {
    Contender { name, role: Role::Peer, program, profile: "release", clock: "real" }
}

const COKERN: Contender = Contender {
    name: "cokern",
    role: Role::Subject,
    program: "host-cokern",
    profile: "release",
    clock: "real",
};

/// cokern as its instructions are counted.
pub const COUNTED: Contender = Contender { clock: "stopped", ..COKERN };

pub const CONTENDERS: &[Contender] = &[
    COKERN,
    peer("Embassy", "host-embassy"),
    peer("Boost.Fiber", "host-boost"),
    peer("may", "host-may"),
    peer("tokio", "host-tokio"),
    peer("smol", "host-smol"),
    peer("corosensei", "host-corosensei"),
    Contender { role: Role::Floor, ..peer("floor", "host-floor") },
    Contender { name: "no-LTO", role: Role::Variant, profile: "plain", ..COKERN },
    Contender { name: "opt-s", role: Role::Variant, profile: "plain-small", ..COKERN },
    Contender { name: "sim", role: Role::Variant, clock: "virtual", ..COKERN },
];

impl Contender {
    /// Builds one package at a time, so that a peer's features never reach cokern's dependencies.
    pub fn build(&self) -> Result<()> {
        let package = if self.program == COKERN.program { "subject" } else { "peers" };
        let status = Command::new(env!("CARGO"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args([
                "build",
                "--quiet",
                "--profile",
                self.profile,
                "--package",
                package,
                "--bin",
                self.program,
            ])
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "{} does not build", self.name);
        Ok(())
    }

    /// The command that runs a case, under the tool whose command line is `prefix` if that is not empty.
    pub fn command(&self, prefix: &[&str], row: &str, load: usize) -> Result<Command> {
        let mut words = prefix.iter().map(PathBuf::from).chain([self.path()?]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg(row).arg(load.to_string());
        command.env(harness::CLOCK, self.clock);
        Ok(command)
    }

    fn path(&self) -> Result<PathBuf> {
        let this = std::env::current_exe()?;
        let target =
            this.ancestors().nth(2).context("this program is not in cargo's target directory")?;
        Ok(target.join(self.profile).join(self.program))
    }
}
