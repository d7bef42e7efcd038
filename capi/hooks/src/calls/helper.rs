//! Calls that have no form that cannot block. They run on another thread while the task parks.

use super::{in_task, serve};
use crate::task::{Outcome, errno, outcome, park, set_errno};
use libc::{addrinfo, c_char, c_int, sockaddr, socklen_t};

/// Runs `call` on another thread. That cannot be interrupted, since it uses the caller's memory.
/// `None` if there is no thread to be had.
///
/// `call` must touch nothing but what its C arguments point to.
unsafe fn elsewhere<T: Send>(call: impl FnOnce() -> T) -> Option<T> {
    struct Lent<F>(F);
    // SAFETY: as the caller promises; its task does not run again until the call is over.
    unsafe impl<F> Send for Lent<F> {}

    let lent = Lent(call);
    let job = move || { lent }.0();
    park(|| Ok(cokern::shield(|| cokern::io::offload(job)).ok())).ok()?
}

/// [`elsewhere`], for a call that returns a count, or -1 and sets `errno`.
pub unsafe fn counted_elsewhere<T: TryInto<usize>>(call: impl Fn() -> T) -> Option<Outcome> {
    // SAFETY: as the caller promises.
    unsafe { elsewhere(|| outcome(call())) }
}

/// Makes a call that returns an `EAI_` code.
unsafe fn look_up(call: impl Fn() -> c_int) -> c_int {
    // SAFETY: the callers pass on their arguments.
    match in_task(|| unsafe { elsewhere(|| (call(), errno())) }) {
        None => call(),
        Some((libc::EAI_SYSTEM, code)) => {
            set_errno(code);
            libc::EAI_SYSTEM
        }
        Some((status, _)) => status,
    }
}

unsafe fn is_numeric(host: *const c_char) -> bool {
    // SAFETY: it is a C string.
    let host = (!host.is_null()).then(|| unsafe { std::ffi::CStr::from_ptr(host) });
    host.is_none_or(|host| host.to_string_lossy().parse::<std::net::IpAddr>().is_ok())
}

hooks! {
    fn getaddrinfo(
        host: *const c_char,
        service: *const c_char,
        hints: *const addrinfo,
        found: *mut *mut addrinfo,
    ) -> c_int = |plain| if is_numeric(host) { plain() } else { look_up(plain) };

    fn getnameinfo(
        address: *const sockaddr,
        length: socklen_t,
        host: *mut c_char,
        host_length: socklen_t,
        service: *mut c_char,
        service_length: socklen_t,
        flags: c_int,
    ) -> c_int = |plain| if flags & libc::NI_NUMERICHOST != 0 { plain() } else { look_up(plain) };

    fn fsync(number: c_int) -> c_int = |plain| serve(plain, || counted_elsewhere(plain));
    fn fdatasync(number: c_int) -> c_int = |plain| serve(plain, || counted_elsewhere(plain));
}
