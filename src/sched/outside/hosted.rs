//! How the OS, other threads and panics reach the scheduler.

mod budget;
mod latch;
mod vigil;

pub use latch::{Latch, Listener};
pub use vigil::Vigil;

use super::task::{Task, TaskId};
use super::{Scheduler, WaitQueue, WaitReason, dice};
use crate::env::{self, Lock};
use crate::hint::unlikely;
use crate::list::Linked;
use crate::time::Instant;
use budget::Budget;
use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;
use core::ptr;
use core::time::Duration;
use latch::Inbox;
use std::boxed::Box;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::vec::Vec;

/// How far down the ready ring a seeded simulation reaches for the next task.
const SHUFFLE_DEPTH: usize = 16;

pub struct Outside {
    /// The latest exact reading of the clock.
    latest: Cell<Instant>,
    budget: Budget,
    /// This is the child of a `fork` in a task. The other tasks and the descriptors are the parent's.
    is_forked: Cell<bool>,
    /// In a simulation, the tasks that have panicked and have not been joined.
    unseen_panics: ManuallyDrop<RefCell<Option<Vec<(TaskId, &'static str)>>>>,
    shuffles: Cell<bool>,
    evicts: Cell<bool>,
    inbox: Inbox,
    vigil: Vigil,
}

impl Outside {
    pub const fn new() -> Self {
        Self {
            latest: Cell::new(Instant::ZERO),
            budget: Budget::new(),
            is_forked: Cell::new(false),
            unseen_panics: ManuallyDrop::new(RefCell::new(None)),
            shuffles: Cell::new(false),
            evicts: Cell::new(false),
            inbox: Inbox::new(),
            vigil: Vigil::new(),
        }
    }

    pub(super) fn is_forked(&self) -> bool {
        self.is_forked.get()
    }

    pub(super) fn is_evicting(&self) -> bool {
        self.evicts.get() && !env::is_unwinding()
    }

    /// Notes that `task` has panicked.
    pub fn note_panic(&self, task: &Task) {
        if let Some(unseen) = &mut *self.unseen_panics.borrow_mut() {
            unseen.push((task.id.get(), task.name.get()));
        }
    }

    /// Notes that a join has returned the panic of `task`.
    #[cold]
    pub fn note_panic_seen(&self, task: &Task) {
        if let Some(unseen) = &mut *self.unseen_panics.borrow_mut() {
            unseen.retain(|&(id, _)| id != task.id.get());
        }
    }

    /// Runs `action`, and lists the tasks whose panics nobody has seen by the end of it.
    pub fn list_unseen_panics<T>(
        &self,
        action: impl FnOnce() -> T,
    ) -> (T, Vec<(TaskId, &'static str)>) {
        self.unseen_panics.replace(Some(Vec::new()));
        (action(), self.unseen_panics.take().unwrap_or_default())
    }
}

/// Unwinds the calling task, with no message.
pub(super) fn evict() -> ! {
    env::resume(Box::new("the simulation ended this task"))
}

/// Says why a task may not wait in the child of a `fork`. Ends the process if it has to wait.
pub(super) fn refuse_after_fork(must_wait: bool) {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        env::report!(
            "cokern: no task can wait in the child of a `fork`: fork before or after `run`"
        )
    });
    if must_wait {
        std::process::abort();
    }
}

/// Ends the child of a `fork` when its only task has ended, as a process's last thread would.
pub(super) fn exit_after_fork() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

/// Control blocks for first tasks. A `Waker` may point into one, so they are kept for later runs.
static FIRST_TASKS: Lock<RefCell<Vec<Spare>>> = Lock::new(RefCell::new(Vec::new()));

struct Spare(&'static Task);

// SAFETY: the block holds no live task.
unsafe impl Send for Spare {}

/// The host's monotonic clock, of which `id` picks the exact or the coarse form.
#[inline]
pub fn host_clock(id: rustix::time::ClockId) -> Instant {
    let time = rustix::time::clock_gettime(id);
    Instant::from_micros(time.tv_sec as u64 * 1_000_000 + u64::from(time.tv_nsec as u32 / 1000))
}

/// What ends the calling thread's `park`, for a port that idles so.
pub fn unparker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}

impl Scheduler {
    /// The time: the port's, or with no scheduler the host's.
    #[inline]
    pub fn now(&self) -> Instant {
        let now = match self.try_port() {
            Some(port) => port.now(),
            None => host_clock(rustix::time::ClockId::Monotonic),
        };
        self.outside.latest.set(now);
        now
    }

    /// The time, for a caller that has shown that it is a task.
    #[inline(always)]
    pub fn now_in(&self, _task: &Task) -> Instant {
        self.outside.latest.set(self.port().now());
        self.outside.latest.get()
    }

