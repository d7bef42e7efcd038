//! The `trace` feature: times each task's turns, and records what the scheduler does.
//!
//! Records wait in a buffer, and go out as lines of text from the first task's stack.
//! `cokern-timeline` reads those lines.

#[cfg_attr(feature = "std", path = "file.rs")]
#[cfg_attr(all(not(feature = "std"), feature = "defmt"), path = "defmt.rs")]
#[cfg_attr(all(not(feature = "std"), not(feature = "defmt")), path = "nowhere.rs")]
mod sink;

use super::{Scheduler, Task, WaitReason};
use crate::ready::Priority;
use crate::time::Instant;
use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;
use core::ptr;
use core::time::Duration;

#[derive(Clone, Copy)]
enum Event {
    Spawn(&'static str, Priority),
    Run,
    Wait(WaitReason),
    /// The running task ended its wait.
    Wake,
    /// A timer, a descriptor, an interrupt or another thread did.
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
            Event::Wait(reason) => {
                sink::line!(batch, "cokern-trace {} wait {} {:?}", time, task, reason)
            }
            Event::Wake => sink::line!(batch, "cokern-trace {} wake {}", time, task),
            Event::Ready => sink::line!(batch, "cokern-trace {} ready {}", time, task),
            Event::Exit => sink::line!(batch, "cokern-trace {} exit {}", time, task),
            Event::Pause(took) => {
                sink::line!(batch, "cokern-trace {} pause {} {}", time, task, took)
            }
        }
    }
}

pub struct Recorder {
    /// The task whose turn it is, or null; and when the turn began.
    running: Cell<*const Task>,
    since: Cell<Instant>,
    /// A scheduler has no destructor, and records need none.
    records: ManuallyDrop<RefCell<heapless::Vec<Record, { sink::CAPACITY }>>>,
}

impl Recorder {
    pub const fn new() -> Self {
        Self {
            running: Cell::new(ptr::null()),
            since: Cell::new(Instant::ZERO),
            records: ManuallyDrop::new(RefCell::new(heapless::Vec::new())),
        }
    }
}

/// The turns that a task has had, in microseconds.
pub struct Turns {
    total: Cell<u64>,
    longest: Cell<u64>,
}

impl Turns {
    pub const fn new() -> Self {
        Self { total: Cell::new(0), longest: Cell::new(0) }
    }

    /// The total and the longest, if there were one more turn.
    fn with(&self, turn: u64) -> (u64, u64) {
        (self.total.get() + turn, self.longest.get().max(turn))
    }

    fn set(&self, (total, longest): (u64, u64)) {
        self.total.set(total);
        self.longest.set(longest);
    }
}

impl Scheduler {
    /// A task has its id and its name, and is in the roster.
    #[inline(never)]
    pub(super) fn trace_spawn(&self, task: &Task) {
        self.make_room();
        task.turns.set((0, 0));
        self.record(self.port().now(), task, Event::Spawn(task.name.get(), task.priority.get()));
    }

    /// The processor is about to go to `task`.
    #[inline(never)]
    pub(super) fn trace_run(&self, task: &Task) {
        let now = self.end_turn();
        self.recorder.running.set(task);
        self.recorder.since.set(now);
        self.record(now, task, Event::Run);
    }

    /// The running task has just been given its waiter.
    #[inline(never)]
    pub(super) fn trace_wait(&self, task: &Task) {
        let reason = task.waiter().and_then(|waiter| waiter.reason());
        self.record(self.end_turn(), task, Event::Wait(reason.unwrap_or(WaitReason::Sleep)));
    }

    /// The wait of `task` has ended.
    #[inline(never)]
    pub(super) fn trace_wake(&self, task: &Task) {
        self.make_room();
        let event = if self.is_in_turn() { Event::Wake } else { Event::Ready };
        self.record(self.port().now(), task, event);
    }

    /// The running task has ended.
    #[inline(never)]
    pub(super) fn trace_exit(&self, task: &Task) {
        self.record(self.end_turn(), task, Event::Exit);
    }

    /// Writes the records out. The caller is on the first task's stack, unless it has no choice.
    #[inline(never)]
    pub(super) fn trace_flush(&self) {
        let mut records = self.recorder.records.borrow_mut();
        if records.is_empty() {
            return;
        }
        let start = self.port().now();
        sink::batch(|batch| records.iter().for_each(|record| record.write(batch)));
        records.clear();
        // SAFETY: control blocks are never freed.
        if let Some(task) = unsafe { self.recorder.running.get().as_ref() } {
            // The task is not to blame for the time that this took.
            let took = self.port().now().as_micros() - start.as_micros();
            let since = self.recorder.since.get().as_micros();
            self.recorder.since.set(Instant::from_micros(since + took));
            let event = Event::Pause(took.try_into().unwrap_or(u32::MAX));
            let _ = records.push(Record { time: start, task: task.id.get().into(), event });
        }
    }

    /// How long `task` has run in all, and its longest turn, counting one that is still on.
    pub fn turns_of(&self, task: &Task) -> (Duration, Duration) {
        let is_running = ptr::eq(self.recorder.running.get(), task);
        let turn = if is_running { self.turn_until(self.port().now()) } else { 0 };
        let (total, longest) = task.turns.with(turn);
        (Duration::from_micros(total), Duration::from_micros(longest))
    }

    fn turn_until(&self, now: Instant) -> u64 {
        now.as_micros().saturating_sub(self.recorder.since.get().as_micros())
    }

    /// Returns the time.
    fn end_turn(&self) -> Instant {
        self.make_room();
        let now = self.port().now();
        // SAFETY: control blocks are never freed.
        if let Some(task) = unsafe { self.recorder.running.replace(ptr::null()).as_ref() } {
            task.turns.set(task.turns.with(self.turn_until(now)));
        }
        now
    }

    /// Whether the caller is a task on its own stack, and not the kernel between two turns.
    fn is_in_turn(&self) -> bool {
        self.ready.is_open() && !self.recorder.running.get().is_null()
    }

    /// Between turns the kernel may be on the first task's stack already, and cannot move there
    /// again. So a turn flushes early, which leaves room for what happens then.
    fn make_room(&self) {
        if self.recorder.records.borrow().len() > sink::CAPACITY / 2 && self.is_in_turn() {
            self.on_kernel_stack(|| self.trace_flush());
        }
    }

    fn record(&self, time: Instant, task: &Task, event: Event) {
        if sink::is_on() {
            let record = Record { time, task: task.id.get().into(), event };
            // There is room, since a full buffer is flushed at once.
            let _ = self.recorder.records.borrow_mut().push(record);
            if self.recorder.records.borrow().is_full() {
                self.trace_flush();
            }
        }
    }
}
