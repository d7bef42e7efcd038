//! `connect` and `accept`, which have no flag for not blocking.

use super::helper::counted_elsewhere;
use super::lifetime::{fcntl, opened};
use super::polling::ready;
use super::{blocking, serve};
use crate::descriptor::{Descriptor, Kind, option};
use crate::task::{Outcome, outcome};
use crate::time_limit::TimeLimit;
use cokern::io::Interest;
use libc::{c_int, sockaddr, socklen_t};
use std::ptr;
use std::sync::{Mutex, PoisonError};

/// Sets `O_NONBLOCK` for one call. Nobody else is using a socket that is being connected.
fn without_blocking(number: c_int, call: impl FnOnce() -> c_int) -> Outcome {
    // SAFETY: these commands take an integer.
    let control = |command, flags: c_int| unsafe {
        fcntl::real(number, command, ptr::without_provenance_mut(flags as usize))
    };
    let flags = control(libc::F_GETFL, 0);
    control(libc::F_SETFL, flags | libc::O_NONBLOCK);
    let outcome = outcome(call());
    control(libc::F_SETFL, flags);
    outcome
}

/// Asks again after each event, since that leaves the socket as a blocking call would have.
fn connect_in_task(number: c_int, call: impl Fn() -> c_int) -> Option<Outcome> {
    let (socket, settings) = blocking(number).filter(|(socket, _)| is_socket(socket))?;
    let is_local = || option(number, libc::SOL_SOCKET, libc::SO_DOMAIN) == Some(libc::AF_UNIX);
    let mut time_limit = TimeLimit::new(settings.send_limit);
    let mut first_answer = None;
    loop {
        let (answer, waited) = match without_blocking(number, &call) {
            Err(code @ (libc::EINPROGRESS | libc::EALREADY)) => {
                (code, socket.wait(Interest::Write, &mut time_limit))
            }
            // Room in a local listener's backlog raises no event on this side.
            Err(code @ libc::EAGAIN) if is_local() => {
                (code, time_limit.pause().and(socket.check_open()))
            }
            outcome => return Some(outcome),
        };
        let answer = *first_answer.get_or_insert(answer);
        match waited {
            Ok(()) => {}
            Err(libc::EAGAIN) => return Some(Err(answer)),
            Err(code) => return Some(Err(code)),
        }
    }
}

fn is_socket(descriptor: &Descriptor) -> bool {
    matches!(descriptor.kind, Kind::Stream | Kind::Messages)
}

/// Keeps two tasks, on any threads, from going after the same connection.
struct Claim(u64);

static CLAIMED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

impl Claim {
    fn take(inode: u64) -> Option<Self> {
        let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        (!claimed.contains(&inode)).then(|| {
            claimed.push(inode);
            Self(inode)
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).retain(|&inode| inode != self.0);
    }
}

/// A listener is often shared with other processes. They would see `O_NONBLOCK`, and may take a
/// connection first; so the call is made once one is waiting, and on a thread that may block.
unsafe fn accept_in_task(number: c_int, call: impl Fn() -> c_int) -> Option<Outcome> {
    let (listener, settings) = blocking(number)?;
    option::<c_int>(number, libc::SOL_SOCKET, libc::SO_ACCEPTCONN)
        .filter(|&listens| listens != 0)?;
    let mut time_limit = TimeLimit::new(settings.receive_limit);
    loop {
        let claim = Claim::take(listener.inode);
        let waited = match (ready(number, libc::POLLIN), claim) {
            (0, claim) => {
                drop(claim);
                listener.wait(Interest::Read, &mut time_limit)
            }
            // SAFETY: the callers pass on their arguments.
            (_, Some(_claim)) => return unsafe { counted_elsewhere(call) },
            (_, None) => time_limit.pause().and(listener.check_open()),
        };
        if let Err(code) = waited {
            return Some(Err(code));
        }
    }
}

hooks! {
    fn connect(number: c_int, address: *const sockaddr, length: socklen_t) -> c_int =
        |plain| serve(plain, || connect_in_task(number, plain));

    fn accept(number: c_int, address: *mut sockaddr, length: *mut socklen_t) -> c_int =
        |plain| opened(serve(plain, || accept_in_task(number, plain)));

    fn accept4(number: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int)
        -> c_int = |plain| {
        let is_valid = flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == 0;
        opened(serve(plain, || is_valid.then(|| accept_in_task(number, plain))?))
    };
}
