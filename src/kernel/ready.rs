//! The ready queue: a ring for each priority, linked through the tasks, under a bitmap.
//!
//! It can hold every task that has a stack, so a wake never fails. The running task stays in its
//! ring and stands for the ring's head; that ring is *open*. A yield is then one step along it.
//! For anything else the scheduler closes the ring, and opens the one that is to run.

use super::list::{Linked, List};
use super::{PRIORITIES, Priority, Task};
use crate::hint::{SHORTCUTS, Used};
use core::cell::Cell;

/// Where a woken task goes among the ready tasks of its priority.
///
/// ```
/// cokern::run(|| cokern::set_wake_policy(cokern::WakePolicy::First));
/// ```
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

/// Under `WakePolicy::First`, a woken task *jumps* the others of its priority.
const MOST_JUMPS: u8 = 32;
/// Each priority has an even ring, and after it one for tasks that were woken to run first.
const RINGS: usize = 8;
/// The bit of `ReadyQueue::open` that stands for `WakePolicy::First`.
const WAKES_FIRST: u8 = 0x80;
static POLICY: Used = Used::new();

#[inline]
fn ring_of(priority: u8) -> usize {
    (usize::from(priority) - 1) * 2 % RINGS
}

/// A task stays alive, and keeps its priority, while it is in the queue.
#[repr(C)]
pub struct ReadyQueue {
    /// The priority of the open ring, plus `policy`; or zero if every ring is closed.
    open: Cell<u8>,
    policy: Cell<u8>,
    /// A bit for each ring that holds a task.
    occupied: Cell<u8>,
    /// How many woken tasks in a row have gone ahead of others.
    jumps: Cell<u8>,
    rings: [List<Task>; RINGS],
}

impl ReadyQueue {
    pub const fn new() -> Self {
        let [open, policy, occupied, jumps] = [const { Cell::new(0) }; 4];
        Self { open, policy, occupied, jumps, rings: [const { List::new() }; RINGS] }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.get() != 0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.occupied.get() == 0
    }

    /// It takes effect when a ring is next opened.
    pub fn set_policy(&self, policy: WakePolicy) {
        if policy == WakePolicy::First {
            POLICY.mark();
        }
        self.jumps.set(0);
        self.policy.set(if policy == WakePolicy::First { WAKES_FIRST } else { 0 });
    }

    /// Whether a woken task of `priority` belongs at the back of the open ring.
    #[inline]
    pub fn is_direct(&self, priority: u8) -> bool {
        SHORTCUTS && self.open.get() == priority
    }

    /// Whether the open ring is the only one that holds tasks.
    #[inline]
    pub fn has_one_ring(&self) -> bool {
        self.occupied.get() & self.occupied.get().wrapping_sub(1) == 0
    }

    /// Whether a task that was woken to run first is still waiting for that.
    #[inline]
    pub fn has_jumpers(&self) -> bool {
        POLICY.is_marked() && self.occupied.get() & 0b1010_1010 != 0
    }

    /// Adds a new or a woken task. Returns whether it must run before the rest of the open ring.
    ///
    /// # Safety
    /// `task` is in no ring, and if a ring is open, `running` is its head.
    #[inline]
    pub unsafe fn push(&self, task: &Task, is_woken: bool, running: &Task) -> bool {
        let (priority, open) = (task.priority.get(), self.open.get() & !WAKES_FIRST);
        let jumps = POLICY.is_marked() && is_woken && self.policy.get() != 0;
        // SAFETY: as the caller promises.
        unsafe {
            if priority == open && !jumps {
                Linked::<()>::link_before(task, running);
                return false;
            }
            self.append(ring_of(priority) + usize::from(jumps), task);
        }
        open != 0 && priority >= open
    }

    /// Closes the open ring, which is that of `running`.
    ///
    /// # Safety
    /// `head` is the task of that ring that is to run first, or `None` if the ring is now empty.
    #[inline]
    pub unsafe fn close(&self, running: &Task, head: Option<&Task>) {
        let ring = ring_of(running.priority.get());
        self.open.set(0);
        // SAFETY: as the caller promises.
        unsafe { self.rings[ring].set_first(head) };
        if head.is_none() {
            self.occupied.set(self.occupied.get() & !(1 << ring));
        }
    }

    /// # Safety
    /// Every ring is closed, and `task`, which is about to run, is the head of an even one.
    #[inline]
    pub unsafe fn open(&self, task: &Task) {
        self.open.set(task.priority.get() | self.policy.get());
    }

    /// The task to run next, which is now the head of an even ring.
    ///
    /// # Safety
    /// Every ring is closed.
    #[inline]
    pub unsafe fn first<'a>(&self) -> Option<&'a Task> {
        let ring = match PRIORITIES.is_marked() || POLICY.is_marked() {
            true => self.occupied.get().checked_ilog2()? as usize % RINGS,
            false => ring_of(Priority::Normal as u8),
        };
        let in_turn = self.rings[ring & !1].first();
        if POLICY.is_marked() && self.policy.get() | ring as u8 & 1 != 0 {
            let jumper = self.rings[ring | 1].first();
            let jumper = jumper.filter(|_| in_turn.is_none() || self.jumps.get() < MOST_JUMPS);
            self.jumps.set(jumper.map_or(0, |_| self.jumps.get() + u8::from(in_turn.is_some())));
            // SAFETY: it is in the queue, and the rings are closed.
            return jumper.inspect(|jumper| unsafe { self.move_to_front(jumper) }).or(in_turn);
        }
        in_turn
    }

    /// Makes `task` the head of its priority's even ring.
    ///
    /// # Safety
    /// Every ring is closed, and `task` is in one.
    pub unsafe fn move_to_front(&self, task: &Task) {
        let ring = ring_of(task.priority.get());
        // SAFETY: as the caller promises.
        unsafe {
            self.remove(task);
            self.append(ring, task);
            self.rings[ring].set_first(Some(task));
        }
    }

    /// # Safety
    /// Every ring is closed, and `task` is in one.
    pub unsafe fn remove(&self, task: &Task) {
        // It matters which of its two rings the task is in only if it is the head.
        let ring = ring_of(task.priority.get());
        let ring = ring + usize::from(self.rings[ring + 1].starts_with(task));
        // SAFETY: the task is in one of the two.
        unsafe { self.rings[ring].remove(task) };
        if self.rings[ring].is_empty() {
            self.occupied.set(self.occupied.get() & !(1 << ring));
        }
    }

    /// # Safety
    /// `task` is in no ring, and `ring` is closed.
    #[inline]
    unsafe fn append(&self, ring: usize, task: &Task) {
        // SAFETY: as the caller promises.
        unsafe { self.rings[ring % RINGS].push_back(task) };
        self.occupied.set(self.occupied.get() | 1 << ring);
    }
}
