//! The `trace` feature: times each task's turns, and records what the scheduler does.
//!
//! Records wait in a buffer, and go out as lines of text from the first task's stack.
//! `cokern-timeline` reads those lines.

use super::platform::{Native, Platform, trace_sink as sink};
use super::{Priority, Scheduler, Task, WaitReason};
use crate::time::Instant;
use core::cell::{Cell, RefCell};
use core::ptr;
use core::time::Duration;

#[derive(Clone, Copy)]
pub enum Event {
    Spawn(&'static str, Priority),
    /// The processor is about to go to the task.
    Run,
    Wait(WaitReason),
    /// Its wait has ended. This becomes `Ready` unless the running task ended it.
    Wake,
    Ready,
    Exit,
    /// Its turn was held up for this many microseconds by a flush.
    Pause(u32),
}

#[derive(Clone, Copy)]
struct Record {
    time: Instant,
    task: usize,
    event: Event,
}

impl Record {
    fn write(&self, batch: &mut sink::Batch) {
        let (time, task) = (self.time.as_micros(), self.task);
        match self.event {
            Event::Spawn(name, priority) => {
                sink::line!(batch, "cokern-trace {} spawn {} {:?} {:?}", time, task, priority, name)
            }
            Event::Run => sink::line!(batch, "cokern-trace {} run {}", time, task),
            Event::Wait(why) => sink::line!(batch, "cokern-trace {} wait {} {:?}", time, task, why),
            Event::Wake => sink::line!(batch, "cokern-trace {} wake {}", time, task),
            Event::Ready => sink::line!(batch, "cokern-trace {} ready {}", time, task),
            Event::Exit => sink::line!(batch, "cokern-trace {} exit {}", time, task),
            Event::Pause(us) => sink::line!(batch, "cokern-trace {} pause {} {}", time, task, us),
        }
    }
}

pub struct Recorder {
    /// The task whose turn it is, if any; and when the turn began.
    running: Cell<*const Task>,
    since: Cell<Instant>,
    records: RefCell<heapless::Vec<Record, { sink::CAPACITY }>>,
}

impl Recorder {
    pub const fn new() -> Self {
        let (running, since) = (Cell::new(ptr::null()), Cell::new(Instant::ZERO));
        Self { running, since, records: RefCell::new(heapless::Vec::new()) }
    }

    fn running(&self) -> Option<&'static Task> {
        // SAFETY: control blocks are never freed.
        unsafe { self.running.get().as_ref() }
    }
}

/// The total length of a task's turns and the longest, in microseconds.
pub struct Turns(Cell<[u64; 2]>);

impl Turns {
    pub const fn new() -> Self {
        Self(Cell::new([0; 2]))
    }
}

impl Scheduler {
    #[inline(never)]
    pub(super) fn trace(&self, task: &Task, mut event: Event) {
        self.make_room();
        match event {
            Event::Spawn(..) => task.turns.0.set([0; 2]),
            Event::Wake if self.recorder.running().is_none() => event = Event::Ready,
            Event::Run | Event::Wait(_) | Event::Exit => self.end_turn(),
            _ => {}
        }
        let time = Native::now(self);
        if let Event::Run = event {
            self.recorder.running.set(task);
            self.recorder.since.set(time);
        }
        if sink::is_on() {
            // There is room, since a full buffer is flushed at once.
            let _ =
                self.recorder.records.borrow_mut().push(Record { time, task: task.id().0, event });
            if self.recorder.records.borrow().is_full() {
                self.flush_trace();
            }
        }
    }

    /// Between turns the kernel may be on the first task's stack already, and cannot move there
    /// again. So a turn flushes early, which leaves room for what happens then.
    fn make_room(&self) {
        let is_half_full = self.recorder.records.borrow().len() > sink::CAPACITY / 2;
        if is_half_full && self.recorder.running().is_some() {
            self.on_kernel_stack(|| self.flush_trace());
        }
    }

    /// Says that what follows is the kernel's work, and no task's.
    pub(super) fn end_turn(&self) {
        self.make_room();
        self.recorder.running().inspect(|task| task.turns.0.set(self.turns_so_far(task)));
        self.recorder.running.set(ptr::null());
    }

    /// Writes the records out. The caller is on the first task's stack, unless it has no choice.
    #[inline(never)]
    pub(super) fn flush_trace(&self) {
        let mut records = self.recorder.records.borrow_mut();
        if records.is_empty() {
            return;
        }
        let start = Native::now(self);
        sink::batch(|batch| records.iter().for_each(|record| record.write(batch)));
        records.clear();
        if let Some(task) = self.recorder.running() {
            // The task is not to blame for the time that this took.
            let took = Native::now(self).as_micros() - start.as_micros();
            self.recorder
                .since
                .set(Instant::from_micros(self.recorder.since.get().as_micros() + took));
            let event = Event::Pause(took.try_into().unwrap_or(u32::MAX));
            let _ = records.push(Record { time: start, task: task.id().0, event });
        }
    }

    fn turns_so_far(&self, task: &Task) -> [u64; 2] {
        let [total, longest] = task.turns.0.get();
        let turn = match ptr::eq(self.recorder.running.get(), task) {
            true => {
                Native::now(self).as_micros().saturating_sub(self.recorder.since.get().as_micros())
            }
            false => 0,
        };
        [total + turn, longest.max(turn)]
    }

    /// How long `task` has run in all, and its longest turn, counting one that is still on.
    pub fn turns_of(&self, task: &Task) -> [Duration; 2] {
        self.turns_so_far(task).map(Duration::from_micros)
    }
}
