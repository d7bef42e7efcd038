//! The `read` and `recv` families.

use super::buffers::{Buffers, message_of, part, partial};
use super::helper::counted_elsewhere;
use super::polling::ready;
use super::{blocking, serve};
use crate::descriptor::{Descriptor, Kind, Settings};
use crate::task::{Outcome, outcome, take_turns};
use crate::time::{duration_of, timespec_of};
use crate::time_limit::TimeLimit;
use cokern::io::Interest;
use cokern::{Duration, Instant};
use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, POLLERR, POLLHUP, POLLIN, POLLRDHUP};
use libc::{c_int, c_uint, c_void, iovec, mmsghdr, msghdr, off_t, sockaddr, socklen_t, timespec};
use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// As an offset: wherever the descriptor is.
const HERE: off_t = -1;

/// Once urgent data is taken out of band, a read can stop at its mark, and epoll does not say so.
static TAKES_URGENT_DATA: AtomicBool = AtomicBool::new(false);

/// One blocking receive from a socket.
struct Receive<'a> {
    socket: &'a Descriptor,
    settings: Settings,
    buffers: Buffers<'a>,
    flags: c_int,
    /// An attempt sets this if the kernel would go no further in one call.
    is_at_boundary: &'a Cell<bool>,
}

impl Receive<'_> {
    /// The bytes that it waits for.
    #[inline]
    fn target(&self) -> usize {
        // A peek at a Unix socket settles for what is there.
        let waits_for_more = self.flags & MSG_PEEK == 0 || self.settings.is_plain_tcp;
        match self.socket.kind {
            Kind::Stream if waits_for_more && self.flags & MSG_WAITALL != 0 => self.buffers.length,
            Kind::Stream if waits_for_more => self.settings.low_water.min(self.buffers.length),
            _ => 0,
        }
    }

    /// `attempt` makes the real call, for some of the buffers and with other flags.
    #[inline]
    fn run(&self, mut attempt: impl FnMut(&[iovec], c_int) -> Outcome) -> Outcome {
        let &Self { socket, settings, buffers, flags, .. } = self;
        let (target, is_peek) = (self.target(), flags & MSG_PEEK != 0);
        let mut time_limit = TimeLimit::new(settings.receive_limit);
        // After an interrupted wait there is one more try, in case the bytes came unnoticed.
        let mut waited = match socket.take_drained() {
            true => socket.wait(Interest::Read, &mut time_limit),
            false => Ok(take_turns()?),
        };
        let mut done = 0;
        loop {
            if socket.check_open().is_err() {
                return partial(done, libc::EBADF);
            }
            // An error that follows some bytes is left for the next call to report.
            if done > 0 && self.has_only_an_error() {
                return Ok(done);
            }
            let start = if is_peek { 0 } else { done };
            let flags = flags & !MSG_WAITALL | MSG_DONTWAIT;
            match buffers.after(start, |parts| attempt(parts, flags)) {
                Ok(0) => return Ok(done),
                Ok(count) => {
                    done = start + count;
                    if done >= target || self.is_at_boundary.get() {
                        self.note_if_drained(start, done);
                        return Ok(done);
                    }
                    if !is_peek {
                        continue;
                    }
                    if ready(socket.number, POLLRDHUP) != 0 {
                        return Ok(done);
                    }
                }
                Err(libc::EAGAIN) => {}
                Err(code) => return partial(done, code),
            }
            if let Err(code) = waited {
                return partial(done, code);
            }
            waited = socket.wait(Interest::Read, &mut time_limit);
        }
    }

    #[inline]
    fn note_if_drained(&self, start: usize, done: usize) {
        let is_ordinary = self.flags & MSG_PEEK == 0
            && self.settings.low_water == 1
            && !TAKES_URGENT_DATA.load(Relaxed);
        if self.settings.is_plain_tcp && is_ordinary && start == 0 && done < self.buffers.length {
            self.socket.note_drained();
        }
    }

    #[cold]
    fn has_only_an_error(&self) -> bool {
        let mut queued: c_int = 0;
        ready(self.socket.number, 0) == POLLERR | POLLHUP
            // SAFETY: this request writes an integer.
            && unsafe { libc::ioctl(self.socket.number, libc::FIONREAD, &mut queued) } == 0
            && queued == 0
    }
}

/// `None` if the call will not block.
#[inline]
fn from_socket(
    number: c_int,
    buffers: Buffers,
    flags: c_int,
    mut attempt: impl FnMut(&[iovec], c_int, &Cell<bool>) -> Outcome,
) -> Option<Outcome> {
    if flags & (MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_ERRQUEUE) != 0 {
        return None;
    }
    let (socket, settings) = blocking(number)?;
    let is_at_boundary = &Cell::new(false);
    let receive = Receive { socket: &socket, settings, buffers, flags, is_at_boundary };
    Some(receive.run(|parts, flags| attempt(parts, flags, is_at_boundary)))
}

