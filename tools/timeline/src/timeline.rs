//! Writes runs in the Trace Event format, one event on each line.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};

use crate::record::Run;
use crate::run::Replay;

const MOST_ROWS: usize = 10;

/// Returns a table of the tasks with the longest turns.
pub fn write(runs: &[Run], mut out: impl Write) -> io::Result<String> {
    let mut separator = "[\n";
    let mut emit =
        |event: Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
    // Simulations start at zero, and runs on a real clock are moved there together.
    let start = |run: &Run| run.records[0].micros;
    let origin = runs.iter().map(start).filter(|&micros| micros != 0).min().unwrap_or(0);
    let mut rows = Vec::new();
    for (run, number) in runs.iter().zip(1..) {
        let name = match run.thread.as_str() {
            "" => "run".into(),
            thread => format!("{thread}: run"),
        };
        emit(
            json!({ "ph": "M", "name": "process_name", "pid": number, "args": { "name": name } }),
        )?;
        let tasks = Replay::new(number, runs.len(), &mut emit)
            .play(&run.records, origin.min(start(run)))?;
        rows.extend(tasks.into_iter().map(|(id, task)| (number, id, task)));
    }
    writeln!(out, "\n]")?;
    out.flush()?;

    let micros = |nanos: u64| nanos.saturating_add(500) / 1000;
    rows.sort_by_key(|(_, _, task)| Reverse(micros(task.longest)));
    let mut table = String::from(" RUN    ID   TURNS      TOTAL    LONGEST  NAME\n");
    for (run, id, task) in rows.iter().take(MOST_ROWS) {
        let [total, longest] = [task.total, task.longest].map(|n| Duration::from_micros(micros(n)));
        let (turns, name) = (task.turns, &task.name);
        table += &format!("{run:4} {id:5} {turns:7} {total:>10.1?} {longest:>10.1?}  {name}\n");
    }
    if rows.len() > MOST_ROWS {
        table += &format!("and {} more\n", rows.len() - MOST_ROWS);
    }
    Ok(table)
}
