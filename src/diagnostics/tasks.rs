//! What the tasks are doing.

use crate::kernel::{Priority, Task, TaskId, WaitReason, scheduler};
use crate::pool::{Slot, StackPool};
use crate::spawn::JoinHandle;
use crate::time::Instant;
use core::ptr;
use core::time::Duration;

/// What a task is doing.
///
/// ```
/// use cokern::{Duration, TaskState, WaitReason, sleep};
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// cokern::sim::run(|| {
///     let task = cokern::spawn(&STACKS, || sleep(Duration::from_secs(1))).unwrap();
///     cokern::yield_now();
///     assert_eq!(task.info().state, TaskState::Waiting(WaitReason::Sleep));
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum TaskState {
    /// It has the processor.
    Running,
    /// It is in the ready queue.
    Ready,
    /// It is parked.
    Waiting(WaitReason),
    /// It has ended, and its handle holds the result.
    Finished,
}

/// A task, as it was when asked. `Display` and defmt show all of it on one line.
/// [`current`] has an example.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its id.
    pub id: TaskId,
    /// Its name. The first task's is `main`.
    pub name: &'static str,
    /// The priority that it runs at, which a `Mutex` may have raised.
    pub priority: Priority,
    /// What it is doing.
    pub state: TaskState,
    /// When it was spawned, by the latest reading of the clock. On Linux that is at most a few
    /// milliseconds early. On bare metal it is early by how long tasks have run since one last read
    /// the clock, set a timer or left the processor idle; one spawn in 16 reads it anyway.
    pub birth: Instant,
    /// How long it has had the processor, in all.
    #[cfg(feature = "trace")]
    pub total_time: Duration,
    /// The longest that it has kept the processor from the other tasks.
    #[cfg(feature = "trace")]
    pub longest_turn: Duration,
    stack: Option<StackOf>,
}

/// The part of a slot that never changes.
#[derive(Clone, Copy)]
struct StackOf(&'static Slot);

// SAFETY: only the slot's pool and the bounds of its stack are read.
unsafe impl Send for StackOf {}
// SAFETY: as above.
unsafe impl Sync for StackOf {}

impl core::fmt::Debug for StackOf {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.0.pool.name().fmt(formatter)
    }
}

impl TaskInfo {
    #[inline]
    fn of(task: &Task) -> Self {
        let scheduler = scheduler();
        let is_live = task.is_on(scheduler);
        let state = match task.wait_reason() {
            Some(reason) => TaskState::Waiting(reason),
            None if !is_live => TaskState::Finished,
            None if scheduler.current().is_some_and(|current| ptr::eq(current, task)) => {
                TaskState::Running
            }
            None => TaskState::Ready,
        };
        Self::in_state(task, state)
    }

    /// It makes no atomic load, so the compiler drops what the caller does not use.
    #[inline]
    fn in_state(task: &Task, state: TaskState) -> Self {
        let scheduler = scheduler();
        let is_first = ptr::eq(task, &scheduler.first_task);
        #[cfg(feature = "trace")]
        let [total_time, longest_turn] = scheduler.turns_of(task);
        Self {
            id: task.id(),
            name: task.name(),
            priority: task.priority(),
            state,
            birth: task.birth(),
            #[cfg(feature = "trace")]
            total_time,
            #[cfg(feature = "trace")]
            longest_turn,
            // SAFETY: every task but the first is in a slot.
            stack: (!is_first).then(|| StackOf(unsafe { Slot::of(task) })),
        }
    }

    /// How long ago it was spawned. Outside the run there is no clock, and this is zero.
    pub fn age(&self) -> Duration {
        match scheduler().current() {
            Some(_) => Instant::now() - self.birth,
            None => Duration::ZERO,
        }
    }

    /// The pool that its stack is from. The first task has none: it runs on its caller's stack.
    pub fn pool(&self) -> Option<&'static StackPool> {
        self.stack.map(|stack| stack.0.pool)
    }

    /// Measures the most bytes that have been in use on its stack, if that is from a pool.
    ///
    /// With the `trace` feature, a stack is cleared for each task. Without it, an earlier task on
    /// the same stack may have set the mark.
    pub fn stack_used(&self) -> Option<usize> {
        self.stack.map(|stack| stack.0.stack_used())
    }
}

impl<T> JoinHandle<T> {
    /// The task, as it is now.
    pub fn info(&self) -> TaskInfo {
        TaskInfo::of(self.task())
    }
}

/// The calling task, or `None` if the caller is not a task that may block.
///
/// ```
/// assert!(cokern::current().is_none());
/// assert_eq!(cokern::run(|| cokern::current().unwrap().name), "main");
/// ```
#[inline]
pub fn current() -> Option<TaskInfo> {
    scheduler().try_task().map(|task| TaskInfo::in_state(task, TaskState::Running))
}

/// This scheduler's live tasks, oldest first. The caller may block between items: a task that ends
/// meanwhile is left out, and one that starts is included. Outside a task there are none.
///
/// ```
/// cokern::run(|| println!("{}", cokern::tasks()));
/// ```
pub fn tasks() -> Tasks {
    Tasks { is_in_task: scheduler().is_in_task(), last: None }
}

/// The iterator of [`tasks`]. `Display` shows it as a table, and defmt as a line for each task.
#[derive(Clone)]
pub struct Tasks {
    /// Asked once, since defmt masks interrupts while it formats. The type is not `Send`, so it
    /// cannot get to a handler.
    is_in_task: bool,
    last: Option<(&'static Task, TaskId)>,
}

impl Iterator for Tasks {
    type Item = TaskInfo;

    fn next(&mut self) -> Option<TaskInfo> {
        if !self.is_in_task {
            return None;
        }
        let task = scheduler().task_after(self.last)?;
        self.last = Some((task, task.id()));
        Some(TaskInfo::of(task))
    }
}
