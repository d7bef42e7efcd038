//! A task's control block.

use super::inherit::Ownership;
use super::latch::Latch;
use super::list::{LateCell, Linked, Links};
use super::region::Entered;
use super::trace::Turns;
use super::{Scheduler, WaitReason, Waiter};
use crate::arch::Context;
use crate::hint::{SHORTCUTS, Used};
use crate::time::Instant;
use core::cell::Cell;
use core::fmt;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Tells a scheduler's tasks apart. The first task is 0, and each spawn takes the next number.
///
/// ```
/// assert_eq!(cokern::run(|| usize::from(cokern::current().unwrap().id)), 0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TaskId(pub(super) usize);

impl From<TaskId> for usize {
    fn from(id: TaskId) -> Self {
        id.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// At each switch, a scheduler's ready tasks of the highest priority take turns.
///
/// ```
/// use cokern::Priority;
///
/// cokern::run(|| {
///     cokern::set_priority(Priority::Low);
///     assert_eq!(cokern::current().unwrap().priority, Priority::Low);
/// });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Priority {
    /// Runs only when nothing else can.
    Low = 1,
    /// The first task, and any that is not given a priority.
    #[default]
    Normal,
    /// Runs before `Normal`.
    High,
    /// Runs before all others.
    Urgent,
}

/// The reasons why a task's next wait needs a closer look. With none, it takes the fast path.
pub(super) mod flags {
    pub const CANCELLED: u8 = 1;
    /// One of the task's deadlines has passed, or one of its scopes has failed.
    pub const REGION_TRIPPED: u8 = 2;
    /// Whoever cancelled the task does not take its `Cancelled` for an error.
    pub const DISMISSED: u8 = 4;
}

/// Marked by whatever gives a task a priority other than `Normal`.
pub static PRIORITIES: Used = Used::new();

/// A `Priority` as a byte.
pub(super) struct PriorityCell(Cell<u8>);

impl PriorityCell {
    #[inline]
    pub fn get(&self) -> u8 {
        if PRIORITIES.is_marked() { self.0.get() } else { Priority::Normal as u8 }
    }

    #[inline]
    pub fn set(&self, value: u8) {
        self.0.set(value);
    }
}

/// An `Instant` that asks for no wide alignment, which would pad each task on an MCU.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Birth(pub Instant);

/// A control block. It is never freed, only reused, so a stale reference is safe to follow; but
/// only `waker` may be used before `is_on` has shown that the task is the caller's scheduler's.
///
/// A new one is all zero, so that a scheduler, which holds its first task, takes no flash.
#[repr(C)]
pub struct Task {
    pub context: Context,
    ready_links: Links<Task>,
    /// The first waiter of the wait that the task is parked in.
    pub(super) waiters: Cell<Option<NonNull<Waiter>>>,
    /// The `Priority` that it runs at, which it may have inherited.
    pub(super) priority: PriorityCell,
    pub(super) flags: Cell<u8>,
    /// `priority`, if its wait has one waiter, which is alone in its queue. Otherwise `NOT_DIRECT`,
    /// which matches no priority, and so forces its wake off the fast path. Only the end of a wait
    /// restores it.
    pub(super) direct_priority: Cell<u8>,
    pub(super) own_priority: Cell<u8>,
    /// How many calls to outside sources have succeeded while an interruption has been in force.
    pub overdue_calls: Cell<u32>,
    /// The first of the mutexes that it holds and that others wait for.
    pub(super) contended: Cell<Option<NonNull<Ownership>>>,
    live_links: Links<Task>,
    /// The scheduler that it is live on, or null.
    pub(super) scheduler: AtomicPtr<Scheduler>,
    /// The innermost `timeout`, `shield`, scope or task-local value.
    pub(super) region: AtomicPtr<Entered<'static>>,
    pub(super) birth: LateCell<Birth>,
    pub(super) id: Cell<TaskId>,
    pub(super) name: Cell<Option<&'static str>>,
    /// What a `Waker` of this task raises.
    pub waker: Latch,
    pub(super) turns: Turns,
}

pub(super) const NOT_DIRECT: u8 = u8::MAX;

impl Task {
    #[inline(always)]
    pub const fn new() -> Self {
        Self {
            context: Context::new(),
            ready_links: Links::new(),
            waiters: Cell::new(None),
            priority: PriorityCell(Cell::new(0)),
            flags: Cell::new(0),
            direct_priority: Cell::new(0),
            own_priority: Cell::new(0),
            scheduler: AtomicPtr::new(ptr::null_mut()),
            contended: Cell::new(None),
            region: AtomicPtr::new(ptr::null_mut()),
            live_links: Links::new(),
            id: Cell::new(TaskId(0)),
            name: Cell::new(None),
            birth: LateCell::new(),
            overdue_calls: Cell::new(0),
            waker: Latch::new(),
            turns: Turns::new(),
        }
    }

    /// Whether this is a live task of `scheduler`. Any context may ask.
    #[inline]
    pub fn is_on(&self, scheduler: &Scheduler) -> bool {
        ptr::eq(self.scheduler.load(Relaxed), scheduler)
    }

    #[inline]
    pub fn id(&self) -> TaskId {
        self.id.get()
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        self.name.get().unwrap_or_default()
    }

    #[inline]
    pub fn priority(&self) -> Priority {
        match self.priority.get() {
            ..=1 => Priority::Low,
            2 => Priority::Normal,
            3 => Priority::High,
            _ => Priority::Urgent,
        }
    }

    #[inline]
    pub fn birth(&self) -> Instant {
        // SAFETY: it is set together with the name.
        self.name.get().map_or(Instant::ZERO, |_| unsafe { self.birth.get() }.0)
    }

    /// What it is waiting for, if it is parked.
    pub fn wait_reason(&self) -> Option<WaitReason> {
        self.first_waiter().map(|waiter| waiter.reason)
    }

    /// The first waiter of the wait that the task is parked in. It is good until the task wakes.
    #[inline]
    pub(super) fn first_waiter(&self) -> Option<&Waiter> {
        // SAFETY: the waiter is in the parked task's frame.
        self.waiters.get().map(|waiter| unsafe { waiter.as_ref() })
    }

    #[inline(always)]
    pub(super) fn set_direct_priority(&self, priority: u8) {
        if SHORTCUTS {
            self.direct_priority.set(priority);
        }
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline]
    pub(super) fn set_flag(&self, flag: u8, on: bool) {
        self.flags.set(self.flags.get() & !flag | if on { flag } else { 0 });
    }
}

impl Linked for Task {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.ready_links
    }
}

/// Names the list of a scheduler's live tasks.
pub struct Live;

impl Linked<Live> for Task {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.live_links
    }
}
