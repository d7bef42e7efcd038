//! The ready queue: a ring for each priority, linked through the tasks, under a bitmap.
//!
//! It can hold every task that has a stack, so a wake never fails. The running task stays in its
//! ring and stands for the ring's head; that ring is *open*. A yield is then one step along it.
//! For anything else the scheduler closes the ring, and opens the one that is to run.

use crate::hint::{FAST, Usage};
use crate::list::{Linked, List};
use core::cell::Cell;

/// At each switch, the ready tasks of the highest priority take turns. Nothing is preempted.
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

/// Where a woken task goes among the ready tasks of its priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum WakePolicy {
    /// Behind them.
    #[default]
    Back,
    /// Ahead of them, in the order woken. So that nobody starves, one of the others gets a turn
    /// after 32 woken tasks in a row.
    First,
}

const JUMP_LIMIT: u8 = 32;
const RINGS: usize = 8;
static JUMPING: Usage = Usage::new();

pub trait Runnable: Linked {
    fn priority(&self) -> Priority;
}

/// The ring of a priority. The one after it holds the tasks that were woken to run first.
#[inline(always)]
const fn ring_of(priority: Priority) -> usize {
    (priority as usize - 1) * 2
}

pub struct ReadyQueue<T> {
    /// The priority at which a woken task goes straight to the back of the open ring, or zero.
    direct: Cell<u16>,
    /// The priority of the open ring.
    open: Cell<Option<Priority>>,
    /// While there is such a priority, the bits of `occupied` up to the open ring's.
    ceiling: Cell<u8>,
    policy: Cell<WakePolicy>,
    jumps: Cell<u8>,
    occupied: Cell<u8>,
    rings: [List<T>; RINGS],
}

/// Throughout, `running` is the task at the head of the open ring, and a task stays alive and
/// keeps its priority while it is in the queue.
impl<T: Runnable> ReadyQueue<T> {
    pub const fn new() -> Self {
        Self {
            open: Cell::new(None),
            direct: Cell::new(0),
            ceiling: Cell::new(0),
            policy: Cell::new(WakePolicy::Back),
            jumps: Cell::new(0),
            occupied: Cell::new(0),
            rings: [const { List::new() }; RINGS],
        }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.open.get().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.occupied.get() == 0
    }

    #[inline]
    pub fn set_policy(&self, policy: WakePolicy) {
        if policy == WakePolicy::First {
            JUMPING.note();
        }
        self.policy.set(policy);
        self.update_direct();
    }

    #[inline(always)]
    fn update_direct(&self) {
        if FAST {
            let direct = self.open.get().filter(|_| self.policy.get() == WakePolicy::Back);
            self.direct.set(direct.map_or(0, |priority| priority as u16));
            self.ceiling.set(direct.map_or(0, |priority| (2 << ring_of(priority)) - 1));
        }
    }

    /// Whether waking a task of `priority` takes no more than linking it before the running task.
    #[inline(always)]
    pub fn wakes_directly(&self, priority: u16) -> bool {
        FAST && self.direct.get() == priority
    }

    /// Whether the open ring is still the one to take turns in.
    #[inline(always)]
    pub fn open_ring_leads(&self) -> bool {
        self.occupied.get() <= self.ceiling.get()
    }

    /// Sends `task` to the back of its ring, if it is the head. Every ring must be closed.
    #[inline]
    pub unsafe fn rotate(&self, task: &T) {
        let ring = &self.rings[ring_of(task.priority())];
        if ring.starts_with(task) {
            // SAFETY: the task is in this ring, and so is the one after it.
            unsafe { ring.set_first(Some(task.next())) };
        }
    }

    /// Adds a new or a woken task. Returns whether it must run before the rest of the open ring.
    #[inline]
    pub unsafe fn push(&self, task: &T, woken: bool, running: &T) -> bool {
        let priority = Some(task.priority());
        let first = JUMPING.is_possible() && woken && self.policy.get() == WakePolicy::First;
        // SAFETY: the task is in no ring, and `running` is in the open one.
        unsafe {
            if priority == self.open.get() && !first {
                task.link_before(running);
                return false;
            }
            self.append(ring_of(task.priority()) + usize::from(first), task);
        }
        self.is_open() && priority >= self.open.get()
    }

    /// Closes the open ring. `head` is its task that is to run first, or `None` if it is empty.
    #[inline]
    pub unsafe fn close(&self, priority: Priority, head: Option<&T>) {
        self.open.set(None);
        if FAST {
            self.direct.set(0);
        }
        // SAFETY: `head` is in that ring.
        unsafe { self.rings[ring_of(priority)].set_first(head) };
        self.update_bit(ring_of(priority));
    }

    /// Opens the ring of `task`, which must be in it, with `task` as the running one.
    #[inline]
    pub unsafe fn open_at(&self, task: &T) {
        self.open.set(Some(task.priority()));
        self.update_direct();
    }

    /// The task to run next, at the head of its ring, and whether it got there by jumping the line.
    /// Every ring must be closed.
    #[inline]
    pub unsafe fn next<'a>(&self) -> Option<(&'a T, bool)> {
        let ring = self.occupied.get().checked_ilog2()? as usize % RINGS;
        let line = self.rings[ring & !1].first();
        if !JUMPING.is_possible() {
            return Some((line?, false));
        }
        if ring.is_multiple_of(2) || (self.jumps.get() == JUMP_LIMIT && line.is_some()) {
            self.jumps.set(0);
            return Some((line?, ring % 2 == 1));
        }
        self.jumps.set(self.jumps.get() + u8::from(line.is_some()));
        let task = self.rings[ring].first()?;
        // SAFETY: the task is in the queue, and the rings are closed.
        unsafe {
            self.remove(task);
            self.push_front(task);
        }
        Some((task, true))
    }

    /// Puts `task` at the head of its ring. Every ring must be closed.
    pub unsafe fn push_front(&self, task: &T) {
        let ring = ring_of(task.priority());
        // SAFETY: the task is in no ring before the first call, and in this one after it.
        unsafe {
            self.append(ring, task);
            self.rings[ring].set_first(Some(task));
        }
    }

    /// Takes `task` out of the queue. Every ring must be closed.
    pub unsafe fn remove(&self, task: &T) {
        // It matters which of its two rings the task is in only if it is the head.
        let ring = ring_of(task.priority());
        let ring = ring + usize::from(self.rings[ring + 1].starts_with(task));
        // SAFETY: the task is in one of the two.
        unsafe { self.rings[ring].remove(task) };
        self.update_bit(ring);
    }

    #[inline]
    unsafe fn append(&self, ring: usize, task: &T) {
        // SAFETY: the task is in no ring, and this ring is closed.
        unsafe { self.rings[ring % RINGS].push_back(task) };
        self.occupied.set(self.occupied.get() | 1 << ring);
    }

    #[inline]
    fn update_bit(&self, ring: usize) {
        if self.rings[ring % RINGS].is_empty() {
            self.occupied.set(self.occupied.get() & !(1 << ring));
        }
    }
}
