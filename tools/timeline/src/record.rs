//! Reads the lines that cokern's `trace` feature writes.
//!
//! ```text
//! cokern-trace thread PROCESS THREAD "name"    whose the lines after it are; only on Linux
//! cokern-trace MICROSECONDS VERB TASK ...      see `Event`
//! ```

use std::collections::HashMap;

const MARKER: &str = "cokern-trace ";

pub enum Event<'a> {
    Spawn {
        priority: &'a str,
        name: String,
    },
    Run,
    Wait(&'a str),
    /// The running task ended this one's wait.
    Wake,
    /// A timer, a descriptor, an interrupt or another thread did.
    Ready,
    Exit,
    /// The task's turn was held up for this many microseconds, while records were written.
    Pause(u64),
}

pub struct Record<'a> {
    pub micros: u64,
    pub task: u64,
    pub event: Event<'a>,
}

/// One call of `run`.
pub struct Run<'a> {
    /// The name of its thread, if it has one.
    pub thread: String,
    /// Not empty.
    pub records: Vec<Record<'a>>,
}

/// Also returns how many records could not be read. Other lines are ignored.
pub fn runs_in(log: &str) -> (Vec<Run<'_>>, usize) {
    let (mut runs, mut damaged) = (Vec::<Run>::new(), 0);
    let (mut thread, mut name) = (("", ""), String::new());
    let mut latest_of_thread = HashMap::new();
    for line in log.lines().filter_map(after_marker) {
        if let Some(header) = parse_thread(line) {
            (thread, name) = header;
        } else if let Some(record) = parse_record(line) {
            let is_start = record.task == 0 && matches!(record.event, Event::Spawn { .. });
            if is_start || !latest_of_thread.contains_key(&thread) {
                latest_of_thread.insert(thread, runs.len());
                runs.push(Run { thread: name.clone(), records: Vec::new() });
            }
            runs[latest_of_thread[&thread]].records.push(record);
        } else {
            damaged += 1;
        }
    }
    (runs, damaged)
}

/// Only a timestamp may come first, so that a message which quotes a record is not taken for one.
fn after_marker(line: &str) -> Option<&str> {
    let is_timestamp = |c: char| c.is_ascii_digit() || ".:[] \t\u{feff}".contains(c);
    line.trim_start_matches(is_timestamp).strip_prefix(MARKER)
}

fn parse_thread(line: &str) -> Option<((&str, &str), String)> {
    let mut words = line.strip_prefix("thread ")?.splitn(3, ' ');
    Some(((words.next()?, words.next()?), unquote(words.next()?)?))
}

/// A probe's log may add more after the last field.
fn parse_record(line: &str) -> Option<Record<'_>> {
    let mut words = line.splitn(5, ' ');
    let (micros, verb, task) = (words.next()?.parse().ok()?, words.next()?, words.next()?);
    let event = match verb {
        "spawn" => Event::Spawn { priority: words.next()?, name: unquote(words.next()?)? },
        "run" => Event::Run,
        "wait" => Event::Wait(words.next()?),
        "wake" => Event::Wake,
        "ready" => Event::Ready,
        "exit" => Event::Exit,
        "pause" => Event::Pause(words.next()?.parse().ok()?),
        _ => return None,
    };
    Some(Record { micros, task: task.parse().ok()?, event })
}

/// Takes the quotes off a string that Rust's `Debug` wrote. Quotes and backslashes in it are
/// unescaped, but what cannot be seen stays as `\n` or `\u{1b}`.
fn unquote(text: &str) -> Option<String> {
    let mut characters = text.strip_prefix('"')?.chars();
    let mut name = String::new();
    loop {
        match characters.next()? {
            '"' => return Some(name),
            '\\' => match characters.next()? {
                plain @ ('"' | '\'' | '\\') => name.push(plain),
                other => name.extend(['\\', other]),
            },
            control if control.is_control() => name.extend(control.escape_debug()),
            plain => name.push(plain),
        }
    }
}
