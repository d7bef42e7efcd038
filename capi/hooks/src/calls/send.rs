//! The `write` and `send` families.

use super::buffers::{Buffers, message_of, part, partial};
use super::polling::ready;
use super::{blocking, serve};
use crate::descriptor::{Descriptor, Kind, Settings};
use crate::task::{Outcome, outcome, take_turns};
use crate::time_limit::TimeLimit;
use cokern::io::Interest;
use libc::{MSG_DONTWAIT, POLLERR, POLLHUP};
use libc::{c_int, c_uint, c_void, iovec, mmsghdr, msghdr, sockaddr, socklen_t};
use std::num::NonZero;

/// One blocking write, which goes on until every byte is taken.
struct Send<'a> {
    sink: &'a Descriptor,
    settings: Settings,
    buffers: Buffers<'a>,
    /// Room at a receiver that the socket is not connected to raises no event.
    is_addressed: bool,
}

impl Send<'_> {
    /// `attempt` makes the real call for some of the buffers, and is told if it is not the first
    /// to move any.
    #[inline]
    fn run(&self, mut attempt: impl FnMut(&[iovec], bool) -> Outcome) -> Outcome {
        let &Self { sink, buffers, .. } = self;
        let mut time_limit = TimeLimit::new(self.settings.send_limit);
        take_turns()?;
        let mut done = 0;
        loop {
            if sink.check_open().is_err() {
                return partial(done, libc::EBADF);
            }
            // An error that follows some bytes is left for the next call to report.
            if done > 0 && self.settings.is_plain_tcp && ready(sink.number, 0) == POLLERR | POLLHUP
            {
                return Ok(done);
            }
            match buffers.after(done, |parts| attempt(parts, done > 0)) {
                Ok(count) => {
                    done += count;
                    if done >= buffers.length || count == 0 || sink.kind == Kind::Messages {
                        return Ok(done);
                    }
                    continue;
                }
                Err(libc::EAGAIN) => {}
                Err(code) => return partial(done, code),
            }
            let waited = match self.is_addressed && sink.kind == Kind::Messages {
                true => time_limit.pause(),
                false => sink.wait(Interest::Write, &mut time_limit),
            };
            if let Err(code) = waited {
                return partial(done, code);
            }
        }
    }
}

/// A call that has sent something raises no `SIGPIPE`.
#[inline]
fn flags_for(flags: c_int, has_begun: bool) -> c_int {
    flags | MSG_DONTWAIT | if has_begun { libc::MSG_NOSIGNAL } else { 0 }
}

/// `None` if the call will not block, or connects as well.
#[inline]
fn to_socket(
    number: c_int,
    buffers: Buffers,
    flags: c_int,
    is_addressed: bool,
    mut attempt: impl FnMut(&[iovec], c_int, bool) -> isize,
) -> Option<Outcome> {
    if flags & (MSG_DONTWAIT | libc::MSG_FASTOPEN) != 0 {
        return None;
    }
    let (sink, settings) = blocking(number)?;
    let send = Send { sink: &sink, settings, buffers, is_addressed };
    Some(
        send.run(|parts, has_begun| {
            outcome(attempt(parts, flags_for(flags, has_begun), has_begun))
        }),
    )
}

#[inline]
unsafe fn send_parts(number: c_int, parts: &[iovec], flags: c_int) -> isize {
    // SAFETY: the buffers are the caller's.
    unsafe {
        match parts {
            [one] => send::real(number, one.iov_base, one.iov_len, flags),
            _ => sendmsg::real(number, &message_of(parts), flags),
        }
    }
}

unsafe fn send_message(number: c_int, message: *const msghdr, flags: c_int) -> Option<Outcome> {
    // SAFETY: the header and all that it points to are the caller's.
    unsafe {
        let header = message.as_ref()?;
        let buffers = Buffers::list(header.msg_iov, header.msg_iovlen)?;
        // Control messages go with the first bytes only.
        to_socket(number, buffers, flags, !header.msg_name.is_null(), |parts, flags, has_begun| {
            if has_begun {
                send_parts(number, parts, flags)
            } else {
                sendmsg::real(number, message, flags)
            }
        })
    }
}

