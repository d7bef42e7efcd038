//! Priority inheritance.
//!
//! A task runs at the highest of its own priority and those of the tasks that wait for the mutexes
//! that it holds. So each task has a list of those mutexes, and whatever changes a queue or a
//! priority works the holder's out again.

use super::{PRIORITIES, Priority, Scheduler, Task, WaitQueue, WaitReason, scheduler};
use crate::error::Result;
use crate::hint::SHORTCUTS;
use core::cell::Cell;
use core::ptr::{self, NonNull};

/// Sole ownership of something, and the tasks that wait for it: a mutex without its value.
#[repr(C)]
pub struct Ownership {
    /// Zero, or one more than the address of the task that took it; that is null outside a task.
    /// A guard can outlive its task, so the task may be dead, or another by now.
    holder: Cell<usize>,
    /// Each brings a reference to this.
    waiters: WaitQueue<Ownership>,
    /// The next in its holder's `contended`. It is there only while a task waits for it, and so
    /// while it cannot move.
    next: Cell<Option<NonNull<Ownership>>>,
}

impl Ownership {
    pub const fn new() -> Self {
        Self { holder: Cell::new(0), waiters: WaitQueue::new(), next: Cell::new(None) }
    }

    #[inline(always)]
    pub fn try_take(&self) -> bool {
        let is_free = self.holder.get() == 0;
        if is_free {
            self.set_holder(scheduler().current());
        }
        is_free
    }

    /// Waits for it to be handed over. It must have a holder.
    #[inline(always)]
    pub fn wait(&self) -> Result<()> {
        let is_first = self.waiters.is_empty();
        self.waiters.wait_observed(WaitReason::Mutex, self, move |has_joined| match has_joined {
            true => self.note_waiter(is_first),
            false => self.note_departure(),
        })
    }

    /// Gives it to the first waiter, if there is one.
    #[inline(always)]
    pub fn release(&self) {
        if self.waiters.is_empty() {
            self.holder.set(0);
        } else {
            crate::hint::unlikely();
            self.hand_over();
        }
    }

    #[inline]
    fn hand_over(&self) {
        let holder = self.live_holder().inspect(|holder| self.unlink_from(holder));
        self.set_holder(self.waiters.first_task());
        // Usually there is one waiter, and nothing was inherited.
        if SHORTCUTS
            && holder.is_some_and(|it| !has_inherited(it))
            && self.waiters.can_wake_directly()
        {
            self.waiters.wake_one();
        } else {
            self.finish_hand_over(holder);
        }
    }

    #[inline(never)]
    fn finish_hand_over(&self, holder: Option<&Task>) {
        self.waiters.wake_one();
        holder.inspect(|holder| give_up_priority(holder));
        if !self.waiters.is_empty() {
            self.note_waiter(true);
        }
    }

    /// Raises the holder to the priority of the first waiter. `is_new` if it has had none so far.
    #[inline]
    fn note_waiter(&self, is_new: bool) {
        let holder = if is_new { self.relink() } else { self.live_holder() };
        if let (Some(holder), Some(waiter)) = (holder, self.waiters.first_task())
            && waiter.priority.get() > holder.priority.get()
        {
            update_priority(holder);
        }
    }

    #[inline]
    fn note_departure(&self) {
        let holder = if self.waiters.is_empty() { self.relink() } else { self.live_holder() };
        holder.inspect(|holder| give_up_priority(holder));
    }

    #[inline]
    fn set_holder(&self, task: Option<&'static Task>) {
        self.holder.set(task.map_or(ptr::null(), ptr::from_ref).expose_provenance() + 1);
    }

    #[inline]
    fn live_holder(&self) -> Option<&'static Task> {
        let task = ptr::with_exposed_provenance::<Task>(self.holder.get() - 1);
        // SAFETY: control blocks are never freed.
        unsafe { task.as_ref() }.filter(|task| task.is_on(scheduler()))
    }

    /// Puts this in its holder's list if a task waits for it, or else takes it out.
    #[inline]
    fn relink(&self) -> Option<&'static Task> {
        let holder = self.live_holder()?;
        self.unlink_from(holder);
        if !self.waiters.is_empty() {
            self.next.set(holder.contended.replace(Some(self.into())));
        }
        Some(holder)
    }

    #[inline]
    fn unlink_from(&self, holder: &Task) {
        let mut link = &holder.contended;
        while let Some(other) = follow(link) {
            if ptr::eq(other, self) {
                return link.set(self.next.get());
            }
            link = &other.next;
        }
    }
}

/// Follows a link in the list of a live task.
#[inline]
fn follow(link: &Cell<Option<NonNull<Ownership>>>) -> Option<&Ownership> {
    // SAFETY: each one in such a list is borrowed by a task that waits for it.
    link.get().map(|next| unsafe { next.as_ref() })
}

#[inline]
fn has_inherited(task: &Task) -> bool {
    task.priority.get() != task.own_priority.get()
}

/// For a holder that has lost a waiter.
#[inline]
fn give_up_priority(holder: &Task) {
    if has_inherited(holder) {
        update_priority(holder);
    }
}

/// Works out the priority of a live task again, and then that of the holder that it waits for.
#[cold]
fn update_priority(mut task: &Task) {
    loop {
        let held = core::iter::successors(follow(&task.contended), |held| follow(&held.next));
        let waiters = held.filter_map(|held| held.waiters.first_task());
        let priority = waiters.map(|it| it.priority.get()).fold(task.own_priority.get(), u8::max);
        if priority == task.priority.get() {
            return;
        }
        scheduler().move_to_priority(task, priority);
        let Some(waiter) = task.first_waiter().filter(|it| it.reason == WaitReason::Mutex) else {
            return;
        };
        // SAFETY: a wait for that reason is `Ownership::wait`.
        let wanted = unsafe {
            let wanted = waiter.payload::<Ownership>();
            wanted.waiters.reorder(waiter);
            wanted
        };
        let Some(holder) = wanted.relink() else { return };
        task = holder;
    }
}

impl Scheduler {
    /// Sets the priority that a live task has when it inherits none.
    pub fn set_priority(&self, task: &Task, priority: Priority) {
        PRIORITIES.mark();
        task.own_priority.set(priority as u8);
        update_priority(task);
    }
}
