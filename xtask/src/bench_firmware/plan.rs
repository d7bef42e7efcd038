//! What is measured, of whom, and on what.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Processor {
    pub name: &'static str,
    pub title: &'static str,
    pub target: &'static str,
    pub board: &'static str,
}

pub const ARM: Processor = Processor {
    name: "arm",
    title: "Cortex-M3",
    target: "thumbv7m-none-eabi",
    board: "mps2-an385",
};
pub const RISCV: Processor = Processor {
    name: "riscv",
    title: "RISC-V (rv32imac)",
    target: "riscv32imac-unknown-none-elf",
    board: "virt",
};
pub const X86: Processor =
    Processor { name: "x86", title: "x86_64", target: "x86_64-unknown-none", board: "microvm" };
pub const PROCESSORS: [Processor; 3] = [ARM, RISCV, X86];

pub const COKERN: &str = "cokern";
const EMBASSY: &str = "Embassy";
const LILOS: &str = "lilos";
const CONTENDERS: [&str; 4] = [COKERN, EMBASSY, LILOS, "FreeRTOS"];
/// The profile in which contenders are compared.
pub const LTO: &str = "lto";
pub const PROFILES: [&str; 3] = [LTO, "no-lto", "small"];

pub struct Row {
    pub name: &'static str,
    /// With `#` for the sizes.
    pub title: &'static str,
    /// The smaller of a workload's two sizes.
    pub size: u32,
}

const fn row(name: &'static str, title: &'static str) -> Row {
    workload(name, title, 1)
}

const fn workload(name: &'static str, title: &'static str, size: u32) -> Row {
    Row { name, title, size }
}

pub const ROWS: &[Row] = &[
    row("yield", "yield among 5 tasks"),
    row("signal", "signal round trip"),
    row("queue", "queue round trip"),
    row("message", "send and receive 16 bytes, no switch"),
    row("semaphore", "semaphore take and give"),
    row("mutex", "mutex lock and unlock"),
    row("timeout", "signal round trip with a timeout, 32 sleepers"),
    row("interrupt", "interrupt to task"),
    row("idle", "interrupt to task, from idle"),
];
pub const WORKLOADS: &[Row] = &[
    workload("pipeline", "pipeline of # stages, each hop", 1000),
    workload("tree", "spawn tree of # leaves, each task", 1000),
    workload("select", "select over 4 channels, # senders", 4),
    workload("lock", "# waiters time out on one lock", 1000),
    workload("churn", "timer churn, # tasks", 1000),
    workload("cancel", "spawn, park and cancel # children", 1000),
    workload("deep", "block 8 calls deep, # tasks, different code", 10),
    workload("feed", "channel from an interrupt, each of # messages", 1),
    workload("drivers", "the same, one message, beside # idle drivers", 4),
];
pub const SIZES: &[Row] = &[
    row("flash", "flash, bytes"),
    row("ram", "RAM without stacks, bytes"),
    row("block", "control block, bytes"),
];

/// A column of a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    pub processor: Processor,
    pub contender: &'static str,
    pub profile: &'static str,
}

impl Build {
    pub fn all() -> impl Iterator<Item = Self> {
        let on = |processor| {
            let own = PROFILES.map(|profile| Self { processor, contender: COKERN, profile });
            let peers = if processor == ARM { &CONTENDERS[1..] } else { &[EMBASSY] };
            let peer = move |&contender| Self { processor, contender, profile: LTO };
            own.into_iter().chain(peers.iter().map(peer))
        };
        PROCESSORS.into_iter().flat_map(on)
    }

    /// Each row takes a compilation of its own, so the other builds run only the workloads.
    fn has_every_row(&self) -> bool {
        self.processor == ARM || self.profile == LTO
    }

    pub fn has(&self, row: &str) -> bool {
        match row {
            "size" => self.processor == ARM && self.profile == LTO,
            // The x86_64 port has no idle hook to raise the interrupt from.
            "idle" => self.has_every_row() && self.contender == COKERN && self.processor != X86,
            _ if ROWS.iter().any(|it| it.name == row) => self.has_every_row(),
            "feed" | "drivers" if self.contender == LILOS => true,
            _ => [COKERN, EMBASSY].contains(&self.contender),
        }
    }
}

impl fmt::Display for Build {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let column = if self.contender == COKERN { self.profile } else { self.contender };
        write!(formatter, "{} {column}", self.processor.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub row: &'static str,
    pub build: Build,
    /// One, or ten for ten times the load.
    pub load: u32,
}

pub type Figures = BTreeMap<Key, u32>;

fn row_names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().chain(WORKLOADS).map(|row| row.name).chain(["size", "bulk"])
}

/// Every word that narrows a run.
pub fn words() -> impl Iterator<Item = &'static str> {
    row_names().chain(CONTENDERS).chain(PROFILES).chain(PROCESSORS.map(|it| it.name))
}

/// The words that narrow a run.
pub struct Filter(pub Vec<String>);

impl Filter {
    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|given| given.eq_ignore_ascii_case(word))
    }

    /// Whether `word` was given, or none of its kind was.
    fn admits(&self, word: &str, kind: impl IntoIterator<Item = &'static str>) -> bool {
        self.has(word) || !kind.into_iter().any(|other| self.has(other))
    }

    pub fn has_row(&self, row: &str) -> bool {
        self.admits(row, row_names())
    }

    pub fn has_processor(&self, processor: Processor) -> bool {
        self.admits(processor.name, PROCESSORS.map(|it| it.name))
    }

    pub fn builds(&self) -> impl Iterator<Item = Build> {
        Build::all().filter(|build| {
            self.has_processor(build.processor)
                && self.admits(build.contender, CONTENDERS)
                && self.admits(build.profile, PROFILES)
        })
    }
}
