//! The switch points: who runs next, and how the processor gets there.
//!
//! A slow path only *chooses* the next task. The switch is inlined in the caller, because each
//! `ret` that follows a switch into other code is mispredicted.

use super::task::Task;
use super::{Scheduler, outside};
use crate::hint::FAST;
use crate::list::Linked;
use crate::ready::{Priority, Runnable, WakePolicy};
use crate::{arch, env};
use core::mem::ManuallyDrop;
use core::ptr;

impl Scheduler {
    /// Goes from the running task to `next`, whose ring is open at it. They may be the same.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn switch(&self, task: &Task, next: &Task) {
        self.trace_run(next);
        self.set_current(next);
        // SAFETY: a task that is not running has saved its context, or has been prepared.
        unsafe { arch::switch(&task.context, &next.context) };
    }

    #[cfg_attr(not(tiny), inline(always))]
    pub fn yield_now(&self) {
        // SAFETY: a switch is permitted only to a task, and the slow path panics for anyone else.
        unsafe {
            let (task, next) = if FAST && self.permits_switch() {
                let task = self.current().unwrap_unchecked();
                (task, Linked::<()>::next(task))
            } else {
                self.yield_attentively()
            };
            self.switch(task, next);
        }
    }

    /// Returns the calling task, and the one to switch to.
    #[cold]
    #[inline(never)]
    fn yield_attentively(&self) -> (&'static Task, &'static Task) {
        let task = self.task();
        if self.outside.is_evicting() {
            outside::evict();
        }
        // SAFETY: the caller is the running task, so it is in the open ring.
        unsafe {
            let next = match (self.outside.is_forked(), env::is_unwinding()) {
                (true, _) => task,
                (_, true) => self.switch_while_unwinding(task, || self.choose_after_yield(task)),
                _ => self.choose_after_yield(task),
            };
            (task, next)
        }
    }

    /// Switches to the task that `choose` returns, with the panic of `task` out of the others'
    /// sight. Returns `task` once it is back.
    #[cold]
    pub(super) unsafe fn switch_while_unwinding(
        &self,
        task: &'static Task,
        choose: impl FnOnce() -> &'static Task,
    ) -> &'static Task {
        // SAFETY: the caller was about to make this switch.
        env::without_unwinding(|| unsafe { self.switch(task, choose()) });
        task
    }

    /// Chooses who follows the running task. Those whose wake is due by now go ahead of it.
    #[inline(always)]
    pub(super) unsafe fn choose_after_yield(&self, task: &Task) -> &'static Task {
        let must_poll = self.attention.lower();
        // SAFETY: the caller is the running task, so it is in the open ring.
        unsafe {
            // From an interrupt to a task of the same priority, with the ring left open.
            // A trace would take such a wake for the yielder's doing.
            if FAST && cfg!(not(any(feature = "std", feature = "trace"))) && !must_poll {
                self.deliver_remote_wakes();
                if self.ready.open_ring_leads() {
                    return Linked::<()>::next(task);
                }
            }
            self.ready.close(task.priority(), Some(task));
            self.choose_given(must_poll, Some(task))
        }
    }

    /// Sees to whatever raised attention, sleeps until a task is ready, and opens its ring.
    /// Every ring must be closed.
    #[inline(always)]
    pub(super) unsafe fn choose(&self) -> &'static Task {
        // SAFETY: as the caller promises.
        unsafe { self.choose_given(self.attention.lower(), None) }
    }

    #[inline(never)]
    unsafe fn choose_given(
        &self,
        mut must_poll: bool,
        mut yielder: Option<&Task>,
    ) -> &'static Task {
        // SAFETY: the rings are closed until one of these succeeds.
        unsafe {
            if FAST
                && !must_poll
                && let Some(next) = self.try_choose(yielder.take())
            {
                return next;
            }
            self.on_kernel_stack(move || {
                loop {
                    if must_poll {
                        self.poll();
                    }
                    if let Some(next) = self.try_choose(yielder.take()) {
                        return next;
                    }
                    self.idle();
                    must_poll = self.attention.lower();
                }
            })
        }
    }

    #[inline(always)]
    unsafe fn try_choose(&self, yielder: Option<&Task>) -> Option<&'static Task> {
        self.deliver_remote_wakes();
        // SAFETY: the rings are closed, and the task comes from its ring.
        unsafe {
            if let Some(yielder) = yielder {
                self.ready.rotate(yielder);
            }
            if FAST && self.ready.is_empty() {
                return None;
            }
            let (next, jumped) = self.ready.next()?;
            if jumped {
                self.attention.raise();
            }
            let next = self.vary(next);
            self.ready.open_at(next);
            Some(next)
        }
    }

    fn idle(&self) {
        if self.remote_waits.is_empty() && !self.port_expects_events() {
            // Cancelled timers leave the alarm set, and must not hide a deadlock.
            let has_timers = self.expire_timers(self.wheel.now());
            if !self.ready.is_empty() {
                return;
            }
            if !has_timers {
                return self.break_deadlock();
            }
        }
        self.trace_flush();
        self.sleep(self.alarm.get());
    }

    /// Runs `action` on the first task's stack, so that a pool's stacks can be small.
    #[inline(always)]
    pub(super) fn on_kernel_stack<F: FnOnce() -> T, T>(&self, action: F) -> T {
        #[repr(C)]
        union Call<F, T> {
            action: ManuallyDrop<F>,
            result: ManuallyDrop<T>,
        }
        unsafe extern "C" fn call<F: FnOnce() -> T, T>(call: *mut ()) {
            // SAFETY: the argument is the union below, and this is its only use.
            unsafe { call.cast::<T>().write(call.cast::<F>().read()()) }
        }
        let mut place = Call::<F, T> { action: ManuallyDrop::new(action) };
        // SAFETY: the union outlives the call, which leaves the result in it.
        unsafe {
            self.call_on_kernel_stack(call::<F, T>, (&raw mut place).cast());
            ManuallyDrop::into_inner(place.result)
        }
    }

    #[inline(never)]
    unsafe fn call_on_kernel_stack(
        &self,
        function: unsafe extern "C" fn(*mut ()),
        argument: *mut (),
    ) {
        let first = self.first_task();
        // SAFETY: unless it is running, it has saved its context, and nothing is in use below that.
        unsafe {
            if self.current().is_some_and(|task| ptr::eq(task, first)) {
                function(argument);
            } else {
                arch::call_below(&first.context, function, argument);
            }
        }
    }

    /// Queues a new or a woken task, which has `priority`.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn make_ready(&self, task: &Task, priority: Priority, woken: bool) {
        // SAFETY: the task is in no ring, and a direct wake implies an open one.
        unsafe {
            if self.ready.wakes_directly(priority as u16) {
                Linked::<()>::link_before(task, self.current().unwrap_unchecked());
            } else {
                self.enqueue(task, woken);
            }
        }
    }

    /// The general case of `make_ready`.
    #[inline(never)]
    pub(super) unsafe fn enqueue(&self, task: &Task, woken: bool) {
        // SAFETY: the task is in no ring, and tasks exist only while there is a current one.
        if unsafe { self.ready.push(task, woken, self.current().unwrap_unchecked()) } {
            self.attention.raise();
        }
    }

    /// Runs a new task at once. The caller is the next of its own priority.
    pub(super) unsafe fn switch_to_new(&self, task: &'static Task, new: &'static Task) {
        // SAFETY: the caller is the running task, and `new` is prepared and in no ring.
        unsafe {
            self.ready.close(task.priority(), Some(task));
            self.ready.push_front(new);
            self.ready.open_at(new);
            if new.priority() != task.priority() {
                self.attention.raise();
            }
            env::without_unwinding(|| self.switch(task, new));
        }
    }

    /// Changes the priority that a live task runs at. Its place in a `WaitQueue` stays as it is.
    pub fn set_priority(&self, task: &Task, priority: Priority) {
        if task.waiter().is_some() || task.priority() == priority {
            return task.priority.set(priority);
        }
        let running = self.current().filter(|_| self.ready.is_open());
        // SAFETY: a live task that is not parked is in the ready queue; it is moved while every
        // ring is closed, and the running task's ring is opened again.
        unsafe {
            if let Some(running) = running {
                self.ready.close(running.priority(), Some(running));
            }
            self.ready.remove(task);
            task.priority.set(priority);
            match running {
                Some(running) if ptr::eq(running, task) => self.ready.push_front(task),
                _ => _ = self.ready.push(task, false, task),
            }
            if let Some(running) = running {
                self.ready.open_at(running);
            }
        }
        self.attention.raise();
    }

    pub fn set_wake_policy(&self, policy: WakePolicy) {
        self.ready.set_policy(policy);
    }
}
