//! How a scheduler and its tasks begin and end.

use super::region::RegionKind;
use super::task::{Roster, Task, TaskId, flags};
use super::wait::WaitReason;
use super::{Scheduler, dice, outside, scheduler};
use crate::arch;
use crate::env::{self, Lock};
use crate::hint::FAST;
use crate::list::{Linked, Links};
use crate::port_trait::Port;
use crate::ready::{Priority, WakePolicy};
use crate::time::Instant;
use core::cell::Cell;
use core::ptr::{self, NonNull};
use core::sync::atomic::{Ordering, compiler_fence};

/// Something that a run must finish before it returns.
pub struct CleanUp {
    links: Links<CleanUp>,
    action: unsafe fn(*const CleanUp),
}

impl CleanUp {
    pub fn new(action: unsafe fn(*const Self)) -> Self {
        Self { links: Links::new(), action }
    }
}

impl Linked for CleanUp {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Scheduler {
    /// Runs `body` as the first task, on this stack, and then waits for every other.
    #[inline(always)]
    pub fn run<T>(&self, port: &dyn Port, body: impl FnOnce() -> T) -> T {
        // SAFETY: only the lifetime changes, and `stop` forgets the port before this returns.
        let port = unsafe {
            core::mem::transmute::<NonNull<dyn Port + '_>, NonNull<dyn Port>>(port.into())
        };
        let first = self.start(port);
        // SAFETY: paired with `leave`, and nothing unwinds in between.
        unsafe { arch::enter() };
        // As a region, it keeps a `Coroutine` from suspending out of the run.
        let never = Cell::new(false);
        let result = env::catch(|| first.within(RegionKind::Scope { failed: &never }, body));
        if result.is_err() {
            self.cancel_all();
        }
        let clean_up_panic = self.finish(first);
        // SAFETY: no other task is left.
        unsafe { arch::leave() };
        self.stop(first);
        let value = result.unwrap_or_else(|panic| env::resume(panic));
        clean_up_panic.map_or(value, |panic| env::resume(panic))
    }

    /// Waits for every other task, and runs the clean-ups. Returns the first panic of those.
    fn finish(&self, first: &Task) -> Option<env::Panic> {
        let mut first_panic = None;
        loop {
            self.wait_for_the_rest(first);
            let Some(clean_up) = self.clean_ups.pop_front() else { return first_panic };
            // SAFETY: it was linked, and no other task is left that could be using it.
            if let Err(panic) = env::catch(|| unsafe { (clean_up.action)(clean_up) }) {
                self.cancel_all();
                match first_panic {
                    None => first_panic = Some(panic),
                    Some(_) => env::discard(panic),
                }
            }
        }
    }

    /// Panics if a run is on.
    pub fn assert_stopped(&self) {
        assert!(
            self.port.get().is_none(),
            "cokern is already running here: use `spawn` or `scope`, not a second `run`"
        );
    }

    fn start(&self, port: NonNull<dyn Port>) -> &'static Task {
        // Without `std`, a handler that reads the clock must see all of the port or none.
        Lock::new(()).with(|()| {
            self.assert_stopped();
            self.port.set(Some(port));
        });
        self.births.set(0);
        dice().reset(0);
        self.birth_flags.set(0);
        self.calls_left.store(u8::MAX, Ordering::Relaxed);
        self.wheel.reset(self.port().now());
        self.alarm.set(Instant::MAX);
        let first = self.open_outside();
        self.admit(first, "main", Priority::Normal, self.birth_time());
        self.set_current(first);
        // SAFETY: the roster and the queue are empty, so every ring is closed.
        unsafe {
            self.roster.push_back(first);
            self.enqueue(first, false);
            self.ready.open_at(first);
        }
        self.trace_run(first);
        first
    }

    fn wait_for_the_rest(&self, first: &Task) {
        first.within(RegionKind::Shield, || {
            while self.has_spawned_tasks() {
                // Only a deadlock interrupts this, and then the others have been woken too.
                let _ = self.finishing.wait(WaitReason::Children, &());
            }
        });
    }

    fn stop(&self, first: &'static Task) {
        self.attention.ring();
        // SAFETY: the first task is alone in the open ring.
        unsafe {
            self.ready.close(first.priority.get(), None);
            self.roster.set_first(None);
        }
        self.bookmark.set(None);
        self.dismiss(first);
        self.trace_flush();
        self.ready.set_policy(WakePolicy::Back);
        self.set_alarm(Instant::MAX);
        self.set_current(ptr::null());
        self.close_outside(first);
        Lock::new(()).with(|()| self.port.set(None));
    }

