//! Runs each cell of the table several times, each time in a fresh process.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use harness::{Measure, Row, UNSUPPORTED};

use crate::contenders::{Contender, Role};

/// A cell that has taken this long is left at [`FEWEST_REPEATS`] or more.
const CELL_BUDGET: Duration = Duration::from_secs(1);
pub const FEWEST_REPEATS: usize = 3;

/// A row at one load.
#[derive(Clone, Copy)]
pub struct Case {
    pub row: &'static Row,
    pub load: usize,
}

impl Case {
    pub fn title(&self) -> String {
        self.row.title.replace('#', &with_commas(self.load as u64))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.row.name, self.load)
    }
}

pub fn with_commas(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", with_commas(number / 1000), number % 1000)
    }
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Figure(f64),
    Unsupported,
    TooSlow,
    Failed,
}

/// One line of the table.
pub struct Line {
    pub case: Case,
    pub cells: Vec<(&'static Contender, Outcome)>,
}

impl Line {
    /// The lowest figure among the contenders of a role, and whose it is.
    pub fn best(&self, role: Role) -> Option<(&'static str, f64)> {
        let figures = self.cells.iter().filter_map(|&(contender, outcome)| match outcome {
            Outcome::Figure(figure) if contender.role == role => Some((contender.name, figure)),
            _ => None,
        });
        figures.min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn sample(case: Case, contender: &Contender) -> Result<Outcome> {
    // These figures belong to the operating system, whichever way cokern is built.
    if contender.role == Role::Variant
        && matches!(case.row.measure, Measure::ColdTime | Measure::Lateness)
    {
        return Ok(Outcome::Unsupported);
    }
    let mut command = contender.command(&[], case.row.name, case.load)?;
    command.stderr(Stdio::inherit());
    let output = command.output().with_context(|| format!("cannot run {}", contender.name))?;
    Ok(match (output.status.code(), output.status.signal()) {
        (Some(0), _) => Outcome::Figure(String::from_utf8(output.stdout)?.trim().parse()?),
        (Some(UNSUPPORTED), _) => Outcome::Unsupported,
        (_, Some(libc::SIGALRM)) if contender.role == Role::Peer => Outcome::TooSlow,
        _ => {
            eprintln!("{} failed at {case}: {}", contender.name, output.status);
            Outcome::Failed
        }
    })
}

#[derive(Default)]
struct Cell {
    figures: Vec<f64>,
    spent: Duration,
    /// Why the cell has no figure.
    stopped: Option<Outcome>,
}

/// Passes over the whole table `repeats` times, so that a slow moment touches few runs of any one cell.
pub fn measure(
    cases: &[Case],
    contenders: &[&'static Contender],
    repeats: usize,
) -> Result<Vec<Line>> {
    let mut grid: Vec<Vec<Cell>> =
        cases.iter().map(|_| contenders.iter().map(|_| Cell::default()).collect()).collect();
    for pass in 0..repeats {
        eprintln!("pass {} of {repeats}", pass + 1);
        for (&case, cells) in cases.iter().zip(&mut grid) {
            for (contender, cell) in contenders.iter().zip(cells) {
                if cell.stopped.is_some() || pass >= FEWEST_REPEATS && cell.spent > CELL_BUDGET {
                    continue;
                }
                let start = Instant::now();
                match sample(case, contender)? {
                    Outcome::Figure(figure) => cell.figures.push(figure),
                    other => cell.stopped = Some(other),
                }
                cell.spent += start.elapsed();
            }
        }
    }
    let outcome = |mut cell: Cell| {
        cell.stopped.unwrap_or_else(|| Outcome::Figure(harness::median(&mut cell.figures)))
    };
    let line = |(&case, cells): (&Case, Vec<Cell>)| Line {
        case,
        cells: contenders.iter().copied().zip(cells.into_iter().map(outcome)).collect(),
    };
    Ok(cases.iter().zip(grid).map(line).collect())
}
