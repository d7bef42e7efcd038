//! The scheduler: tasks, the switch points, and the one wait path.
//!
//! All state is in `Cell`s behind shared references, since any of it may change across a switch.

mod deadlock;
mod dice;
mod lifecycle;
#[cfg_attr(feature = "std", path = "outside/hosted.rs")]
#[cfg_attr(not(feature = "std"), path = "outside/bare.rs")]
pub mod outside;
mod queue;
mod region;
mod switch;
mod task;
mod timers;
#[cfg_attr(feature = "trace", path = "trace/on.rs")]
#[cfg_attr(not(feature = "trace"), path = "trace/off.rs")]
mod trace;
mod wait;

pub use dice::dice;
pub use lifecycle::CleanUp;
pub use queue::WaitQueue;
pub use region::RegionKind;
pub use task::{Roster, Task, TaskId};
pub use wait::{WaitReason, Waiter};

use crate::arch;
use crate::env::{self, Attention};
use crate::list::{Linked, List};
use crate::port_trait::Port;
use crate::ready::ReadyQueue;
use crate::time::Instant;
use crate::wheel::NativeWheel;
use core::cell::Cell;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering};

/// The fields that a switch touches come first, within reach of short instructions.
#[repr(C)]
pub struct Scheduler {
    /// The running task, or null outside `run_on`. An interrupt handler may read it.
    current: AtomicPtr<Task>,
    pub attention: Attention,
    /// The flags that a new task starts with.
    birth_flags: Cell<u8>,
    ready: ReadyQueue<Task>,
    /// Every live task, oldest first. The first task lends its stack to the kernel.
    roster: List<Task, Roster>,
    /// A live task at or before the one that `task_after` last gave.
    bookmark: Cell<Option<&'static Task>>,
    /// The waits that an interrupt or another thread can end.
    remote_waits: WaitQueue,
    /// The first task, once it has only the others to wait for.
    finishing: WaitQueue,
    pub clean_ups: List<CleanUp>,
    /// How many more calls to an outside source may succeed before the caller gives way.
    pub calls_left: AtomicU8,
    port: Cell<Option<NonNull<dyn Port>>>,
    births: Cell<usize>,
    /// What the port's alarm is set for: not after any armed timer.
    alarm: Cell<Instant>,
    wheel: NativeWheel<Waiter>,
    pub outside: outside::Outside,
    recorder: trace::Recorder,
}

env::per_scheduler!(pub fn scheduler() -> Scheduler = Scheduler::new());

impl Scheduler {
    const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            attention: Attention::new(),
            ready: ReadyQueue::new(),
            roster: List::new(),
            bookmark: Cell::new(None),
            remote_waits: WaitQueue::new(),
            finishing: WaitQueue::new(),
            clean_ups: List::new(),
            calls_left: AtomicU8::new(0),
            port: Cell::new(None),
            births: Cell::new(0),
            birth_flags: Cell::new(0),
            alarm: Cell::new(Instant::ZERO),
            wheel: NativeWheel::new(),
            outside: outside::Outside::new(),
            recorder: trace::Recorder::new(),
        }
    }

    /// The task that is running or was interrupted. It need not be the caller.
    #[inline(always)]
    pub fn current(&self) -> Option<&'static Task> {
        // SAFETY: control blocks are never freed.
        unsafe { self.current.load(Ordering::Relaxed).as_ref() }
    }

    #[inline(always)]
    fn set_current(&self, task: *const Task) {
        self.current.store(task.cast_mut(), Ordering::Relaxed);
    }

    /// The calling task, if the caller is one, and so may use the scheduler.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn try_task(&self) -> Option<&'static Task> {
        if arch::blocking_forbidden() != 0 || !self.ready.is_open() {
            return None;
        }
        // SAFETY: a ring is open only while a task runs.
        Some(unsafe { self.current().unwrap_unchecked() })
    }

    /// The calling task. Panics if the caller is not one.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn task(&self) -> &'static Task {
        let Some(task) = self.try_task() else { self.refuse() };
        task
    }

    #[cold]
    pub fn refuse(&self) -> ! {
        match self.current() {
            None => {
                panic!("this cokern call must be made in a task: start one with `run` or `run_on`")
            }
            Some(_) => panic!(
                "this cokern call must be made in a task, not in an interrupt handler or with \
                 interrupts masked: from there, use the non-blocking calls of `cokern::remote`"
            ),
        }
    }

    /// The port, if there is a scheduler. It is good until `run_on` returns.
    #[inline(always)]
    pub fn try_port(&self) -> Option<&dyn Port> {
        // SAFETY: `run_on` borrows the port for as long as it is set.
        self.port.get().map(|port| unsafe { port.as_ref() })
    }

    /// For the kernel's own use, while it runs.
    #[inline(always)]
    fn port(&self) -> &dyn Port {
        // SAFETY: every caller is inside `run_on`.
        unsafe { self.try_port().unwrap_unchecked() }
    }

    /// For the kernel's own use, while it runs.
    #[inline(always)]
    fn first_task(&self) -> &'static Task {
        // SAFETY: every caller is inside `run_on`, which the first task outlasts.
        unsafe { self.roster.first().unwrap_unchecked() }
    }

    /// Every live task, oldest first. None may end during the walk.
    pub unsafe fn tasks(&self) -> impl Iterator<Item = &'static Task> {
        // SAFETY: the roster does not shrink meanwhile, and control blocks are never freed.
        unsafe { self.roster.iter().map(|task| &*ptr::from_ref(task)) }
    }

    /// The oldest live task that is younger than `last`, which may have ended.
    pub fn task_after(&self, last: Option<(&'static Task, TaskId)>) -> Option<&'static Task> {
        let Some((mut task, id)) = last else { return self.roster.first() };
        if !(task.home.is(self) && task.id.get() == id) {
            task = self.bookmark.get().or(self.roster.first())?;
        }
        // SAFETY: live tasks are in the roster, by id, and the first task's id is the lowest.
        unsafe {
            while task.id.get() > id {
                task = Linked::<Roster>::previous(task);
            }
            while task.id.get() <= id {
                self.bookmark.set(Some(task));
                task = self.roster.after(task)?;
            }
        }
        Some(task)
    }
}
