//! Counts cokern's instructions under callgrind, and holds them to a committed budget.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use harness::{Measure, Needs};

use crate::contenders::COUNTED;
use crate::table::print_markdown;
use crate::timing::Case;

const BUDGET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../budget.txt");
const HEADING: &str = "\
# cokern's instructions for each operation on x86_64 Linux, loop and checks included,
# with the clock stopped, and so without the instructions that read it.
# Rewrite with: cargo xtask bench host -- --update-budget
";
/// A count may exceed its budget by this factor, which leaves room for another compiler's choices.
const TOLERANCE: f64 = 1.03;
/// The fewest operations to count, so that periodic work is averaged in.
const OPERATIONS: usize = 20_000;

/// Instructions of a whole process that runs so many rounds.
fn total(case: Case, rounds: usize) -> Result<f64> {
    let callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"];
    let mut command = COUNTED.command(&callgrind, case.row.name, case.load)?;
    let output = command.arg(rounds.to_string()).output().context("cannot run valgrind")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{case} failed under callgrind:\n{log}");
    let (_, count) = log
        .lines()
        .find_map(|line| line.split_once("Collected :"))
        .context("callgrind gave no count")?;
    Ok(count.trim().parse()?)
}

/// Takes the difference of two runs, which cancels start-up and warm-up.
fn count(case: Case) -> Result<f64> {
    let operations = (case.row.operations)(case.load);
    let rounds = OPERATIONS.div_ceil(operations).max(2);
    Ok((total(case, 2 * rounds)? - total(case, rounds)?) / (rounds * operations) as f64)
}

/// Rows that wait for the clock or for other threads have no exact count, and the largest loads take too long.
fn is_countable(case: &Case) -> bool {
    case.row.measure == Measure::Time && case.row.needs != Needs::Wakes && case.load <= 10_000
}

fn read_budget() -> Result<BTreeMap<String, f64>> {
    let text = std::fs::read_to_string(BUDGET).with_context(|| format!("cannot read {BUDGET}"))?;
    let entry = |line: &str| {
        let (name, figure) = line.split_once(' ')?;
        Some((name.to_owned(), figure.trim().parse().ok()?))
    };
    let lines = text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
    lines
        .map(|line| {
            entry(line).with_context(|| format!("{BUDGET}: `{line}` is not ROW/LOAD COUNT"))
        })
        .collect()
}

/// Prints the counts of `cases`; or with `only_budgeted`, of those that have a budget. Fails if one
/// is over that, unless asked to `update` the budget instead.
pub fn check(cases: &[Case], only_budgeted: bool, update: bool) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the instruction budget is for x86_64");
    ensure!(cases.iter().any(is_countable), "none of these rows has an exact instruction count");
    COUNTED.build()?;
    let mut budget = read_budget()?;
    let mut rows = vec![["", "instructions", "budget"].map(String::from).to_vec()];
    let mut over = Vec::new();
    for &case in cases.iter().filter(|case| is_countable(case)) {
        let allowed = budget.get_mut(&case.to_string());
        if only_budgeted && allowed.is_none() {
            continue;
        }
        let counted = count(case)?;
        let allowed = allowed.map(|allowed| std::mem::replace(allowed, counted));
        if allowed.is_some_and(|allowed| counted > allowed * TOLERANCE) {
            over.push(case.to_string());
        }
        let allowed = allowed.map_or(String::new(), |allowed| format!("{allowed:.1}"));
        rows.push(vec![case.title(), format!("{counted:.1}"), allowed]);
    }
    print_markdown(&rows);
    if update {
        let lines: Vec<_> =
            budget.iter().map(|(name, counted)| format!("{name:24}{counted:6.1}\n")).collect();
        return Ok(std::fs::write(BUDGET, HEADING.to_owned() + &lines.concat())?);
    }
    ensure!(
        over.is_empty(),
        "over the instruction budget: {}\nIf that is intended, run `cargo xtask bench host -- --update-budget`.",
        over.join(" ")
    );
    Ok(())
}
