//! The kernel crate on the host.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::area::{Area, Crate};

const ALL_FEATURES: &str = "std,defmt,trace,embedded-hal";

pub const AREA: Area = Area {
    name: "kernel",
    crates: &[
        // Tests and examples always turn `std` on, so only the library can be checked without it.
        Crate {
            features: &[
                "",
                "defmt",
                "trace",
                "embedded-hal",
                "defmt,trace,embedded-hal",
                "std,defmt",
            ],
            args: &["--lib"],
            ..Crate::DEFAULT
        },
        Crate { features: &["std", ALL_FEATURES], ..Crate::DEFAULT },
        Crate { dir: "tests/suite", ..Crate::DEFAULT },
        Crate { dir: "tests/model", args: &["--tests"], ..Crate::DEFAULT },
    ],
    test: Some(test),
    ..Area::EMPTY
};

fn test(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test --no-fail-fast").run()?;
    // Faults in a context switch often show only once the optimiser relies on it.
    cmd!(sh, "cargo test --no-fail-fast --release --tests").run()?;
    cmd!(sh, "cargo test --release --package cokern-model").run()?;
    Ok(cmd!(sh, "cargo test --no-fail-fast --features={ALL_FEATURES}").run()?)
}
