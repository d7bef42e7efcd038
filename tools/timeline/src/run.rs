//! Replays one run's records as slices and arrows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use serde_json::{Value, json};

use crate::record::{Event, Record};

/// Records come in whole microseconds, and a simulation's turns take no time at all. So each
/// record is put this many nanoseconds after the last at least, and zooming in shows their order.
const STEP: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
enum State<'a> {
    /// Not spawned yet, or ended.
    #[default]
    Absent,
    Ready,
    Running,
    Waiting(&'a str),
}

/// Times are in nanoseconds.
#[derive(Default)]
pub struct Task<'a> {
    pub name: String,
    pub turns: u64,
    pub total: u64,
    pub longest: u64,
    state: State<'a>,
    since: u64,
    /// The part of this turn that went to writing records.
    paused: u64,
    /// The task that spawned or woke it, and when.
    cause: Option<(u64, u64)>,
}

pub struct Replay<'a, 'out> {
    /// Perfetto shows each run as a process. The track of the same number comes first, and shows
    /// whose turn it is.
    number: u64,
    /// The track of task 0, which is beyond every run's number.
    first_track: u64,
    arrows: u64,
    emit: &'out mut dyn FnMut(Value) -> io::Result<()>,
    tasks: BTreeMap<u64, Task<'a>>,
    running: Option<u64>,
    now: u64,
}

fn as_micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}

impl<'a, 'out> Replay<'a, 'out> {
    /// For run `number`, counting from one, out of `count`.
    pub fn new(
        number: u64,
        count: usize,
        emit: &'out mut dyn FnMut(Value) -> io::Result<()>,
    ) -> Self {
        let first_track = 10u64.pow(count.ilog10().max(1) + 1);
        Self { number, first_track, arrows: 0, emit, tasks: BTreeMap::new(), running: None, now: 0 }
    }

    /// `origin` is the time that is shown as zero.
    pub fn play(
        mut self,
        records: &[Record<'a>],
        origin: u64,
    ) -> io::Result<BTreeMap<u64, Task<'a>>> {
        self.name_track(self.number, "processor")?;
        for record in records {
            let nanos = record.micros.saturating_sub(origin).saturating_mul(1000);
            self.now = nanos.max(self.now.saturating_add(STEP));
            self.apply(record)?;
        }
        // The run may have been cut short.
        self.now = self.now.saturating_add(STEP);
        for id in self.tasks.keys().copied().collect::<Vec<_>>() {
            self.enter(id, State::Absent)?;
        }
        Ok(self.tasks)
    }

    fn apply(&mut self, record: &Record<'a>) -> io::Result<()> {
        let id = record.task;
        if let Event::Spawn { priority, name } = &record.event {
            self.tasks.insert(id, Task { name: name.clone(), ..Task::default() });
            self.name_track(self.track(id), &format!("{name} (task {id}, {priority})"))?;
        } else if let Entry::Vacant(entry) = self.tasks.entry(id) {
            // The log began after its spawn.
            entry.insert(Task { name: format!("task {id}"), ..Task::default() });
            self.name_track(self.track(id), &format!("task {id}"))?;
        }
        match record.event {
            Event::Spawn { .. } | Event::Wake => {
                self.task(id).cause = self.running.map(|cause| (cause, self.now));
                self.enter(id, State::Ready)
            }
            Event::Ready => self.enter(id, State::Ready),
            Event::Wait(reason) => self.enter(id, State::Waiting(reason)),
            Event::Exit => self.enter(id, State::Absent),
            Event::Run => self.start_turn(id),
            Event::Pause(micros) => {
                let (start, nanos) = (self.now, micros.saturating_mul(1000));
                self.now = start.saturating_add(nanos);
                self.task(id).paused += self.now - start;
                self.slice(self.number, "writing the trace", start)
            }
        }
    }

    fn track(&self, task: u64) -> u64 {
        self.first_track.saturating_add(task)
    }

    fn task(&mut self, id: u64) -> &mut Task<'a> {
        self.tasks.entry(id).or_default()
    }

    fn start_turn(&mut self, id: u64) -> io::Result<()> {
        if let Some(yielder) = self.running {
            self.enter(yielder, State::Ready)?;
        }
        self.enter(id, State::Running)?;
        self.running = Some(id);
        let Some((cause, time)) = self.task(id).cause.take() else { return Ok(()) };
        self.arrows += 1;
        let arrow = self.number << 32 | self.arrows;
        // Each end of an arrow lies inside the slice that it is to stick to.
        for (phase, task, time) in [("s", cause, time), ("f", id, self.now.saturating_add(1))] {
            let track = self.track(task);
            (self.emit)(json!({
                "ph": phase, "bp": "e", "cat": "wake", "name": "wake", "id": arrow,
                "pid": self.number, "tid": track, "ts": as_micros(time),
            }))?;
        }
        Ok(())
    }

    /// Ends the slice for the state that a task is in.
    fn enter(&mut self, id: u64, next: State<'a>) -> io::Result<()> {
        let now = self.now;
        let task = self.task(id);
        let (state, since) = (task.state, task.since);
        (task.state, task.since) = (next, now);
        match state {
            State::Absent => Ok(()),
            State::Ready => self.slice(self.track(id), "ready", since),
            State::Waiting(reason) => {
                self.slice(self.track(id), &format!("waiting: {reason}"), since)
            }
            State::Running => {
                let turn = (now - since).saturating_sub(std::mem::take(&mut task.paused));
                task.turns += 1;
                task.total += turn;
                task.longest = task.longest.max(turn);
                let name = task.name.clone();
                self.running = None;
                self.slice(self.number, &name, since)?;
                self.slice(self.track(id), "running", since)
            }
        }
    }

    /// A slice that ends now.
    fn slice(&mut self, track: u64, name: &str, start: u64) -> io::Result<()> {
        if start == self.now {
            return Ok(());
        }
        (self.emit)(json!({
            "ph": "X", "name": name, "pid": self.number, "tid": track,
            "ts": as_micros(start), "dur": as_micros(self.now - start),
        }))
    }

    fn name_track(&mut self, track: u64, name: &str) -> io::Result<()> {
        (self.emit)(json!({
            "ph": "M", "name": "thread_name", "pid": self.number, "tid": track,
            "args": { "name": name },
        }))
    }
}
