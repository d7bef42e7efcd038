//! Lets a forwarded port take many connections at once.
//!
//! QEMU listens with a backlog of one, and has no setting for it. Linux drops the rest of a burst,
//! and those clients wait seconds to try again. A second `listen` on the socket raises the limit.

use std::net::{SocketAddr, TcpListener};
use std::{fs, io};

use rustix::net::{listen, sockopt::socket_acceptconn};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

const BACKLOG: i32 = 1024;

/// Raises the backlog of the socket on which our child `qemu` listens at `address`.
pub fn raise(qemu: Pid, address: SocketAddr) -> io::Result<()> {
    let process = pidfd_open(qemu, PidfdFlags::empty())?;
    for entry in fs::read_dir(format!("/proc/{}/fd", qemu.as_raw_nonzero()))? {
        let Ok(number) = entry?.file_name().to_string_lossy().parse() else { continue };
        let socket = match pidfd_getfd(&process, number, PidfdGetfdFlags::empty()) {
            // It has been closed since it was listed.
            Err(rustix::io::Errno::BADF) => continue,
            copy => TcpListener::from(copy?),
        };
        if socket_acceptconn(&socket) == Ok(true) && socket.local_addr().ok() == Some(address) {
            return Ok(listen(&socket, BACKLOG)?);
        }
    }
    Err(io::ErrorKind::NotFound.into())
}
