//! A task's control block.

use super::outside::Latch;
use super::region::Region;
use super::trace::Turns;
use super::wait::Waiter;
use crate::arch::Context;
use crate::env::Home;
use crate::list::{Linked, Links};
use crate::ready::{Priority, Runnable};
use crate::time::Instant;
use core::cell::Cell;
use core::fmt;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;

/// Tells a scheduler's tasks apart. The first task is 0, and each spawn takes the next number.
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

/// The reasons why a task's next wait needs a closer look. With none, it takes the fast path.
pub(super) mod flags {
    pub const CANCELLED: u8 = 1;
    /// One of the task's deadlines has passed, or one of its scopes has failed.
    pub const REGION_TRIPPED: u8 = 2;
}

/// When a task began. It asks for no wide alignment, which would pad each slot on an MCU.
pub struct Birth(Cell<Packed>);

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Packed(Instant);

impl Birth {
    pub fn get(&self) -> Instant {
        self.0.get().0
    }

    #[inline(always)]
    pub(super) fn set(&self, time: Instant) {
        self.0.set(Packed(time));
    }
}

/// A control block. It is never freed, only reused, so a stale reference is safe to follow; but
/// only `home` and `waker` may be read before `home` has shown that the task is this scheduler's.
#[repr(C)]
pub struct Task {
    pub context: Context,
    ring: Links<Task>,
    /// The first record of the wait that the task is parked in.
    pub(super) wait: Cell<Option<NonNull<Waiter>>>,
    /// The priority that it runs at, which may be on loan.
    pub(super) priority: Cell<Priority>,
    /// Unless this is set, its wait has one record, and that is alone in its `WaitQueue`.
    pub(super) has_company: Cell<bool>,
    pub(super) flags: Cell<u8>,
    pub own_priority: Cell<Priority>,
    pub home: Home,
    /// What a `Waker` of this task raises.
    pub waker: Latch,
    /// The first of the mutexes from whose waiters it inherits a priority, or null.
    pub inherits_from: Cell<*const ()>,
    /// How many calls to an outside source have succeeded while an interruption was in force.
    pub overdue_calls: Cell<usize>,
    /// The innermost `timeout`, `shield`, scope or task-local value.
    pub(super) region: AtomicPtr<Region<'static>>,
    roster: Links<Task>,
    pub id: Cell<TaskId>,
    pub name: Cell<&'static str>,
    pub birth: Birth,
    pub(super) turns: Turns,
}

#[cfg(all(target_pointer_width = "32", not(feature = "trace")))]
const _: () = assert!(size_of::<Task>() <= if cfg!(tiny) { 64 } else { 72 });

impl Task {
    #[inline(always)]
    pub const fn new() -> Self {
        Self {
            context: Context::new(),
            ring: Links::new(),
            wait: Cell::new(None),
            flags: Cell::new(0),
            priority: Cell::new(Priority::Normal),
            has_company: Cell::new(false),
            own_priority: Cell::new(Priority::Normal),
            inherits_from: Cell::new(ptr::null()),
            home: Home::new(),
            waker: Latch::new(),
            overdue_calls: Cell::new(0),
            region: AtomicPtr::new(ptr::null_mut()),
            roster: Links::new(),
            id: Cell::new(TaskId(0)),
            name: Cell::new(""),
            // Not zero: a long run of zeros would bring `memset` into the smallest firmware.
            birth: Birth(Cell::new(Packed(Instant::MAX))),
            turns: Turns::new(),
        }
    }

    /// Makes a control block of static memory that is zero, or was one before.
    #[cfg(not(feature = "std"))]
    pub(super) unsafe fn make_valid(task: *mut Self) -> &'static Self {
        // SAFETY: these are the only fields that cannot be zero.
        unsafe {
            (&raw mut (*task).priority).write(Cell::new(Priority::Normal));
            (&raw mut (*task).own_priority).write(Cell::new(Priority::Normal));
            (&raw mut (*task).name).write(Cell::new(""));
            &*task
        }
    }

    /// The first record of the wait that the task is parked in. It is good until the task wakes.
    #[inline(always)]
    pub fn waiter(&self) -> Option<&Waiter> {
        // SAFETY: the record is in the parked task's frame.
        self.wait.get().map(|waiter| unsafe { waiter.as_ref() })
    }

    /// Its priority, or no priority at all if its wait has company. It is read as one word.
    #[inline(always)]
    pub(super) fn priority_if_alone(&self) -> u16 {
        u16::from_le_bytes([self.priority.get() as u8, self.has_company.get().into()])
    }

    #[inline(always)]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline(always)]
    pub(super) fn set_flag(&self, flag: u8, on: bool) {
        self.flags.set(self.flags.get() & !flag | if on { flag } else { 0 });
    }
}

impl Linked for Task {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.ring
    }
}

impl Runnable for Task {
    #[inline(always)]
    fn priority(&self) -> Priority {
        self.priority.get()
    }
}

/// Names the list of all live tasks.
pub struct Roster;

impl Linked<Roster> for Task {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.roster
    }
}
