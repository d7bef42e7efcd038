//! The sockets of `std::net` and `std::os::unix::net`, for tasks.
//!
//! ```
//! use cokern::net::{TcpListener, TcpStream};
//! use std::io::{self, Write};
//!
//! let greeting = cokern::run(|| {
//!     let listener = TcpListener::bind("127.0.0.1:0")?;
//!     TcpStream::connect(listener.local_addr()?)?.write_all(b"hello")?;
//!     io::read_to_string(listener.accept()?.0)
//! })?;
//! assert_eq!(greeting, "hello");
//! # io::Result::Ok(())
//! ```
//!
//! A call that would block parks the task; outside a task it blocks the thread. Sockets are `Send`
//! and `Sync`, and belong to no scheduler. [`timeout`](crate::timeout) and cancellation arrive as
//! an `io::Error` that holds the [`Error`](crate::Error). The interrupted call has moved no bytes,
//! though a loop such as `write_all` may have.

mod address;
#[macro_use]
mod macros;
mod socket;
mod tcp;
mod udp;
mod unix;

pub use address::ToSocketAddrs;
#[doc(no_inline)]
pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6,
};
pub use tcp::{TcpListener, TcpStream};
pub use udp::UdpSocket;
pub use unix::{UnixDatagram, UnixListener, UnixStream};

/// A listener's connections, without end: see [`TcpListener::incoming`].
#[derive(Debug)]
pub struct Incoming<'a, L = TcpListener>(&'a L);
