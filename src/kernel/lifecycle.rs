//! How a scheduler and its tasks begin and end.

use super::list::{Linked, Links};
use super::platform::{Native, Panic, Platform};
use super::scheduler::LISTINGS;
use super::task::{Birth, Live, flags};
use super::trace::Event;
use super::{Priority, Region, Scheduler, Task, WaitReason, WakePolicy, scheduler};
use crate::arch;
use crate::hint::{SHORTCUTS, Used};
use crate::time::Instant;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{Ordering, compiler_fence};

/// Something that a run must finish before it returns, once no other task is left.
pub struct CleanUp {
    links: Links<CleanUp>,
    action: unsafe fn(*const CleanUp),
}

static CLEAN_UPS: Used = Used::new();

impl CleanUp {
    pub fn new(action: unsafe fn(*const Self)) -> Self {
        CLEAN_UPS.mark();
        Self { links: Links::new(), action }
    }
}

impl Linked for CleanUp {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// What a task's control block and stack belong to.
pub trait Home {
    /// # Safety
    /// `task` is from here, has ended, and nothing is running on its stack.
    unsafe fn release(task: &'static Task);
}

impl Scheduler {
    /// Runs `body` as the first task, on this stack, and then waits for every other.
    /// A panic cancels the others, and is returned once they have ended.
    ///
    /// # Safety
    /// This is `scheduler()`, it is stopped, and its platform is ready to serve it.
    #[inline(always)]
    pub unsafe fn run<T>(&'static self, body: impl FnOnce() -> T) -> Result<T, Panic> {
        self.start();
        // As a region, it keeps a `Coroutine` from suspending out of the run.
        let region = Region::Scope { has_failed: &Cell::new(false) };
        let mut outcome = Native::catch(
            #[inline(always)]
            || self.first_task.within(region, body),
        );
        let mut late_panic = None;
        loop {
            if outcome.is_err() || late_panic.is_some() {
                self.cancel_all();
            }
            self.first_task.within(Region::Shield, || self.wait_for_the_rest());
            let Some(next) = CLEAN_UPS.is_marked().then(|| self.clean_ups.pop_front()).flatten()
            else {
                break;
            };
            // SAFETY: it was linked, and no other task is left that could be using it.
            let panic = Native::catch(|| unsafe { (next.action)(next) }).err();
            late_panic = late_panic.or(panic);
        }
        self.stop();
        if let Some(panic) = late_panic.filter(|_| outcome.is_ok()) {
            outcome = Err(panic);
        }
        outcome
    }

    #[inline]
    fn start(&'static self) {
        self.calls_left.store(u8::MAX, Ordering::Relaxed);
        self.alarm.set(Instant::MAX);
        self.set_current(&self.first_task);
        Linked::<Live>::link_alone(&self.first_task);
        // SAFETY: the first task is live and in no ring, and then alone in a closed one.
        unsafe {
            self.live.set_first(Some(&self.first_task));
            self.admit(&self.first_task, "main", Priority::Normal);
            self.ready.open(&self.first_task);
        }
        self.trace(&self.first_task, Event::Run);
    }

    /// The caller is the first task.
    #[inline(always)]
    pub fn wait_for_the_rest(&self) {
        while self.has_spawned_tasks() {
            // Only a deadlock interrupts this, and then the others have been woken too.
            let _ = self.finishing.wait(WaitReason::Children, &());
        }
    }

    fn stop(&self) {
        Native::request_reschedule(self);
        // SAFETY: the first task is alone in the open ring, and in the list.
        unsafe {
            self.ready.close(&self.first_task, None);
            self.live.set_first(None);
        }
        self.next_id.set(0);
        self.birth_flags.set(0);
        self.select_state.store(0, Ordering::Relaxed);
        self.wheel.reset();
        self.bookmark.set(None);
        self.ready.set_policy(WakePolicy::Back);
        self.first_task.scheduler.store(ptr::null_mut(), Ordering::Relaxed);
        self.trace(&self.first_task, Event::Exit);
        self.flush_trace();
        self.set_alarm(Instant::MAX);
        self.set_current(ptr::null());
    }

