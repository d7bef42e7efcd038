//! How a scheduler sleeps, and how another thread wakes it.

use super::spin::Spin;
use super::{Mutex, Native};
use crate::atomic::AtomicBool;
use crate::kernel::Scheduler;
use crate::kernel::platform::Platform;
use crate::time::Instant;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;
use std::sync::{Arc, PoisonError};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

/// Each look takes a cache line from the other thread, so it is left to do a run of work.
const RETRY_SPACING: Duration = Duration::from_nanos(400);

/// Each side sets its own flag and then reads the other's, so at least one sees the other.
pub struct Sleep {
    has_mail: AtomicBool,
    is_asleep: AtomicBool,
    /// The port's, during a run.
    waker: Mutex<Option<Waker>>,
    spin: Spin,
}

/// Wakes the scheduler, if it is asleep, when it is dropped.
pub struct Notice(&'static Sleep);

impl Drop for Notice {
    #[inline]
    fn drop(&mut self) {
        let Sleep { is_asleep, waker, .. } = self.0;
        if is_asleep.load(SeqCst) && is_asleep.swap(false, SeqCst) {
            let waker = waker.lock().unwrap_or_else(PoisonError::into_inner).clone();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl Sleep {
    pub const fn new() -> Self {
        let [has_mail, is_asleep] = [const { AtomicBool::new(false) }; 2];
        Self { has_mail, is_asleep, waker: Mutex::new(None), spin: Spin::new() }
    }

    pub fn set_waker(&self, waker: Option<Waker>) {
        *self.waker.lock().unwrap_or_else(PoisonError::into_inner) = waker;
    }

    #[inline]
    pub fn notify(&'static self) -> Notice {
        self.has_mail.store(true, SeqCst);
        Notice(self)
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    #[inline]
    pub fn take_mail(&self) -> bool {
        self.has_mail() && self.has_mail.swap(false, SeqCst)
    }
}

/// Has the port sleep until `deadline`, unless there is mail. Mail that comes later wakes it.
pub fn until_mail(scheduler: &Scheduler, deadline: Instant) {
    let (sleep, port) = (&scheduler.platform.sleep, scheduler.platform.port());
    // With no waiter, no mail can come.
    if scheduler.latch_waiters.get() == 0 {
        return port.idle(deadline);
    }
    if spin(scheduler, deadline, Duration::ZERO, || sleep.has_mail()) {
        return;
    }
    sleep.is_asleep.store(true, SeqCst);
    if !sleep.has_mail.load(SeqCst) {
        port.idle(deadline);
    }
    if !sleep.is_asleep.swap(false, SeqCst) {
        sleep.spin.note_wake();
    }
}

/// Spins briefly for a wake from another thread. Skipped while a task waits for I/O, since epoll is
/// not polled during the spin.
fn spin(
    scheduler: &Scheduler,
    deadline: Instant,
    spacing: Duration,
    has_work: impl FnMut() -> bool,
) -> bool {
    let spin = &scheduler.platform.sleep.spin;
    spin.is_worth_a_try()
        && !Native::expects_events(scheduler)
        && spin.until(deadline - Native::now(scheduler), spacing, has_work)
}

/// If the scheduler would only spin while the caller waits, spins here instead, on `attempt`. That
/// spares both threads a wake.
#[inline(never)]
pub fn retry_if_idle(scheduler: &Scheduler, attempt: &mut dyn FnMut() -> bool) {
    // Another task that waits may be ahead in the queue, or have mail coming.
    if scheduler.latch_waiters.get() == 0 && scheduler.would_idle() {
        spin(scheduler, scheduler.alarm.get(), RETRY_SPACING, attempt);
    }
}

/// What ends the calling thread's `park`, for a port that idles so.
pub fn unparker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}
