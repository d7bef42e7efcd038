//! A scheduler: a set of tasks that take turns, and share freely with no atomics.

use super::latch::Inbox;
use super::lifecycle::CleanUp;
use super::list::{Linked, List};
use super::platform::{Native, Platform};
use super::ready::ReadyQueue;
use super::task::Live;
use super::trace::Recorder;
use super::wheel::NativeWheel;
use super::{Task, TaskId, WaitQueue};
use crate::hint::{SHORTCUTS, Used, unlikely};
use crate::time::Instant;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering::Relaxed};

/// A platform makes one for each thread, core or preemption level, and never frees it. Other
/// contexts use only the inbox and the atomics. The fields that a switch touches come first.
#[repr(C)]
pub struct Scheduler {
    /// The running task, or null if the scheduler is stopped.
    pub(super) current: AtomicPtr<Task>,
    pub platform: <Native as Platform>::State,
    /// How many more calls to outside sources may succeed before the caller yields.
    pub calls_left: AtomicU8,
    /// The flags that a new task starts with.
    pub(super) birth_flags: Cell<u8>,
    pub(super) inbox: Inbox,
    /// How many waiters are at latches or in the inbox, where something outside can wake them.
    pub latch_waiters: Cell<usize>,
    pub(super) ready: ReadyQueue,
    /// Every live task, oldest first.
    pub(super) live: List<Task, Live>,
    /// A live task near the last one that `task_after` gave.
    pub(super) bookmark: Cell<Option<&'static Task>>,
    pub(super) next_id: Cell<usize>,
    /// The first task, once it has only the others to wait for.
    pub(super) finishing: WaitQueue,
    pub clean_ups: List<CleanUp>,
    /// The state behind the arbitrary choices of `select!`.
    pub select_state: AtomicU32,
    /// What the platform's alarm is set for: not after any armed timer.
    pub alarm: Cell<Instant>,
    /// It runs on the stack that started the scheduler, and lends that to the kernel.
    pub first_task: Task,
    pub(super) wheel: NativeWheel,
    pub(super) recorder: Recorder,
}

/// Marked by whatever sets a `bookmark`.
pub(super) static LISTINGS: Used = Used::new();

/// The scheduler that the caller runs on, or has interrupted. It may be stopped.
#[inline]
pub fn scheduler() -> &'static Scheduler {
    Native::scheduler()
}

impl Scheduler {
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            platform: Native::STATE,
            calls_left: AtomicU8::new(0),
            birth_flags: Cell::new(0),
            inbox: Inbox::new(),
            latch_waiters: Cell::new(0),
            ready: ReadyQueue::new(),
            live: List::new(),
            bookmark: Cell::new(None),
            next_id: Cell::new(0),
            finishing: WaitQueue::new(),
            clean_ups: List::new(),
            select_state: AtomicU32::new(0),
            alarm: Cell::new(Instant::ZERO),
            first_task: Task::new(),
            wheel: NativeWheel::new(),
            recorder: Recorder::new(),
        }
    }

    /// The task that is running or was interrupted. It need not be the caller.
    #[inline]
    pub fn current(&self) -> Option<&'static Task> {
        // SAFETY: control blocks are never freed.
        unsafe { self.current.load(Relaxed).as_ref() }
    }

    /// # Safety
    /// The scheduler is running.
    #[inline]
    pub unsafe fn running(&self) -> &'static Task {
        // SAFETY: as the caller promises.
        unsafe { self.current().unwrap_unchecked() }
    }

    #[inline]
    pub(super) fn set_current(&self, task: *const Task) {
        self.current.store(task.cast_mut(), Relaxed);
    }

    /// The calling task, if the caller is one, and so may use the scheduler.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn try_task(&self) -> Option<&'static Task> {
        // SAFETY: a ring is open only while a task runs.
        self.is_in_task().then(|| unsafe { self.running() })
    }

    #[cfg_attr(not(tiny), inline(always))]
    #[cfg_attr(tiny, inline(never))]
    pub fn is_in_task(&self) -> bool {
        if SHORTCUTS && Native::HAS_INTERRUPTS {
            if Native::may_switch(self) {
                return true;
            }
            unlikely();
        }
        Native::may_block(self) && self.ready.is_open()
    }

    /// The calling task. Panics if the caller is not one.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn task(&self) -> &'static Task {
        let Some(task) = self.try_task() else { self.refuse() };
        task
    }

    #[cold]
    pub fn refuse(&self) -> ! {
        assert!(
            self.current().is_some(),
            "this cokern call must be made in a task: start one with `run` or `run_on`"
        );
        panic!(
            "this cokern call must be made in a task, not in an interrupt handler or with \
             interrupts masked: from there, use the non-blocking calls of `cokern::remote`"
        )
    }

    /// The id that the next task will have.
    #[inline]
    pub fn next_id(&self) -> TaskId {
        TaskId(self.next_id.get())
    }

    /// Every live task, oldest first.
    ///
    /// # Safety
    /// The caller is on this scheduler, and no task ends during the walk.
    pub unsafe fn tasks(&self) -> impl Iterator<Item = &'static Task> {
        // SAFETY: as the caller promises. Control blocks are never freed.
        unsafe { self.live.iter() }
    }

    /// The oldest live task that is younger than `last`, which may have ended since it had that id.
    pub fn task_after(&self, last: Option<(&'static Task, TaskId)>) -> Option<&'static Task> {
        LISTINGS.mark();
        let Some((mut task, id)) = last else { return self.live.first() };
        if !(task.is_on(self) && task.id() == id) {
            task = self.bookmark.get().or(self.live.first())?;
        }
        // SAFETY: live tasks are in the list, by id, and the first task's id is the lowest.
        unsafe {
            while task.id() > id {
                task = Linked::<Live>::previous(task);
            }
            while task.id() <= id {
                self.bookmark.set(Some(task));
                task = self.live.after(task)?;
            }
        }
        Some(task)
    }
}