unsafe fn send_messages(
    number: c_int,
    messages: *mut mmsghdr,
    count: c_uint,
    flags: c_int,
) -> Option<Outcome> {
    let count = NonZero::new(count)?.get().min(libc::UIO_MAXIOV as c_uint) as usize;
    for index in 0..count {
        // SAFETY: the messages are the caller's.
        unsafe {
            let message = messages.as_mut().map(|_| &mut *messages.add(index))?;
            let header = &message.msg_hdr;
            let sent = match index {
                0 => send_message(number, header, flags)?,
                _ => outcome(sendmsg(number, header, flags)),
            };
            let length = match sent {
                Ok(length) => length,
                Err(code) => return Some(partial(index, code)),
            };
            message.msg_len = length as c_uint;
            if Buffers::list(header.msg_iov, header.msg_iovlen)
                .is_some_and(|all| length < all.length)
            {
                return Some(Ok(index + 1));
            }
        }
    }
    Some(Ok(count))
}

/// Writes to a pipe, a terminal or the like without blocking.
unsafe fn write_some(number: c_int, parts: &[iovec]) -> Outcome {
    // SAFETY: the buffers are the caller's.
    let attempt = |parts: &[iovec], flags| unsafe {
        outcome(libc::pwritev2(number, parts.as_ptr(), parts.len() as c_int, -1, flags))
    };
    match attempt(parts, libc::RWF_NOWAIT) {
        Err(libc::EOPNOTSUPP) if ready(number, libc::POLLOUT) == 0 => Err(libc::EAGAIN),
        // A pipe that is writable has room for `PIPE_BUF` bytes. What a device takes in one call
        // may be a packet, which must stay whole.
        // SAFETY: this command takes no argument.
        Err(libc::EOPNOTSUPP) if unsafe { libc::fcntl(number, libc::F_GETPIPE_SZ) } > 0 => {
            let mut total = 0usize;
            let fitting = parts.iter().take_while(|part| {
                total = total.saturating_add(part.iov_len);
                total <= libc::PIPE_BUF
            });
            let (whole, rest) = parts.split_at(fitting.count());
            match rest.first() {
                Some(long) if whole.iter().all(|part| part.iov_len == 0) => {
                    attempt(&[part(long.iov_base, libc::PIPE_BUF)], 0)
                }
                _ => attempt(whole, 0),
            }
        }
        Err(libc::EOPNOTSUPP) => attempt(parts, 0),
        outcome => outcome,
    }
}

/// `None` if the call is not one to park in.
#[inline]
unsafe fn write_in_task(number: c_int, buffers: Buffers) -> Option<Outcome> {
    // Runtimes write to these two under locks that no hook sees, such as Rust's `stdout`.
    if matches!(number, libc::STDOUT_FILENO | libc::STDERR_FILENO) || buffers.length == 0 {
        return None;
    }
    let (sink, settings) = blocking(number)?;
    let send = Send { sink: &sink, settings, buffers, is_addressed: false };
    // SAFETY: the buffers are the caller's.
    unsafe {
        match sink.kind {
            Kind::File => None,
            Kind::Other => Some(send.run(|parts, _| write_some(number, parts))),
            Kind::Stream | Kind::Messages => Some(send.run(|parts, has_begun| {
                outcome(send_parts(number, parts, flags_for(0, has_begun)))
            })),
        }
    }
}

hooks! {
    fn write(number: c_int, buffer: *const c_void, length: usize) -> isize =
        |plain| serve(plain, || write_in_task(number, Buffers::one(&part(buffer, length))));
    fn writev(number: c_int, parts: *const iovec, count: c_int) -> isize =
        |plain| serve(plain, || write_in_task(number, Buffers::list(parts, count)?));

    fn send(number: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize =
        |plain| serve(plain, || {
            let whole = part(buffer, length);
            to_socket(number, Buffers::one(&whole), flags, false, |parts, flags, _| {
                send_parts(number, parts, flags)
            })
        });

    fn sendto(
        number: c_int,
        buffer: *const c_void,
        length: usize,
        flags: c_int,
        receiver: *const sockaddr,
        receiver_length: socklen_t,
    ) -> isize = |plain| serve(plain, || {
        let whole = part(buffer, length);
        to_socket(number, Buffers::one(&whole), flags, !receiver.is_null(), |parts, flags, _| {
            let iovec { iov_base, iov_len } = parts[0];
            sendto::real(number, iov_base, iov_len, flags, receiver, receiver_length)
        })
    });

    fn sendmsg(number: c_int, message: *const msghdr, flags: c_int) -> isize =
        |plain| serve(plain, || send_message(number, message, flags));
    fn sendmmsg(number: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int =
        |plain| serve(plain, || send_messages(number, messages, count, flags));
}
