//! The port behind `sim`.

use crate::error::Error;
use crate::kernel::{Task, TaskId, WaitReason, scheduler};
use crate::platform::Port;
use crate::platform::hosted::{
    Panic, Supervisor, catch, is_unwinding, request_poll, resume, unparker,
};
use crate::time::Instant;
use core::cell::{Cell, RefCell};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;
use core::time::Duration;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::format;
use std::string::String;
use std::thread;
use std::vec::Vec;

/// This is also the step of the clock, when tasks never wait.
const SWITCHES_PER_POLL: u32 = 32;
/// With no wait, this many switches take no time. Each later one does, and ever more of it.
const FREE_SWITCHES: u64 = 10_000;
const SWITCHES_PER_DOUBLING: u64 = 250_000;
/// How long cancelled tasks have to end.
const GRACE: Duration = Duration::from_secs(60);

type Handler = Box<dyn FnOnce()>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    Cancelling,
    Evicting,
}

pub struct Simulation {
    now: Cell<Instant>,
    alarm: Cell<Instant>,
    /// Switches since every task was last waiting.
    busy_switches: Cell<u64>,
    /// By time, and then in the order asked for.
    interrupts: RefCell<BTreeMap<(Instant, u64), Handler>>,
    interrupts_asked: Cell<u64>,
    stage: Cell<Stage>,
    /// When the next stage begins.
    limit: Cell<Instant>,
    stubborn: RefCell<Vec<String>>,
    handler_panic: RefCell<Option<Panic>>,
    /// The tasks that have panicked and have not been joined.
    unseen_panics: RefCell<Vec<(TaskId, &'static str)>>,
    /// In a seeded run, the state of the generator that picks tasks.
    random: Cell<Option<u32>>,
}

std::thread_local! {
    static CURRENT: Cell<*const Simulation> = const { Cell::new(ptr::null()) };
}

impl Simulation {
    pub fn new() -> Self {
        Self {
            now: Cell::new(Instant::ZERO),
            alarm: Cell::new(Instant::MAX),
            busy_switches: Cell::new(0),
            interrupts: RefCell::default(),
            interrupts_asked: Cell::new(0),
            stage: Cell::new(Stage::Running),
            limit: Cell::new(Instant::MAX),
            stubborn: RefCell::default(),
            handler_panic: RefCell::default(),
            unseen_panics: RefCell::default(),
            random: Cell::new(None),
        }
    }

    /// Makes this the thread's simulation while `run` runs, and then reports what went wrong.
    pub fn install<T>(&self, run: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self);
        let (outcome, unseen) = (catch(run), self.unseen_panics.take());
        CURRENT.set(outer);
        if let Some(panic) = self.handler_panic.take() {
            resume(panic);
        }
        let stubborn = self.stubborn.take();
        assert!(
            stubborn.is_empty(),
            "these tasks did not stop when cancelled: {}. Return the error of a wait, or of `checkpoint`",
            stubborn.join(", ")
        );
        let result = outcome.unwrap_or_else(|panic| resume(panic));
        let unseen: Vec<_> =
            unseen.iter().map(|(id, name)| format!("task {id} {name:?}")).collect();
        assert!(
            unseen.is_empty(),
            "nobody joined these tasks, which panicked: {}",
            unseen.join(", ")
        );
        result
    }

    pub fn with_current(action: impl FnOnce(&Self)) {
        // SAFETY: it is set only while `install` borrows it.
        action(unsafe { CURRENT.get().as_ref() }.expect("this call works only inside `sim::run`"));
    }

    /// From now on, picks among the ready tasks of a priority at random.
    pub fn shuffle(&self, seed: u64) {
        // Multiplying alone would have runs of neighbouring seeds begin with the same choice.
        let mix =
            |bits: u64| (bits ^ bits >> 32).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let state = (mix(mix(mix(seed))) >> 32) as u32;
        self.random.set(Some(state));
        scheduler().select_state.store(state, Relaxed);
    }

    pub fn stop_at(&self, limit: Instant) {
        if self.stage.get() == Stage::Running {
            self.limit.set(limit.max(self.now.get()));
        }
    }

    pub fn interrupt_at(&self, time: Instant, handler: Handler) {
        let order = self.interrupts_asked.replace(self.interrupts_asked.get() + 1);
        self.interrupts.borrow_mut().insert((time, order), handler);
        if time <= self.now.get() {
            request_poll(scheduler());
        }
    }

    fn next_interrupt(&self) -> Instant {
        self.interrupts.borrow().first_key_value().map_or(Instant::MAX, |((time, _), _)| *time)
    }