    /// Brings a task to life, and queues it.
    ///
    /// # Safety
    /// The caller is a task of this scheduler. It owns `task`, and has prepared its context.
    #[cfg_attr(not(tiny), inline(always))]
    #[cfg_attr(tiny, inline(never))]
    pub unsafe fn admit(&self, task: &Task, name: &'static str, priority: Priority) {
        // SAFETY: the first task is in the list, if only as a ring of its own.
        unsafe { Linked::<Live>::link_before(task, &self.first_task) };
        let id = self.next_id();
        task.birth.set(Birth(Native::recent_time(self)));
        task.id.set(id);
        self.next_id.set(id.0.wrapping_add(1));
        task.name.set(Some(name));
        // Once the task is current, a handler may read its name, which is two words.
        compiler_fence(Ordering::Release);
        task.scheduler.store(ptr::from_ref(self).cast_mut(), Ordering::Relaxed);
        task.contended.set(None);
        task.overdue_calls.set(0);
        task.flags.set(self.birth_flags.get());
        task.priority.set(priority as u8);
        task.set_direct_priority(priority as u8);
        task.own_priority.set(priority as u8);
        self.trace(task, Event::Spawn(name, priority));
        // SAFETY: as the caller promises.
        unsafe { self.make_ready(task, priority as u8, false) };
    }

    /// Ends the calling task, and returns the one to `leave` for. If the task must be released,
    /// or anything else is unusual, this leaves by itself.
    ///
    /// # Safety
    /// The caller is `task`, which is from `H`, and does nothing more but `leave`.
    #[inline(always)]
    pub unsafe fn exit<H: Home>(&self, task: &'static Task, must_release: bool) -> &'static Task {
        self.trace(task, Event::Exit);
        task.scheduler.store(ptr::null_mut(), Ordering::Relaxed);
        // SAFETY: the caller is the running task, and is not the first. Once on the kernel's
        // stack, nothing returns to the task's.
        unsafe {
            if LISTINGS.is_marked()
                && self.bookmark.get().is_some_and(|bookmark| ptr::eq(bookmark, task))
            {
                self.bookmark.set(Some(Linked::<Live>::previous(task)));
            }
            Linked::<Live>::unlink(task).unwrap_unchecked();
            // If the first task is waiting for the rest, `next` is one of them.
            if SHORTCUTS
                && Native::may_switch(self)
                && let Some(next) = Linked::<()>::unlink(task)
            {
                if must_release {
                    self.set_current(next);
                    arch::abandon_for(
                        &self.first_task.context,
                        release_and_leave::<H>,
                        ptr::from_ref(task).cast_mut().cast(),
                    );
                }
                return next;
            }
            self.exit_slowly::<H>(task, must_release)
        }
    }

    /// # Safety
    /// As for `exit`.
    #[cfg_attr(not(tiny), inline(never))]
    #[cfg_attr(tiny, inline(always))]
    unsafe fn exit_slowly<H: Home>(&self, task: &'static Task, must_release: bool) -> ! {
        // Panics if the task has left interrupts masked.
        self.task();
        Native::before_exit(self);
        if !self.has_spawned_tasks() {
            self.finishing.wake_all();
        }
        // SAFETY: as in `exit`.
        unsafe {
            self.leave_ready_queue(task);
            let owned = if must_release { ptr::from_ref(task) } else { ptr::null() };
            self.call_on_kernel_stack(release_and_choose::<H>, owned.cast_mut().cast());
            core::hint::unreachable_unchecked()
        }
    }

    /// Leaves a stack for good.
    ///
    /// # Safety
    /// The caller has ended, and `next` is the head of the open ring.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn leave(&self, next: &Task) -> ! {
        self.trace(next, Event::Run);
        self.set_current(next);
        // SAFETY: a task that is not running has saved its context, or has been prepared.
        unsafe { arch::jump(&next.context) }
    }

    fn has_spawned_tasks(&self) -> bool {
        // SAFETY: the first task is in the list.
        !ptr::eq(unsafe { Linked::<Live>::next(&self.first_task) }, &self.first_task)
    }

    /// Cancels every task of this run, those that are still to be spawned too.
    pub fn cancel_all(&self) {
        if self.birth_flags.replace(flags::CANCELLED) == 0 {
            // SAFETY: a cancellation ends no task by itself.
            unsafe { self.tasks() }.for_each(|task| self.cancel(task));
        }
    }
}

/// # Safety
/// `task` has ended and is from `H`, this is the kernel's stack, and the next task is current.
unsafe extern "C" fn release_and_leave<H: Home>(task: *mut ()) {
    // SAFETY: as the caller promises.
    unsafe {
        H::release(&*task.cast());
        scheduler().leave(scheduler().running())
    }
}

/// # Safety
/// `task` is null, or has ended and is from `H`. This is the kernel's stack.
unsafe extern "C" fn release_and_choose<H: Home>(task: *mut ()) {
    // SAFETY: as the caller promises. Every ring is closed.
    unsafe {
        scheduler().set_current(&scheduler().first_task);
        if let Some(task) = task.cast::<Task>().as_ref() {
            H::release(task);
        }
        scheduler().leave(scheduler().choose())
    }
}
