//! How interrupts reach the scheduler.
//!
//! A handler only sets a flag and raises attention; the scheduler then looks through the tasks
//! that wait for such flags. Firmware has few of those, and no critical section is needed.

use super::task::Task;
use super::wait::Waiter;
use super::{Scheduler, scheduler};
use crate::env::Lock;
use crate::hint::Usage;
use crate::time::Instant;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering;
use portable_atomic::AtomicBool;

static LISTENING: Usage = Usage::new();

/// A flag that any context may raise, and that one waiting task takes.
pub struct Latch(AtomicBool);

impl Latch {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline(always)]
    pub fn raise(&self) {
        self.0.store(true, Ordering::Release);
        scheduler().attention.raise();
    }

    #[inline(always)]
    pub fn try_take(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Acquire)
    }
}

/// What a wait for a `Latch` needs besides its record.
pub struct Listener;

impl Listener {
    pub const fn new() -> Self {
        Self
    }

    /// Links `waiter`. The caller must be a task that has found the latch down, and must park on
    /// the record and then call `leave`. A raise since then has raised attention, so it is seen.
    #[inline(always)]
    pub unsafe fn listen(&self, latch: &Latch, waiter: &Waiter) {
        LISTENING.note();
        waiter.set_payload(latch);
        // SAFETY: as the caller promises.
        unsafe { scheduler().remote_waits.insert(waiter) };
    }

    /// A raise is taken only for the record that wins, so there is nothing to give back.
    #[inline(always)]
    pub fn leave(&self, _latch: &Latch, _has_won: bool) {}
}

pub struct Outside {
    /// Not a `Task` yet, so that the scheduler is all zero and takes no flash.
    first_task: UnsafeCell<MaybeUninit<Task>>,
}

impl Outside {
    pub const fn new() -> Self {
        Self { first_task: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    // Unwinding and eviction need `std`.

    #[inline(always)]
    pub fn caller_is_unwinding(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(super) unsafe fn mind_unwinding(&self, _task: &Task, next: &'static Task) -> &'static Task {
        next
    }

    #[inline(always)]
    pub(super) fn is_evicting(&self) -> bool {
        false
    }

    #[inline(always)]
    pub fn note_unseen_panic(&self) {}
}

pub(super) fn evict() -> ! {
    unreachable!()
}

impl Scheduler {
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

    #[inline(always)]
    pub(super) fn deliver_remote_wakes(&self) {
        let records = self.remote_waits.records();
        let mut next = if LISTENING.is_possible() { records.first() } else { None };
        while let Some(waiter) = next {
            // SAFETY: each record here was linked by `listen`, and its wait borrows the latch.
            // A wake may unlink other records too, so the walk starts again after it.
            unsafe {
                next = if waiter.payload::<Latch>().try_take() {
                    self.remote_waits.wake(waiter);
                    records.first()
                } else {
                    records.after(waiter)
                };
            }
        }
    }

    pub(super) fn port_expects_events(&self) -> bool {
        false
    }

    pub(super) fn sleep(&self, deadline: Instant) {
        self.port().idle(deadline);
    }

    #[inline(always)]
    pub(super) unsafe fn vary(&self, next: &'static Task) -> &'static Task {
        next
    }
}
