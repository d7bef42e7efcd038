//! What a part of the project declares, so that every command can work on it.

use anyhow::Result;
use xshell::{Shell, cmd};

/// One part of the project. Fill in what applies and take the rest from [`Area::EMPTY`].
///
/// Each function starts with a shell of its own in the repository's root.
pub struct Area {
    pub name: &'static str,
    /// Debian packages that its tests and benchmarks need.
    pub packages: &'static [&'static str],
    /// Debian packages that only its benchmarks need.
    pub bench_packages: &'static [&'static str],
    /// Debian packages without which its crates do not even compile.
    pub build_packages: &'static [&'static str],
    /// What to lint. The Rust targets named here are installed before any command.
    pub crates: &'static [Crate],
    pub test: Option<Step>,
    /// Prints Markdown tables on standard output.
    pub bench: Option<Command>,
    /// The boards that `boot` accepts.
    pub boards: &'static [&'static str],
    pub boot: Option<fn(&Shell, &Boot) -> Result<()>>,
}

/// A piece of work that takes no arguments.
pub type Step = fn(&Shell) -> Result<()>;

/// A piece of work that takes the rest of the command line.
pub type Command = fn(&Shell, &[String]) -> Result<()>;

/// Runs one of the tests in `tests/system`.
pub fn system_test(sh: &Shell, name: &str) -> Result<()> {
    Ok(cmd!(sh, "cargo test --package cokern-system-tests --test {name} -- --nocapture").run()?)
}

impl Area {
    pub const EMPTY: Self = Self {
        name: "",
        packages: &[],
        bench_packages: &[],
        build_packages: &[],
        crates: &[],
        test: None,
        bench: None,
        boards: &[],
        boot: None,
    };

    /// The Rust targets that its crates are built for, besides the host.
    pub fn targets(&self) -> impl Iterator<Item = &'static str> {
        let all = self.crates.iter().flat_map(|krate| krate.targets);
        all.copied().filter(|&target| target != HOST)
    }
}

/// Stands for this machine in a list of targets.
pub const HOST: &str = "host";

/// A crate or workspace, linted once for each target and feature set.
pub struct Crate {
    /// Its directory, from the repository's root. Cargo runs there.
    pub dir: &'static str,
    pub targets: &'static [&'static str],
    /// Comma-separated feature sets, each added to the default features.
    pub features: &'static [&'static str],
    /// What clippy checks. Rustdoc gets these too, less those that pick tests or examples.
    pub args: &'static [&'static str],
}

impl Crate {
    /// The root crate with all its tests and examples, on the host, with default features.
    pub const DEFAULT: Self =
        Self { dir: ".", targets: &[HOST], features: &[""], args: &["--all-targets"] };
}

/// What `cargo xtask boot` was asked for.
pub struct Boot {
    pub name: String,
    pub board: String,
    pub release: bool,
    /// Options for the runner: whatever followed `--`.
    pub runner_args: Vec<String>,
}
