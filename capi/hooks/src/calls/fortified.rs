//! What `_FORTIFY_SOURCE` turns calls into. libc's own go straight to the kernel, past the other
//! hooks. A call that would overflow is left to libc, which reports it and aborts.

use super::polling::{poll, ppoll};
use super::receive::{pread, read, recv, recvfrom};
use libc::{c_int, c_void, nfds_t, off_t, pollfd, sigset_t, sockaddr, socklen_t, timespec};

fn holds(room: usize, entries: nfds_t) -> bool {
    room / size_of::<pollfd>() >= entries as usize
}

hooks! {
    fn __read_chk(number: c_int, buffer: *mut c_void, length: usize, room: usize) -> isize =
        |plain| if length <= room { read(number, buffer, length) } else { plain() };

    fn __pread_chk(number: c_int, buffer: *mut c_void, length: usize, offset: off_t, room: usize)
        -> isize =
        |plain| if length <= room { pread(number, buffer, length, offset) } else { plain() };

    fn __pread64_chk(number: c_int, buffer: *mut c_void, length: usize, offset: off_t, room: usize)
        -> isize = |_| __pread_chk(number, buffer, length, offset, room);

    fn __recv_chk(number: c_int, buffer: *mut c_void, length: usize, room: usize, flags: c_int)
        -> isize =
        |plain| if length <= room { recv(number, buffer, length, flags) } else { plain() };

    fn __recvfrom_chk(
        number: c_int,
        buffer: *mut c_void,
        length: usize,
        room: usize,
        flags: c_int,
        sender: *mut sockaddr,
        sender_length: *mut socklen_t,
    ) -> isize = |plain| match length <= room {
        true => recvfrom(number, buffer, length, flags, sender, sender_length),
        false => plain(),
    };

    fn __poll_chk(entries: *mut pollfd, count: nfds_t, limit: c_int, room: usize) -> c_int =
        |plain| if holds(room, count) { poll(entries, count, limit) } else { plain() };

    fn __ppoll_chk(
        entries: *mut pollfd,
        count: nfds_t,
        limit: *const timespec,
        mask: *const sigset_t,
        room: usize,
    ) -> c_int =
        |plain| if holds(room, count) { ppoll(entries, count, limit, mask) } else { plain() };
}
