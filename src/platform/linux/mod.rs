//! The Linux port: the monotonic clock, and sleep in epoll.

mod cache;
pub mod reactor;

use super::hosted::{assert_stopped, host_clock};
use super::{Port, run_on};
use crate::kernel::scheduler;
use crate::time::Instant;
use core::cell::Cell;
use core::task::Waker;
use core::time::Duration;
use reactor::Reactor;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fd::OwnedFd;
use rustix::time::{
    self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
};
use std::sync::{Arc, Once};
use std::task::Wake;

/// Runs `body` as the first task, on the caller's stack, and returns its result once every task
/// has returned. Each thread can have a scheduler of its own.
///
/// A panic in `body` cancels the other tasks, waits for them, and then goes on.
///
/// ```
/// let slept = cokern::run(|| cokern::sleep(cokern::Duration::from_millis(1)));
/// assert_eq!(slept, Ok(()));
/// ```
///
/// # Panics
///
/// If a scheduler is already running on this thread, or if it cannot get its three descriptors.
#[inline]
pub fn run<T>(body: impl FnOnce() -> T) -> T {
    // First, so that no user code runs, or suspends a coroutine, with the wrong reactor in place.
    assert_stopped();
    let port = Linux::new().unwrap_or_else(|error| panic!("cokern cannot start: {error}"));
    watch_for_forks();
    port.reactor.install(|| run_on(&port, body))
}

/// The child of a `fork` shares the parent's epoll, timer and sockets. If it waited, it would take
/// the parent's events, and its copies of the other tasks would take the parent's data.
fn watch_for_forks() {
    extern "C" fn in_child() {
        if reactor::uninstall() {
            scheduler().platform.note_fork();
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler is a plain function.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// The clock is cut to whole microseconds, so a deadline may be up to this much short.
const ROUNDING: Duration = Duration::from_micros(1);
/// While tasks keep the thread busy, descriptors are looked at this often.
const EPOLL_INTERVAL: Duration = Duration::from_micros(500);

struct Linux {
    reactor: Reactor,
    /// When to look at the descriptors next; `None` if a sleep has just done it.
    next_turn: Cell<Option<Instant>>,
    /// Unlike epoll's own timeout, a timerfd is not delayed by the thread's timer slack.
    timer: OwnedFd,
    timer_deadline: Cell<Instant>,
    doorbell: Arc<Doorbell>,
}

struct Doorbell(OwnedFd);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        // Each write is an edge, so the count is never read. It cannot fill up in practice.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl Linux {
    fn new() -> rustix::io::Result<Self> {
        let port = Self {
            reactor: Reactor::new()?,
            next_turn: Cell::new(None),
            timer: time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            timer_deadline: Cell::new(Instant::MAX),
            doorbell: Arc::new(Doorbell(eventfd(
                0,
                EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK,
            )?)),
        };
        port.reactor.add_alarm(&port.timer)?;
        port.reactor.add_alarm(&port.doorbell.0)?;
        Ok(port)
    }

    /// Returns the time up to which timers are due, which was `due` a moment ago.
    fn turn_if_due(&self, mut due: Instant) -> Instant {
        match self.next_turn.get() {
            Some(next) if due < next => return due,
            Some(_) => {
                self.reactor.turn(false);
                // That may have taken the timer's one event, and no later sleep would see it.
                due = self.now() - ROUNDING;
            }
            None => {}
        }
        self.next_turn.set(Some(due + EPOLL_INTERVAL));
        due
    }

    fn set_timer(&self, deadline: Instant) {
        // A timer that is set too early costs one wake, which is cheaper than moving it each time.
        if self.timer_deadline.get() <= deadline {
            return;
        }
        self.timer_deadline.set(deadline);
        let time = deadline + ROUNDING - Instant::ZERO;
        let setting = Itimerspec {
            it_interval: Timespec::default(),
            it_value: Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() },
        };
        // It fails only for a bad descriptor or time.
        let _ = time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting);
    }
}

// SAFETY: no method blocks in cokern or unwinds.
unsafe impl Port for Linux {
    #[inline]
    fn now(&self) -> Instant {
        host_clock(ClockId::Monotonic)
    }

    fn set_alarm(&self, _deadline: Instant) {}

    fn idle(&self, deadline: Instant) {
        self.set_timer(deadline);
        self.reactor.turn(true);
        self.next_turn.set(None);
    }

    fn poll(&self) -> Instant {
        let mut due = self.now() - ROUNDING;
        if self.reactor.has_waits() {
            due = self.turn_if_due(due);
        }
        let next_turn = self.next_turn.get().filter(|&next| next > due);
        scheduler().platform.budget.next_poll.set(next_turn.unwrap_or(due + EPOLL_INTERVAL));
        if due >= self.timer_deadline.get() {
            self.timer_deadline.set(Instant::MAX);
        }
        due
    }

    fn coarse_now(&self) -> Instant {
        host_clock(ClockId::MonotonicCoarse)
    }

    fn waker(&self) -> Waker {
        self.doorbell.clone().into()
    }

    fn expects_events(&self) -> bool {
        self.reactor.has_waits()
    }
}
