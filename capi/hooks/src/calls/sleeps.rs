//! The sleeps.

use super::{in_task, serve};
use crate::patience::{RETRY, duration_of, timespec_of};
use crate::task::{Outcome, park};
use cokern::{Duration, Instant};
use libc::{c_int, c_uint, clockid_t, timespec, useconds_t};

/// How late a sleep may notice that its clock has been set.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

/// The time on a clock that runs while the process sleeps.
pub fn read_clock(clock: clockid_t) -> Option<Duration> {
    use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_TAI};
    let mut time = timespec_of(Duration::ZERO);
    let runs = matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_TAI);
    // SAFETY: there is room for the time.
    (runs && unsafe { libc::clock_gettime(clock, &mut time) } == 0).then(|| duration_of(&time))?
}

/// Sleeps in steps until there is no time `left`.
///
/// A cancellation or a deadline gives `EINTR`, the only error that callers expect of a sleep.
/// Many then sleep again for the rest, so a moment passes first, or they would spin.
fn rest(left: impl Fn() -> Duration) -> Outcome {
    let steps = || {
        let mut step = left();
        if step.is_zero() {
            cokern::yield_now();
        }
        while !step.is_zero() {
            cokern::sleep(step)
                .inspect_err(|_| _ = cokern::shield(|| cokern::sleep(left().min(RETRY))))?;
            step = left();
        }
        Ok(0)
    };
    park(steps).or(Err(libc::EINTR))
}

unsafe fn rest_for(duration: Duration, left: *mut timespec) -> Outcome {
    // The clock is cut to whole microseconds.
    let deadline = Instant::now() + duration + Duration::from_micros((!duration.is_zero()).into());
    rest(|| deadline - Instant::now()).inspect_err(|_| {
        // SAFETY: it is null, or has room for a time.
        if let Some(left) = unsafe { left.as_mut() } {
            *left = timespec_of(deadline - Instant::now());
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
            let time = read_clock(clock).and(duration_of(time.as_ref()?))?;
            let step = || time.saturating_sub(read_clock(clock).unwrap_or(time)).min(CLOCK_CHECK);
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
