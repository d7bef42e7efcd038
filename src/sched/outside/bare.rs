//! How interrupts reach the scheduler.

#[cfg_attr(tiny, path = "flags.rs")]
#[cfg_attr(not(tiny), path = "queues.rs")]
mod latch;

pub use latch::{Latch, Listener};

use super::Scheduler;
use super::task::Task;
use crate::env::Lock;
use crate::time::Instant;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

pub struct Outside {
    inbox: latch::Inbox,
    /// Not a `Task` yet, so that the scheduler is all zero and takes no flash.
    first_task: UnsafeCell<MaybeUninit<Task>>,
}

impl Outside {
    pub const fn new() -> Self {
        Self { inbox: latch::Inbox::new(), first_task: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    // Forks, eviction and panics need `std`.

    #[inline(always)]
    pub(super) fn is_forked(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(super) fn is_evicting(&self) -> bool {
        false
    }

    #[inline(always)]
    pub fn note_panic(&self, _task: &Task) {}

    #[inline(always)]
    pub fn note_panic_seen(&self, _task: &Task) {}
}

pub(super) fn evict() -> ! {
    unreachable!()
}

pub(super) fn refuse_after_fork(_must_wait: bool) {}

pub(super) fn exit_after_fork() -> ! {
    unreachable!()
}

impl Scheduler {
    /// Whether nothing calls for a switch.
    #[inline(always)]
    pub fn may_go_on(&self) -> bool {
        !self.attention.is_raised()
    }

    #[inline(always)]
    pub(super) fn permits_switch(&self) -> bool {
        self.attention.permits_switch()
    }

    /// The time. Any context may ask.
    #[inline(always)]
    pub fn now(&self) -> Instant {
        match self.try_task() {
            Some(task) => self.now_in(task),
            None => self.now_outside_a_task(),
        }
    }

    /// The time, for a caller that has shown that it is a task.
    #[inline(always)]
    pub fn now_in(&self, _task: &Task) -> Instant {
        self.port().now()
    }

    #[cold]
    fn now_outside_a_task(&self) -> Instant {
        Lock::new(())
            .with(|()| self.try_port().map(|port| port.now()))
            .unwrap_or_else(|| self.refuse())
    }

    pub fn wake_pending(&self) -> bool {
        self.attention.is_raised()
    }

    /// Returns the control block for the first task.
    pub(super) fn open_outside(&self) -> &'static Task {
        self.outside.inbox.open();
        // SAFETY: the scheduler is static, and zero is a valid value for all but the fields that
        // `Task::make_valid` writes, which nobody else is reading.
        unsafe { Task::make_valid(self.outside.first_task.get().cast()) }
    }

    pub(super) fn close_outside(&self, _first: &Task) {}

    pub(super) fn birth_time(&self) -> Instant {
        self.port().now()
    }

    pub(super) fn poll(&self) {
        self.expire_timers(self.port().now());
    }

    pub(super) fn port_expects_events(&self) -> bool {
        self.outside.inbox.has_listeners()
    }

    pub(super) fn sleep(&self, deadline: Instant) {
        #[cfg(target_arch = "arm")]
        crate::arch::check_before_idle();
        self.port().idle(deadline);
    }

    #[inline(always)]
    pub(super) unsafe fn vary(&self, next: &'static Task) -> &'static Task {
        next
    }
}
