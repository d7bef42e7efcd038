//! Giving way, and waiting for a time or a descriptor.

use crate::status;
use cokern::Duration;
use cokern_hooks::boundary::{
    TimeLimit, code_of, errno, give_way, may_park, set_errno, suspend, timespec_of, wait_for_any,
};
use libc::pollfd;
use std::ffi::{c_int, c_short};

/// Lets the other ready coroutines run first. Outside a coroutine it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn co_yield_now() {
    give_way();
}

/// `co_yield_now`, by the name that is a keyword in C++20.
#[unsafe(no_mangle)]
pub extern "C" fn co_yield() {
    give_way();
}

/// Waits for at least that long. With 0 it yields, and reports a cancellation.
/// Outside a coroutine it puts the thread to sleep.
#[unsafe(no_mangle)]
pub extern "C" fn co_sleep(microseconds: u64) -> c_int {
    let duration = Duration::from_micros(microseconds);
    if !may_park() {
        std::thread::sleep(duration);
        return 0;
    }
    status(|| suspend(|| cokern::sleep(duration)).map_err(code_of))
}

/// Waits until `poll` would report the descriptor for `events`, such as POLLIN or POLLOUT, or for
/// an error or a hang-up. Fails with ETIMEDOUT after that many microseconds, unless they are
/// negative, and with EBADF if it is not open. It needs no hooks.
#[unsafe(no_mangle)]
pub extern "C" fn co_wait_fd(descriptor: c_int, events: c_short, microseconds: i64) -> c_int {
    let wanted = pollfd { fd: descriptor, events, revents: 0 };
    let limit = u64::try_from(microseconds).ok().map(Duration::from_micros);
    let poll = |limit: Option<Duration>| {
        let mut entry = wanted;
        let time = limit.map(timespec_of);
        let time = time.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: there is one entry, the time is valid or null, and there is no signal mask.
        // It is the system call because libc's function may be the hook.
        let count =
            unsafe { libc::syscall(libc::SYS_ppoll, &raw mut entry, 1usize, time, 0usize, 0usize) };
        let count = usize::try_from(count).map_err(|_| errno())?;
        if entry.revents & libc::POLLNVAL == 0 { Ok(count) } else { Err(libc::EBADF) }
    };
    let before = errno();
    let count = match descriptor {
        ..0 => Err(libc::EBADF),
        _ if may_park() => {
            let probe = || poll(Some(Duration::ZERO));
            wait_for_any(probe, || [wanted], &mut TimeLimit::new(limit), false)
        }
        _ => poll(limit),
    };
    set_errno(before);
    status(|| if count? == 0 { Err(libc::ETIMEDOUT) } else { Ok(()) })
}
