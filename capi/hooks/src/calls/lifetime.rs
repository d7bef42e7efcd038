//! Calls that open, close or reconfigure a descriptor. They act as ever, and keep the cache true.

use super::keeping_errno;
use crate::descriptor::{forget, forget_range, note_new_settings};
use libc::{FILE, c_char, c_int, c_uint, c_ulong, c_void, socklen_t};

/// Passes on a new descriptor. Its number may have been freed by a call that has no hook.
pub fn opened(number: c_int) -> c_int {
    keeping_errno(|| forget(number));
    number
}

unsafe fn opened_pair(status: c_int, pair: *mut c_int) -> c_int {
    if status == 0 {
        // SAFETY: the call has just filled it in.
        _ = unsafe { pair.cast::<[c_int; 2]>().read() }.map(opened);
    }
    status
}

fn reconfigured(number: c_int, status: c_int) -> c_int {
    if status == 0 {
        keeping_errno(|| note_new_settings(number));
    }
    status
}

fn controlled(number: c_int, command: c_int, status: c_int) -> c_int {
    match command {
        libc::F_SETFL => reconfigured(number, status),
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => opened(status),
        _ => status,
    }
}

unsafe fn close_stream<T>(stream: *mut FILE, close: impl FnOnce() -> T) -> T {
    // SAFETY: the stream is open.
    keeping_errno(|| forget(unsafe { libc::fileno(stream) }));
    close()
}

fn bears_on_waiting(level: c_int, name: c_int) -> bool {
    /// `SO_RCVTIMEO_NEW` and `SO_SNDTIMEO_NEW`.
    const WIDE_TIMEOUTS: [c_int; 2] = [66, 67];
    match (level, name) {
        (libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO | libc::SO_RCVLOWAT) => true,
        (libc::SOL_SOCKET, _) => WIDE_TIMEOUTS.contains(&name),
        _ => (level, name) == (libc::IPPROTO_TCP, libc::TCP_ULP),
    }
}

hooks! {
    fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int = |plain| opened(plain());
    fn socketpair(domain: c_int, kind: c_int, protocol: c_int, pair: *mut c_int) -> c_int =
        |plain| opened_pair(plain(), pair);
    fn pipe(pair: *mut c_int) -> c_int = |plain| opened_pair(plain(), pair);
    fn pipe2(pair: *mut c_int, flags: c_int) -> c_int = |plain| opened_pair(plain(), pair);

    fn dup(old: c_int) -> c_int = |plain| opened(plain());
    fn dup2(old: c_int, new: c_int) -> c_int =
        |plain| if old == new { plain() } else { opened(plain()) };
    fn dup3(old: c_int, new: c_int, flags: c_int) -> c_int = |plain| opened(plain());

    fn close(number: c_int) -> c_int = |plain| {
        keeping_errno(|| forget(number));
        plain()
    };
    fn close_range(first: c_uint, last: c_uint, flags: c_uint) -> c_int = |plain| {
        if flags & !libc::CLOSE_RANGE_UNSHARE == 0 {
            keeping_errno(|| forget_range(first, last));
        }
        plain()
    };
    fn closefrom(first: c_int) = |plain| {
        keeping_errno(|| forget_range(first.max(0) as c_uint, c_uint::MAX));
        plain()
    };
    fn fclose(stream: *mut FILE) -> c_int = |plain| close_stream(stream, plain);
    fn pclose(stream: *mut FILE) -> c_int = |plain| close_stream(stream, plain);
    fn freopen(path: *const c_char, mode: *const c_char, stream: *mut FILE) -> *mut FILE =
        |plain| close_stream(stream, plain);
    fn freopen64(path: *const c_char, mode: *const c_char, stream: *mut FILE) -> *mut FILE =
        |plain| close_stream(stream, plain);

    // These three are variadic. On x86_64 and AArch64 Linux the optional argument travels in the
    // register that a third fixed one would.
    fn fcntl(number: c_int, command: c_int, argument: *mut c_void) -> c_int =
        |plain| controlled(number, command, plain());
    fn fcntl64(number: c_int, command: c_int, argument: *mut c_void) -> c_int =
        |plain| controlled(number, command, plain());
    fn ioctl(number: c_int, request: c_ulong, argument: *mut c_void) -> c_int =
        |plain| if request == libc::FIONBIO { reconfigured(number, plain()) } else { plain() };

    fn setsockopt(number: c_int, level: c_int, name: c_int, value: *const c_void, length: socklen_t)
        -> c_int =
        |plain| if bears_on_waiting(level, name) { reconfigured(number, plain()) } else { plain() };
}
