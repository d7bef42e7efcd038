//! Who runs next, and how the processor gets there.
//!
//! On the fast path the next task is the next in the open ring, and the switch is inlined in the
//! caller, because each `ret` that follows a switch into other code is mispredicted. Whatever is
//! unusual makes `Platform::may_switch` false, and leads to `choose`.

use super::list::Linked;
use super::platform::{Native, Platform};
use super::trace::Event;
use super::{Scheduler, Task, WaitReason, WakePolicy, scheduler};
use crate::arch;
use crate::error::Error;
use crate::hint::SHORTCUTS;
use crate::time::Instant;
use core::mem::ManuallyDrop;
use core::ptr;

/// The task after `task` in its ready ring.
///
/// # Safety
/// `task` is ready or running.
#[inline]
unsafe fn next_in_ring(task: &Task) -> &'static Task {
    // SAFETY: as the caller promises. Control blocks are never freed.
    unsafe { Linked::<()>::next(task) }
}

impl Scheduler {
    /// # Safety
    /// The caller is `task`, and `next`, which may be the same, is the head of the open ring.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn switch(&self, task: &Task, next: &Task) {
        self.trace(next, Event::Run);
        self.set_current(next);
        // SAFETY: a task that is not running has saved its context, or has been prepared.
        unsafe { arch::switch(&task.context, &next.context) };
    }

    #[cfg_attr(not(tiny), inline(always))]
    pub fn yield_now(&self) {
        if !SHORTCUTS {
            return self.yield_slowly();
        }
        let current = self.current();
        // In a compact build the second test is a call, which the first usually saves.
        let is_quiet = Native::HAS_INTERRUPTS && cfg!(compact) && Native::may_switch(self);
        // SAFETY: `current` has just been read.
        if is_quiet || unsafe { self.may_switch_after_mail(current) } {
            // SAFETY: only the running task may switch.
            unsafe {
                let task = current.unwrap_unchecked();
                self.switch(task, next_in_ring(task));
            }
        } else {
            self.yield_slowly();
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn yield_slowly(&self) {
        let task = self.task();
        if Native::permit(self, None).is_err() {
            return;
        }
        // SAFETY: the caller is the running task, so it is the head of the open ring.
        Native::while_others_run(|| unsafe {
            self.end_turn();
            // With the ring still open, those whose wake is due go ahead of the caller.
            let has_polled = self.take_events();
            let mut next = next_in_ring(task);
            if !SHORTCUTS || has_polled || !self.ready.has_one_ring() {
                self.ready.close(task, Some(next));
                next = self.choose();
            }
            self.switch(task, next);
        });
    }

    /// Takes the running task out of the ready queue, and runs others until it is back.
    ///
    /// # Safety
    /// The caller is `task`, and is waiting.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn park_slowly(&self, task: &Task) {
        // SAFETY: the running task is the head of the open ring.
        Native::while_others_run(|| unsafe {
            // The last task to park sleeps with its ring open, in case one interrupt is all that
            // comes. If that is for the same task, there is no switch at all.
            let may_sleep_here = SHORTCUTS && Native::HAS_INTERRUPTS && !cfg!(feature = "trace");
            if may_sleep_here && self.has_no_peer(task) && self.latch_waiters.get() != 0 {
                self.on_kernel_stack(|| Native::idle(scheduler(), scheduler().alarm.get()));
                self.may_switch_after_mail(Some(task));
                if task.waiters.get().is_none() {
                    return;
                } else if let Some(next) = Linked::<()>::unlink(task) {
                    return self.switch(task, next);
                }
            }
            self.leave_ready_queue(task);
            self.switch(task, self.choose());
        });
    }

    /// Closes the open ring, without `running`.
    ///
    /// # Safety
    /// That is its head.
    #[inline]
    pub(super) unsafe fn leave_ready_queue(&self, running: &Task) {
        // SAFETY: as the caller promises.
        unsafe { self.ready.close(running, Linked::<()>::unlink(running)) };
    }

    /// Wakes the tasks whose timers or mail have come. Returns whether it polled the platform.
    #[inline]
    fn take_events(&self) -> bool {
        let must_poll = Native::allow_fast_path(self);
        if must_poll {
            self.on_kernel_stack(|| Native::poll(scheduler()));
        }
        if Native::take_notice(self) {
            self.deliver_mail();
        }
        must_poll
    }

    /// Sees to what has happened, sleeps until a task is ready, and opens its ring.
    ///
    /// # Safety
    /// Every ring is closed.
    #[inline(never)]
    pub(super) unsafe fn choose(&self) -> &'static Task {
        self.take_events();
        while self.ready.is_empty() {
            self.on_kernel_stack(|| scheduler().idle());
            self.take_events();
        }
        // SAFETY: the rings are closed, one holds a task, and each task here is in that ring.
        unsafe {
            let first = self.ready.first().unwrap_unchecked();
            let after = |task: &&Task| Some(next_in_ring(task)).filter(|&it| !ptr::eq(it, first));
            let picked = Native::pick(self, core::iter::successors(Some(first), after));
            let next = picked.inspect(|task| self.ready.move_to_front(task)).unwrap_or(first);
            if self.ready.has_jumpers() {
                Native::request_reschedule(self);
            }
            self.ready.open(next);
            next
        }
    }

    #[inline]
    fn idle(&self) {
        // Disarmed timers leave the alarm set, and must not hide a deadlock.
        let expects_events = self.latch_waiters.get() != 0 || Native::expects_events(self);
        if !expects_events && !self.expire_timers(Instant::ZERO) {
            if self.ready.is_empty() {
                self.break_deadlock();
            }
        } else if self.ready.is_empty() {
            self.flush_trace();
            Native::idle(self, self.alarm.get());
        }
    }

    /// Reports every task, and fails their waits, since none can ever end.
    ///
    /// Joins are spared while anything else can fail, so that they return their tasks' results.
    #[cold]
    pub fn break_deadlock(&self) {
        Native::report_deadlock(self);
        let mut spares_joins = true;
        while self.ready.is_empty() {
            // SAFETY: no task runs meanwhile.
            for task in unsafe { self.tasks() } {
                let is_join = |reason| matches!(reason, WaitReason::Join | WaitReason::Children);
                if !(spares_joins && task.wait_reason().is_some_and(is_join)) {
                    self.interrupt(task, Error::Deadlock);
                }
            }
            spares_joins = false;
        }
    }

    /// Runs `action` on the first task's stack, so that a pool's stacks can be small. It must not
    /// switch, unwind, or call this again.
    #[inline(always)]
    pub(super) fn on_kernel_stack<F: FnOnce()>(&self, action: F) {
        /// # Safety
        /// `action` points to an `F`, which is not used again.
        unsafe extern "C" fn call<F: FnOnce()>(action: *mut ()) {
            // SAFETY: as the caller promises.
            unsafe { action.cast::<F>().read()() }
        }
        let mut action = ManuallyDrop::new(action);
        // SAFETY: the action is handed over.
        unsafe { self.call_on_kernel_stack(call::<F>, (&raw mut action).cast()) };
    }

    /// # Safety
    /// The scheduler is running, and `function` can be called with `argument`.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn call_on_kernel_stack(&self, function: arch::Callee, argument: *mut ()) {
        // SAFETY: unless the first task is running, it has saved its context, and nothing is in
        // use below that.
        unsafe {
            match ptr::eq(self.running(), &self.first_task) {
                true => function(argument),
                false => arch::call_below(&self.first_task.context, function, argument),
            }
        }
    }

    /// Queues a new or a woken task.
    ///
    /// # Safety
    /// `task` is live on this scheduler, and in no ring.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn make_ready(&self, task: &Task, priority: u8, is_woken: bool) {
        // SAFETY: as the caller promises. A scheduler with a live task is running.
        unsafe {
            if self.ready.is_direct(priority) {
                Linked::<()>::link_before(task, self.running());
            } else {
                self.enqueue(task, is_woken);
            }
        }
    }

    /// # Safety
    /// As for `make_ready`, whose general case this is.
    #[inline(never)]
    unsafe fn enqueue(&self, task: &Task, is_woken: bool) {
        // SAFETY: as the caller promises.
        if unsafe { self.ready.push(task, is_woken, self.running()) } {
            Native::request_reschedule(self);
        }
    }

    /// Runs a task that has just been queued. The caller is the next of its own priority.
    ///
    /// # Safety
    /// The caller is the running task, and `new` is ready.
    pub unsafe fn switch_to(&self, new: &Task) {
        // SAFETY: as the caller promises.
        Native::while_others_run(|| unsafe {
            let task = self.running();
            self.ready.close(task, Some(task));
            self.ready.move_to_front(new);
            self.ready.open(new);
            if !self.ready.has_one_ring() {
                Native::request_reschedule(self);
            }
            self.switch(task, new);
        });
    }

    /// Makes a change to the ready queue for which every ring must be closed.
    fn with_rings_closed(&self, change: impl FnOnce()) {
        let running = self.current().filter(|_| self.ready.is_open());
        // SAFETY: the running task is the head of the open ring, and is put back as a head.
        unsafe {
            running.inspect(|task| self.ready.close(task, Some(task)));
            change();
            running.inspect(|task| self.ready.move_to_front(task));
            running.inspect(|task| self.ready.open(task));
        }
        Native::request_reschedule(self);
    }

    /// Changes the priority that a live task runs at. Its place in a wait queue stays as it is.
    pub(super) fn move_to_priority(&self, task: &Task, priority: u8) {
        // Even the running task may be in a queue already, about to park.
        task.set_direct_priority(super::task::NOT_DIRECT);
        if task.waiters.get().is_some() {
            return task.priority.set(priority);
        }
        // SAFETY: a live task that is not parked is in the ready queue.
        self.with_rings_closed(|| unsafe {
            self.ready.remove(task);
            task.priority.set(priority);
            self.ready.push(task, false, task);
        });
    }

    pub fn set_wake_policy(&self, policy: WakePolicy) {
        self.with_rings_closed(|| self.ready.set_policy(policy));
    }

    /// Whether the caller is a task that would idle if it waited now.
    #[allow(dead_code, reason = "only some platforms spin")]
    pub fn would_idle(&self) -> bool {
        self.try_task().is_some_and(|task| task.flags.get() == 0 && self.has_no_peer(task))
    }

    /// Whether `running` is the only task in the ready queue.
    #[inline]
    fn has_no_peer(&self, running: &Task) -> bool {
        // SAFETY: the running task is in the open ring.
        ptr::eq(unsafe { next_in_ring(running) }, running) && self.ready.has_one_ring()
    }
}
