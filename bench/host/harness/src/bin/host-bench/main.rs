//! Builds the contenders, runs them in turn, and prints the comparison.

mod chart;
mod contenders;
mod instructions;
mod table;
mod timing;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use contenders::{CONTENDERS, Contender};
use harness::ROWS;
use timing::{Case, Outcome};

const USAGE: &str = "\
cargo xtask bench host -- [ROW[/LOAD]...] [CONTENDER...] [OPTION...]

  --repeats N      runs of each cell, of which the median is shown (default 5)
  --chart FILE     also write the headline rows as an SVG bar chart
  --instructions   count cokern's instructions instead
  --check-budget   count those of the rows in budget.txt, and fail if they are over it
  --update-budget  count the same, and rewrite budget.txt";

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn usage() -> String {
    let rows: Vec<_> = ROWS.iter().map(|row| row.name).collect();
    let contenders: Vec<_> = CONTENDERS.iter().map(|contender| contender.name).collect();
    format!("{USAGE}\n\nRows: {}\nContenders: {}", rows.join(" "), contenders.join(" "))
}

fn run() -> Result<()> {
    let all: Vec<_> =
        ROWS.iter().flat_map(|row| row.loads.iter().map(move |&load| Case { row, load })).collect();
    let (mut cases, mut contenders) = (Vec::<Case>::new(), Vec::<&Contender>::new());
    let (mut repeats, mut chart, mut count, mut check, mut update) = (5, None, false, false, false);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.to_lowercase().as_str() {
            "--help" | "-h" => {
                println!("{}", usage());
                return Ok(());
            }
            "--repeats" => {
                let number = arguments.next().and_then(|text| text.parse().ok());
                repeats = number
                    .filter(|&number| number > 0)
                    .context("--repeats needs a positive number")?;
            }
            "--chart" => chart = Some(arguments.next().context("--chart needs a file name")?),
            "--instructions" => count = true,
            "--check-budget" => check = true,
            "--update-budget" => update = true,
            word => {
                let chosen = cases.len() + contenders.len();
                cases.extend(
                    all.iter().filter(|case| case.row.name == word || case.to_string() == word),
                );
                contenders.extend(
                    CONTENDERS.iter().filter(|contender| contender.name.eq_ignore_ascii_case(word)),
                );
                if cases.len() + contenders.len() == chosen {
                    bail!("`{argument}` is not a row, a contender or an option\n\n{}", usage());
                }
            }
        }
    }
    if cases.is_empty() {
        cases = all;
    }
    if contenders.is_empty() {
        contenders.extend(CONTENDERS);
    }
    if count || check || update {
        return instructions::check(&cases, !count, update);
    }

    contenders.iter().try_for_each(|contender| contender.build())?;
    let lines = timing::measure(&cases, &contenders, repeats)?;
    table::print(&lines, repeats);
    if let Some(path) = chart {
        std::fs::write(&path, chart::draw(&lines)?)
            .with_context(|| format!("cannot write {path}"))?;
    }
    let failed = lines
        .iter()
        .flat_map(|line| &line.cells)
        .any(|(_, outcome)| matches!(outcome, Outcome::Failed));
    ensure!(!failed, "a workload failed");
    Ok(())
}