    /// Moves the clock towards `target`, as far as the next thing that is due.
    fn advance(&self, target: Instant) {
        let target = target.min(self.alarm.get()).min(self.next_interrupt()).max(self.now.get());
        if target <= self.limit.get() {
            return self.now.set(target);
        }
        self.now.set(self.limit.get());
        self.begin_next_stage();
    }

    fn begin_next_stage(&self) {
        if self.stage.get() == Stage::Running {
            self.stage.set(Stage::Cancelling);
            return self.limit.set(self.now.get() + GRACE);
        }
        self.stage.set(Stage::Evicting);
        self.limit.set(Instant::MAX);
        // SAFETY: no task runs meanwhile.
        let stubborn = unsafe { scheduler().tasks() }
            .filter(|task| task.wait_reason() != Some(WaitReason::Children))
            .map(|task| format!("task {} {:?}", task.id(), task.name()));
        self.stubborn.borrow_mut().extend(stubborn);
    }

    /// Runs the handlers that are due, but not those that they ask for, which could go on for ever.
    fn run_handlers(&self) {
        let asked = self.interrupts_asked.get();
        loop {
            let mut interrupts = self.interrupts.borrow_mut();
            let is_due = |&(time, order): &(Instant, u64)| time <= self.now.get() && order < asked;
            let Some(handler) = interrupts
                .first_entry()
                .filter(|entry| is_due(entry.key()))
                .map(|entry| entry.remove())
            else {
                return;
            };
            drop(interrupts);
            if let Err(panic) = catch(handler) {
                self.handler_panic.borrow_mut().get_or_insert(panic);
                if self.stage.get() == Stage::Running {
                    self.begin_next_stage();
                }
            }
        }
    }
}

/// Whether a task waits for anything outside this scheduler but a stack.
fn has_remote_waits() -> bool {
    // SAFETY: no task runs meanwhile.
    let reasons = unsafe { scheduler().tasks() }.map(Task::wait_reason);
    scheduler().latch_waiters.get() > reasons.filter(|&it| it == Some(WaitReason::Stack)).count()
}

impl Supervisor for Simulation {
    fn switches_per_poll(&self) -> u32 {
        let sees_each = self.random.get().is_some() || self.stage.get() == Stage::Evicting;
        if sees_each { 1 } else { SWITCHES_PER_POLL }
    }

    fn permit(&self, reason: Option<WaitReason>) {
        let is_evicting = self.stage.get() == Stage::Evicting && !is_unwinding();
        if is_evicting && reason != Some(WaitReason::Children) {
            resume(Box::new("the simulation ended this task"));
        }
    }

    fn pick(&self, count: &dyn Fn() -> usize) -> Option<usize> {
        // A linear congruential generator, of which only the high bits are used.
        let state = self.random.get()?.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.random.set(Some(state));
        Some(((state >> 16) as usize * count()) >> 16)
    }

    fn note_panic(&self, task: &Task, is_seen: bool) {
        let mut unseen = self.unseen_panics.borrow_mut();
        match is_seen {
            true => unseen.retain(|&(id, _)| id != task.id()),
            false => unseen.push((task.id(), task.name())),
        }
    }
}

// SAFETY: handlers run during a poll, so they cannot block, and their panics are caught.
unsafe impl Port for Simulation {
    fn now(&self) -> Instant {
        self.now.get()
    }

    fn set_alarm(&self, deadline: Instant) {
        self.alarm.set(deadline);
    }

    fn idle(&self, deadline: Instant) {
        self.busy_switches.set(0);
        let has_future = deadline.min(self.next_interrupt()).min(self.limit.get()) != Instant::MAX;
        if has_future {
            self.advance(Instant::MAX);
        } else if has_remote_waits() {
            // Only a real thread can wake a task now.
            thread::park();
        } else {
            // What is left sleeps for ever, or waits for a stack that no other thread can free.
            scheduler().break_deadlock();
        }
    }

    fn poll(&self) -> Instant {
        let switches = u64::from(scheduler().platform.budget.spent());
        let busy = self.busy_switches.replace(self.busy_switches.get() + switches);
        if let Some(costly) = busy.checked_sub(FREE_SWITCHES) {
            let doublings = (costly / SWITCHES_PER_DOUBLING).min(20);
            self.advance(self.now.get() + Duration::from_micros(switches << doublings));
        }
        self.run_handlers();
        match self.stage.get() {
            Stage::Running => {}
            Stage::Cancelling => scheduler().cancel_all(),
            // SAFETY: no task runs meanwhile.
            Stage::Evicting => unsafe { scheduler().tasks() }
                .for_each(|task| scheduler().interrupt(task, Error::Cancelled)),
        }
        self.now.get()
    }

    fn waker(&self) -> Waker {
        unparker()
    }
}