#[inline]
unsafe fn receive_parts(number: c_int, parts: &[iovec], flags: c_int) -> Outcome {
    // SAFETY: the buffers are the caller's.
    outcome(unsafe {
        match parts {
            [one] => recv::real(number, one.iov_base, one.iov_len, flags),
            _ => recvmsg::real(number, &mut message_of(parts), flags),
        }
    })
}

unsafe fn receive_message(number: c_int, message: *mut msghdr, flags: c_int) -> Option<Outcome> {
    // SAFETY: the header and all that it points to are the caller's.
    unsafe {
        let asked = *message.as_ref()?;
        let buffers = Buffers::list(asked.msg_iov, asked.msg_iovlen)?;
        from_socket(number, buffers, flags, |parts, flags, is_at_boundary| {
            let (msg_iov, msg_iovlen) = (parts.as_ptr().cast_mut(), parts.len());
            let mut answer = msghdr { msg_iov, msg_iovlen, ..asked };
            let count = outcome(recvmsg::real(number, &mut answer, flags))?;
            is_at_boundary.set(carries_descriptors(&answer));
            *message = msghdr { msg_iov: asked.msg_iov, msg_iovlen: asked.msg_iovlen, ..answer };
            Ok(count)
        })
    }
}

unsafe fn carries_descriptors(message: &msghdr) -> bool {
    // SAFETY: the kernel has just written the control messages.
    let mut controls = unsafe {
        std::iter::successors(libc::CMSG_FIRSTHDR(message).as_ref(), |&control| {
            libc::CMSG_NXTHDR(message, control).as_ref()
        })
    };
    let rights = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    message.msg_flags & libc::MSG_CTRUNC != 0
        || controls.any(|control| (control.cmsg_level, control.cmsg_type) == rights)
}

unsafe fn receive_messages(
    number: c_int,
    (messages, count): (*mut mmsghdr, c_uint),
    flags: c_int,
    limit: *mut timespec,
) -> Option<Outcome> {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let deadline = match limit.as_ref() {
            Some(limit) => Some(Instant::now() + duration_of(limit)?),
            None => None,
        };
        let count = NonZero::new(count)?.get() as usize;
        let each_flags = flags & !libc::MSG_WAITFORONE;
        let mut done = 0;
        while done < count {
            let message = messages.as_mut().map(|_| &mut *messages.add(done))?;
            let header = &raw mut message.msg_hdr;
            let received = match done {
                0 => receive_message(number, header, each_flags)?,
                _ if flags == each_flags => outcome(recvmsg(number, header, flags)),
                _ => outcome(recvmsg(number, header, each_flags | MSG_DONTWAIT)),
            };
            match received {
                Ok(length) => message.msg_len = length as c_uint,
                Err(code) => return Some(partial(done, code)),
            }
            done += 1;
            // As in the kernel, the time is looked at only between messages.
            if let Some(left) = deadline.map(|deadline| deadline - Instant::now()) {
                limit.write(timespec_of(left));
                if left.is_zero() {
                    break;
                }
            }
        }
        Some(Ok(done))
    }
}

unsafe fn read_at(number: c_int, parts: &[iovec], offset: off_t, flags: c_int) -> isize {
    // SAFETY: the buffers are the caller's.
    unsafe { libc::preadv2(number, parts.as_ptr(), parts.len() as c_int, offset, flags) }
}

/// Takes what is in the page cache at once, and waits for the disk on another thread.
unsafe fn from_file(number: c_int, buffers: Buffers, offset: off_t) -> Option<Outcome> {
    let mut done = 0;
    while done < buffers.length {
        let offset = if offset == HERE { HERE } else { offset.saturating_add(done as off_t) };
        // SAFETY: the buffers are the caller's.
        let count = buffers.after(done, |parts| unsafe {
            let slowly = || read_at(number, parts, offset, 0);
            match outcome(read_at(number, parts, offset, libc::RWF_NOWAIT)) {
                Err(libc::EAGAIN) => counted_elsewhere(slowly).unwrap_or_else(|| outcome(slowly())),
                outcome => outcome,
            }
        });
        match count {
            Ok(0) => break,
            Ok(count) => done += count,
            // The file system cannot say whether it would wait, or the call is a wrong one.
            Err(_) if done == 0 => return None,
            Err(_) => break,
        }
    }
    Some(Ok(done))
}

/// How long a terminal in raw mode waits before it returns no bytes, if it is set to.
fn terminal_limit(number: c_int) -> Option<Duration> {
    // SAFETY: it is all integers, and each request writes the type that it is given.
    let (modes, is_master) = unsafe {
        let mut modes: libc::termios = std::mem::zeroed();
        outcome(libc::tcgetattr(number, &mut modes)).ok()?;
        // A master reports the modes of the other end.
        (modes, libc::ioctl(number, libc::TIOCGPTN, &mut 0u32) == 0)
    };
    let gives_up = modes.c_lflag & libc::ICANON == 0 && modes.c_cc[libc::VMIN] == 0 && !is_master;
    gives_up.then(|| Duration::from_millis(100) * modes.c_cc[libc::VTIME].into())
}

