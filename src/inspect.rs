//! What the tasks are doing.

use crate::ready::{Priority, Runnable};
use crate::sched::{Task, TaskId, WaitReason, scheduler};
use crate::spawn::JoinHandle;
use crate::time::Instant;
use core::ptr;

/// What a task is doing.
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

/// A task, as it was when asked.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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
    /// When it was spawned. On Linux this may be a few milliseconds early.
    pub birth: Instant,
}

impl TaskInfo {
    fn of(task: &Task) -> Self {
        let state = match task.waiter().and_then(|waiter| waiter.reason()) {
            Some(reason) => TaskState::Waiting(reason),
            None if !task.home.is(scheduler()) => TaskState::Finished,
            None if scheduler().current().is_some_and(|current| ptr::eq(current, task)) => {
                TaskState::Running
            }
            None => TaskState::Ready,
        };
        Self {
            id: task.id.get(),
            name: task.name.get(),
            priority: task.priority(),
            state,
            birth: task.birth.get(),
        }
    }
}

impl<T> JoinHandle<T> {
    /// The task, as it is now.
    pub fn info(&self) -> TaskInfo {
        TaskInfo::of(self.task())
    }
}

/// The calling task, or `None` if the caller is not a task that may block.
#[inline]
pub fn current() -> Option<TaskInfo> {
    scheduler().try_task().map(TaskInfo::of)
}

/// This scheduler's live tasks, oldest first. The caller may block between items: a task that ends
/// meanwhile is left out, and one that starts is included. Outside a task there are none.
pub fn tasks() -> impl Iterator<Item = TaskInfo> {
    let mut last: Option<(&'static Task, TaskId)> = None;
    core::iter::from_fn(move || {
        let scheduler = scheduler();
        scheduler.try_task()?;
        // SAFETY: the first arm has a live task, and none ends during the search.
        let task = unsafe {
            match last {
                Some((task, id)) if task.home.is(scheduler) && task.id.get() == id => {
                    scheduler.task_after(task)
                }
                _ => scheduler.tasks().find(|task| last.is_none_or(|(_, id)| task.id.get() > id)),
            }
        }?;
        last = Some((task, task.id.get()));
        Some(TaskInfo::of(task))
    })
}
