//! Giving way to other tasks, and what may interrupt a wait.

use crate::error::{Error, Result};
use crate::kernel::platform::{Native, Platform};
use crate::kernel::{Region, scheduler};
use crate::time::Instant;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Lets the other ready tasks of this priority, and any of a higher one, run first.
///
/// It reports nothing, so a loop that should be cancellable calls [`checkpoint`].
///
/// ```
/// cokern::run(|| (0..3).for_each(|_| cokern::yield_now()));
/// ```
///
/// # Panics
///
/// Like every blocking call: outside a task, in an interrupt handler, or with interrupts masked.
#[inline(always)]
pub fn yield_now() {
    scheduler().yield_now();
}

/// Yields, and then reports a cancellation or a deadline that has passed.
///
/// After a [`timeout`] has returned `TimedOut`, this tells whether an outer one has run out too.
///
/// ```
/// use cokern::{Duration, Error, checkpoint, timeout};
///
/// assert_eq!(cokern::run(|| timeout(Duration::ZERO, checkpoint)), Err(Error::TimedOut));
/// ```
#[cfg_attr(not(compact), inline)]
pub fn checkpoint() -> Result<()> {
    let scheduler = scheduler();
    let task = scheduler.task();
    if Native::is_unwinding() {
        return Err(Error::Panicked);
    }
    scheduler.yield_now();
    task.check_interruption()?;
    // Its timer may not have been looked at yet.
    match task.deadline() {
        Some(deadline) if deadline <= Native::now(scheduler) => Err(Error::TimedOut),
        _ => Ok(()),
    }
}

/// How many calls to an outside source may succeed in a row before the caller yields.
const CALLS_PER_TURN: u8 = 32;

/// Counts a call to an outside source, and says whether the caller should yield before it.
#[inline(always)]
pub(crate) fn turn_is_over() -> bool {
    let scheduler = scheduler();
    let left =
        scheduler.calls_left.load(Relaxed).checked_sub(1).filter(|_| Native::may_switch(scheduler));
    left.map(|left| scheduler.calls_left.store(left, Relaxed)).is_none()
}

/// Comes before a call that may find an outside source ready, so that a loop over one that always
/// is can be interrupted, and starves no other task. `backlog` gives how many events the source
/// can hold, or zero if the call is going to wait anyway.
///
/// A call that need not wait usually succeeds in an interrupted task. So past a deadline one more
/// does, and after a cancellation a whole backlog, which is enough to drain what was there.
#[inline]
pub(crate) fn take_turns(backlog: impl FnOnce() -> usize) -> Result<()> {
    if turn_is_over() { give_way(backlog()) } else { Ok(()) }
}

/// Says that the caller has just waited.
#[inline]
pub(crate) fn note_new_turn() {
    scheduler().calls_left.store(CALLS_PER_TURN, Relaxed);
}

#[cold]
fn give_way(backlog: usize) -> Result<()> {
    let Some(task) = scheduler().try_task().filter(|_| backlog > 0 && !Native::is_unwinding())
    else {
        return Ok(());
    };
    let Err(error) = checkpoint() else {
        note_new_turn();
        return Ok(());
    };
    scheduler().calls_left.store(0, Relaxed);
    task.overdue_calls.set(task.overdue_calls.get().saturating_add(1));
    let allowed = if error == Error::Cancelled { backlog } else { 1 };
    if task.overdue_calls.get() as usize > allowed { Err(error) } else { Ok(()) }
}

/// Calls `is_done` until it returns true, with a [`checkpoint`] between calls.
///
/// This is for hardware that has no interrupt. It keeps tasks of lower priority from running.
/// It fails as `checkpoint` does.
///
/// ```
/// let mut readings = [0, 0, 1].into_iter();
/// cokern::run(|| cokern::poll_until(|| readings.next() == Some(1)))?;
/// # Ok::<_, cokern::Error>(())
/// ```
#[inline]
pub fn poll_until(mut is_done: impl FnMut() -> bool) -> Result<()> {
    while !is_done() {
        checkpoint()?;
    }
    Ok(())
}

/// Runs `action` with a deadline. Past it, any call inside that would wait, however deep, returns
/// [`Error::TimedOut`]. Of nested deadlines the earliest holds.
///
/// ```
/// use cokern::{Duration, Error, sleep, timeout};
///
/// let slow = || sleep(Duration::from_secs(60));
/// let result = cokern::sim::run(|| timeout(Duration::from_secs(1), slow));
/// assert_eq!(result, Err(Error::TimedOut));
/// ```
#[inline(always)]
pub fn timeout<T>(limit: Duration, action: impl FnOnce() -> T) -> T {
    let (scheduler, task) = (scheduler(), scheduler().task());
    scheduler.with_deadline(task, Native::now(scheduler) + limit, limit.is_zero(), action)
}

/// The earliest deadline that a [`timeout`] has put on the caller, if any. A [`shield`] hides those
/// outside it, so ask first where clean-up should outlast a cancellation but not the deadline.
///
/// ```
/// use cokern::{Duration, Instant, deadline, timeout};
///
/// let limit = Duration::from_secs(1);
/// assert_eq!(cokern::sim::run(|| timeout(limit, deadline)), Some(Instant::ZERO + limit));
/// ```
#[inline]
pub fn deadline() -> Option<Instant> {
    scheduler().try_task()?.deadline()
}

/// [`timeout`], for the C library, which has a deadline already and need not read the clock.
#[cfg(feature = "std")]
#[inline(always)]
pub fn timeout_at<T>(deadline: Instant, action: impl FnOnce() -> T) -> T {
    scheduler().with_deadline(scheduler().task(), deadline, false, action)
}

/// Runs `action` with cancellation and outer deadlines held off, for clean-up that must finish.
/// They apply again afterwards. A [`timeout`] inside the shield works. Outside a task it panics.
///
/// ```
/// use cokern::{Duration, shield, sleep, timeout};
///
/// let save = || sleep(Duration::from_secs(5));
/// assert_eq!(cokern::sim::run(|| timeout(Duration::from_secs(1), || shield(save))), Ok(()));
/// ```
#[inline]
pub fn shield<T>(action: impl FnOnce() -> T) -> T {
    scheduler().task().within(Region::Shield, action)
}