unsafe fn from_other(source: &Descriptor, buffers: Buffers) -> Outcome {
    let number = source.number;
    let attempt = |flags| {
        // SAFETY: the buffers are the caller's.
        buffers.after(0, |parts| outcome(unsafe { read_at(number, parts, HERE, flags) }))
    };
    take_turns()?;
    let (mut waited, mut time_limit) = (Ok(()), None);
    loop {
        source.check_open()?;
        let may_be_terminal = match attempt(libc::RWF_NOWAIT) {
            Err(libc::EOPNOTSUPP) if ready(number, POLLIN) != 0 => return attempt(0),
            Err(code @ (libc::EOPNOTSUPP | libc::EAGAIN)) => code == libc::EOPNOTSUPP,
            outcome => return outcome,
        };
        if waited == Err(libc::EAGAIN) {
            return Ok(0);
        }
        waited?;
        let limit = || may_be_terminal.then(|| terminal_limit(number))?;
        waited =
            source.wait(Interest::Read, time_limit.get_or_insert_with(|| TimeLimit::new(limit())));
    }
}

/// `None` if the call will not block, or cannot be kept from it.
#[inline]
unsafe fn read_in_task(number: c_int, buffers: Buffers, offset: Option<off_t>) -> Option<Outcome> {
    if buffers.length == 0 || offset.is_some_and(|offset| offset < 0) {
        return None;
    }
    let (source, settings) = blocking(number)?;
    // SAFETY: the buffers are the caller's.
    unsafe {
        match (source.kind, offset) {
            (Kind::File, _) => from_file(number, buffers, offset.unwrap_or(HERE)),
            (_, Some(_)) => None,
            (Kind::Other, None) => Some(from_other(&source, buffers)),
            (Kind::Stream | Kind::Messages, None) => {
                let is_at_boundary = &Cell::new(false);
                let receive =
                    Receive { socket: &source, settings, buffers, flags: 0, is_at_boundary };
                Some(receive.run(|parts, flags| receive_parts(number, parts, flags)))
            }
        }
    }
}

/// [`serve`], for a call that takes `recv`'s flags.
#[inline(always)]
fn serve_with<T: TryFrom<usize> + From<i8>>(
    flags: c_int,
    plain: impl FnOnce() -> T,
    in_task: impl FnOnce() -> Option<Outcome>,
) -> T {
    if flags & libc::MSG_OOB != 0 {
        TAKES_URGENT_DATA.store(true, Relaxed);
    }
    serve(plain, in_task)
}

hooks! {
    fn read(number: c_int, buffer: *mut c_void, length: usize) -> isize =
        |plain| serve(plain, || read_in_task(number, Buffers::one(&part(buffer, length)), None));
    fn readv(number: c_int, parts: *const iovec, count: c_int) -> isize =
        |plain| serve(plain, || read_in_task(number, Buffers::list(parts, count)?, None));

    fn pread(number: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize = |plain| {
        serve(plain, || read_in_task(number, Buffers::one(&part(buffer, length)), Some(offset)))
    };
    fn preadv(number: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize =
        |plain| serve(plain, || read_in_task(number, Buffers::list(parts, count)?, Some(offset)));
    fn pread64(number: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize =
        |_| pread(number, buffer, length, offset);
    fn preadv64(number: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize =
        |_| preadv(number, parts, count, offset);

    fn recv(number: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize =
        |plain| serve_with(flags, plain, || {
            from_socket(number, Buffers::one(&part(buffer, length)), flags, |parts, flags, _| {
                receive_parts(number, parts, flags)
            })
        });

    fn recvfrom(
        number: c_int,
        buffer: *mut c_void,
        length: usize,
        flags: c_int,
        sender: *mut sockaddr,
        sender_length: *mut socklen_t,
    ) -> isize = |plain| serve_with(flags, plain, || {
        from_socket(number, Buffers::one(&part(buffer, length)), flags, |parts, flags, _| {
            let iovec { iov_base, iov_len } = parts[0];
            outcome(recvfrom::real(number, iov_base, iov_len, flags, sender, sender_length))
        })
    });

    fn recvmsg(number: c_int, message: *mut msghdr, flags: c_int) -> isize =
        |plain| serve_with(flags, plain, || receive_message(number, message, flags));

    fn recvmmsg(number: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, limit: *mut timespec)
        -> c_int = |plain| serve_with(flags, plain, || receive_messages(number, (messages, count), flags, limit));
}
