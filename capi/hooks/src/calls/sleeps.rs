//! The sleeps.

use super::{in_task, serve};
use crate::task::{Outcome, park};
use crate::time::{duration_of, read_clock, timespec_of};
use crate::time_limit::{RETRY, deadline_after};
use cokern::{Duration, Instant};
use libc::{c_int, c_uint, clockid_t, timespec, useconds_t};

/// How late a sleep may notice that its clock has been set.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

/// Whether a clock runs while the process sleeps.
fn runs_in_sleep(clock: clockid_t) -> bool {
    use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_TAI};
    matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_TAI)
}

/// Sleeps until each time that `next` gives, and at least yields.
///
/// A cancellation or a deadline gives `EINTR`, the only error that callers expect of a sleep.
/// Many then sleep again for the rest, so a moment passes first, or they would spin.
fn rest(mut next: impl FnMut() -> Option<Instant>) -> Outcome {
    let steps = || {
        let mut step = next();
        if step.is_none() {
            cokern::yield_now();
        }
        while let Some(end) = step {
            let pause = || cokern::sleep_until(end.min(Instant::now() + RETRY));
            cokern::sleep_until(end).inspect_err(|_| _ = cokern::shield(pause))?;
            step = next();
        }
        Ok(0)
    };
    park(steps).or(Err(libc::EINTR))
}

unsafe fn rest_for(duration: Duration, left: *mut timespec) -> Outcome {
    let mut deadline = None;
    let next = || {
        // The clock is cut to whole microseconds.
        let end =
            || deadline_after(Instant::now(), duration.saturating_add(Duration::from_micros(1)));
        (!duration.is_zero() && deadline.is_none()).then(|| *deadline.insert(end()))
    };
    rest(next).inspect_err(|_| {
        // SAFETY: it is null, or has room for a time.
        if let Some((left, deadline)) = unsafe { left.as_mut() }.zip(deadline) {
            *left = timespec_of(duration.min(deadline - Instant::now()));
        }
    })
}

hooks! {
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int =
        |plain| serve(plain, || Some(rest_for(duration_of(time.as_ref()?)?, left)));

    fn usleep(microseconds: useconds_t) -> c_int = |plain| serve(plain, || {
        Some(rest_for(Duration::from_micros(microseconds.into()), std::ptr::null_mut()))
    });

    fn sleep(seconds: c_uint) -> c_uint = |plain| {
        let mut left = timespec_of(Duration::ZERO);
        match in_task(|| Some(rest_for(Duration::from_secs(seconds.into()), &mut left))) {
            Some(_) => left.tv_sec as c_uint,
            None => plain(),
        }
    };

    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec)
        -> c_int = |plain| {
        let outcome = in_task(|| {
            let time = runs_in_sleep(clock).then(|| read_clock(clock))?.and(duration_of(time.as_ref()?))?;
            let step = || {
                let rest = time.saturating_sub(read_clock(clock)?).min(CLOCK_CHECK);
                (!rest.is_zero()).then(|| deadline_after(Instant::now(), rest))
            };
            Some(if flags & libc::TIMER_ABSTIME == 0 { rest_for(time, left) } else { rest(step) })
        });
        outcome.map_or_else(plain, |outcome| outcome.err().unwrap_or(0))
    };

    // A loop that spins on this is waiting for a task, or else for a thread.
    fn sched_yield() -> c_int = |plain| {
        in_task(|| park(cokern::checkpoint).ok());
        plain()
    };
}