    pub fn wake_pending(&self) -> bool {
        self.outside.inbox.has_mail()
    }

    /// Whether a task waits for anything outside this scheduler but a stack.
    pub fn has_remote_waits(&self) -> bool {
        // SAFETY: nothing is removed meanwhile.
        unsafe { self.remote_waits.records().iter() }
            .any(|waiter| waiter.reason() != Some(WaitReason::Stack))
    }

    /// Wakes the first in `line`, after showing `note` the addresses of its record and its task.
    #[inline(always)]
    pub fn wake_for_port(&self, line: &WaitQueue, note: impl FnOnce(usize, usize)) {
        let Some(first) = line.records().first() else { return };
        let task = first.task();
        note(ptr::from_ref(first).addr(), ptr::from_ref(task).addr());
        if task.has_company.get() || self.ready.is_open() {
            unlikely();
            line.wake_one();
            return;
        }
        // SAFETY: this is the only record of the line and of its wait, so its task is parked.
        // With every ring closed, no task is running to be displaced.
        unsafe {
            line.records().set_first(None);
            task.wait.set(None);
            self.trace_wake(task);
            self.ready.push(task, true, task);
        }
    }

    /// From now on, chooses among the ready tasks of a priority at random.
    pub fn shuffle(&self, seed: u64) {
        // Multiplying alone would have runs of neighbouring seeds begin with the same choice.
        let mix =
            |bits: u64| (bits ^ bits >> 32).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        dice().reset((mix(mix(mix(seed))) >> 32) as u32);
        self.outside.shuffles.set(true);
        self.attention.raise();
    }

    /// From now on, the calling task is the only one that runs.
    pub fn note_fork(&self) {
        self.outside.is_forked.set(true);
        self.attention.ring();
    }

    /// From now on, a task that yields or waits is unwound instead.
    pub fn start_evicting(&self) {
        self.outside.evicts.set(true);
        self.attention.raise();
    }

    /// Returns the control block for the first task.
    pub(super) fn open_outside(&self) -> &'static Task {
        let outside = &self.outside;
        outside.latest.set(self.port().now());
        outside.budget.reset();
        outside.inbox.set_waker(Some(self.port().waker()));
        self.attention.ring();
        match FIRST_TASKS.with(|spares| spares.borrow_mut().pop()) {
            Some(Spare(task)) => task,
            None => Box::leak(Box::new(Task::new())),
        }
    }

    pub(super) fn close_outside(&self, first: &'static Task) {
        self.outside.is_forked.set(false);
        self.end_lease();
        self.outside.shuffles.set(false);
        self.outside.evicts.set(false);
        self.outside.inbox.set_waker(None);
        FIRST_TASKS.with(|spares| spares.borrow_mut().push(Spare(first)));
    }

    /// The exact clock would take longer than the rest of a spawn.
    #[inline]
    pub(super) fn birth_time(&self) -> Instant {
        self.port().coarse_now().max(self.outside.latest.get())
    }

    #[inline(always)]
    pub(super) fn deliver_remote_wakes(&self) {
        if self.outside.inbox.has_mail() {
            self.outside.inbox.deliver(self);
        }
    }

    pub(super) fn port_expects_events(&self) -> bool {
        self.port().expects_events()
    }

    pub(super) fn sleep(&self, deadline: Instant) {
        self.attention.ring();
        self.outside.budget.note_sleep();
        // With no listener, no mail can come.
        if self.remote_waits.is_empty() {
            return self.port().idle(deadline);
        }
        let inbox = &self.outside.inbox;
        if !self.keep_vigil(deadline, Duration::ZERO, || inbox.has_mail())
            && inbox.unless_mail(|| self.port().idle(deadline))
        {
            self.outside.vigil.note_wake();
        }
    }

    /// Lets a simulation overrule the choice of `next`, the head of its closed ring.
    #[inline(always)]
    pub(super) unsafe fn vary(&self, next: &'static Task) -> &'static Task {
        if self.outside.shuffles.get() || self.outside.evicts.get() {
            // SAFETY: as the caller promises.
            return unsafe { self.vary_slowly(next) };
        }
        next
    }

    #[cold]
    unsafe fn vary_slowly(&self, head: &'static Task) -> &'static Task {
        self.attention.raise();
        if !self.outside.shuffles.get() {
            return head;
        }
        // SAFETY: these tasks are all in the ring of `head`, which is closed.
        unsafe {
            let after =
                |task: &&Task| Some(Linked::<()>::next(*task)).filter(|&next| !ptr::eq(next, head));
            let ring = || core::iter::successors(Some(head), after).take(SHUFFLE_DEPTH);
            let chosen = ring().nth(dice().random(ring().count())).unwrap_or(head);
            self.ready.remove(chosen);
            self.ready.push_front(chosen);
            chosen
        }
    }
}