    #[cfg_attr(not(tiny), inline)]
    #[cfg_attr(tiny, inline(never))]
    fn admit(&self, task: &'static Task, name: &'static str, priority: Priority, birth: Instant) {
        task.id.set(TaskId(self.births.get()));
        self.births.set(self.births.get().wrapping_add(1));
        task.name.set(name);
        // Once the task is current, a handler may read its name, which is two words.
        compiler_fence(Ordering::Release);
        task.birth.set(birth);
        task.home.set(Some(self));
        task.flags.set(self.birth_flags.get());
        task.priority.set(priority);
        task.has_company.set(false);
        task.own_priority.set(priority);
        task.inherits_from.set(ptr::null());
        task.overdue_calls.set(0);
        self.trace_spawn(task);
    }

    #[inline]
    fn dismiss(&self, task: &Task) {
        self.trace_exit(task);
        task.home.set(None::<&Self>);
    }

    /// Brings a task to life. The caller must be a task, and must own `new` and have prepared it.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn launch(
        &self,
        new: &'static Task,
        name: &'static str,
        priority: Priority,
        at_once: bool,
    ) {
        self.admit(new, name, priority, self.birth_time());
        // SAFETY: as the caller promises. Control blocks are never freed.
        unsafe {
            Linked::<Roster>::link_before(new, self.first_task());
            if at_once {
                self.switch_to_new(self.current().unwrap_unchecked(), new);
            } else {
                self.make_ready(new, priority, false);
            }
        }
    }

    /// Ends the calling task, and returns the one to `leave` for.
    ///
    /// If there is a `release`, it is called once the task's stack is no longer in use. In that
    /// case, and in any other that is unusual, this leaves by itself.
    #[inline(always)]
    pub unsafe fn retire(
        &self,
        task: &'static Task,
        release: Option<impl FnOnce(&Task)>,
    ) -> &'static Task {
        self.dismiss(task);
        // SAFETY: the caller is the running task, and is not the first. Once on the kernel's
        // stack, nothing returns to the task's, and `release` has been moved off it.
        unsafe {
            if self.bookmark.get().is_some_and(|bookmark| ptr::eq(bookmark, task)) {
                self.bookmark.set(Some(Linked::<Roster>::previous(task)));
            }
            Linked::<Roster>::unlink_from_others(task);
            // If the first task is waiting for the rest, `next` is one of them.
            if FAST
                && self.permits_switch()
                && let Some(next) = Linked::<()>::unlink(task)
            {
                let Some(release) = release else { return next };
                return self.on_kernel_stack(move || {
                    scheduler().set_current(next);
                    release(task);
                    scheduler().leave(next)
                });
            }
            self.retire_slowly(task, release)
        }
    }

    #[cfg_attr(not(tiny), inline(never))]
    unsafe fn retire_slowly(&self, task: &'static Task, release: Option<impl FnOnce(&Task)>) -> ! {
        // SAFETY: as in `retire`.
        unsafe {
            if self.outside.is_forked() {
                outside::exit_after_fork();
            }
            if !self.has_spawned_tasks() {
                self.finishing.wake_all();
            }
            // Panics if the task has left interrupts masked.
            self.task();
            self.ready.close(task.priority.get(), Linked::<()>::unlink(task));
            self.on_kernel_stack(move || {
                self.set_current(self.first_task());
                if let Some(release) = release {
                    release(task);
                }
                self.leave(self.choose())
            })
        }
    }

    /// Leaves a stack for good.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn leave(&self, next: &Task) -> ! {
        self.trace_run(next);
        self.set_current(next);
        // SAFETY: `next` has been chosen.
        unsafe { arch::jump(&next.context) }
    }

    fn has_spawned_tasks(&self) -> bool {
        // SAFETY: the first task is in the roster.
        unsafe { self.roster.after(self.first_task()) }.is_some()
    }

    /// Cancels every task of this run, those that are still to be spawned too.
    pub fn cancel_all(&self) {
        if self.birth_flags.replace(flags::CANCELLED) == 0 {
            // SAFETY: a cancellation ends no task by itself.
            unsafe { self.tasks() }.for_each(|task| self.cancel(task));
        }
    }
}
