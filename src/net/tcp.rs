//! TCP.

use super::address::{ToSocketAddrs, try_each};
use super::socket::{Socket, connect};
use crate::io::Interest;
use core::time::Duration;
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, bind, listen, sockopt};
use std::io::{self, ErrorKind};
use std::net::{self, Shutdown, SocketAddr};

fn family(address: SocketAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 }
}

/// [`std::net::TcpListener`], for tasks. The [module](super) has an example, and says how calls fail.
pub struct TcpListener(Socket<net::TcpListener>);

listener!(TcpListener, net::TcpListener, SocketAddr, TcpStream);

impl TcpListener {
    /// Listens on the first address that works, with as long a queue as the system allows.
    pub fn bind<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        try_each(address, |address| Self::listen(address, false))
    }

    /// Like [`bind`](Self::bind), with `SO_REUSEPORT`: each thread binds the same address, and the
    /// kernel spreads the connections among them.
    pub fn bind_shared<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        try_each(address, |address| Self::listen(address, true))
    }

    fn listen(address: SocketAddr, is_shared: bool) -> io::Result<Self> {
        let socket = Socket::stream(family(address))?;
        sockopt::set_socket_reuseaddr(&socket.inner, true)?;
        sockopt::set_socket_reuseport(&socket.inner, is_shared)?;
        bind(&socket.inner, &address)?;
        listen(&socket.inner, i32::MAX)?;
        Ok(Self(socket))
    }

    delegate! { net::TcpListener:
        fn ttl() -> u32;
        fn set_ttl(ttl: u32) -> ();
    }
}

/// [`std::net::TcpStream`], for tasks. The [module](super) has an example, and says how calls fail.
pub struct TcpStream(Socket<net::TcpStream>);

carrier!(TcpStream, net::TcpStream, SocketAddr, is_stream = true);
read_and_write!(TcpStream, &TcpStream);

impl TcpStream {
    /// Connects to the first address that answers. If that is interrupted, the attempt is closed.
    pub fn connect<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        try_each(address, |address| Self::open(address, None))
    }

    /// Like [`connect`](Self::connect), but fails with `TimedOut` after `timeout`.
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        if timeout.is_zero() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a timeout cannot be zero"));
        }
        Self::open(*address, Some(timeout))
    }

    fn open(address: SocketAddr, timeout: Option<Duration>) -> io::Result<Self> {
        let socket = Socket::stream(family(address))?;
        let step = || connect(&socket.inner, &address);
        match socket.watch().perform(Interest::Write, || timeout, step) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Errno::TIMEDOUT.into()),
            outcome => outcome.map(|()| Self(socket)),
        }
    }

    /// Like `read`, but leaves the bytes to be read again.
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.receive(buffer, RecvFlags::PEEK, false)
    }

    #[inline(always)]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.receive(buffer, RecvFlags::empty(), true)
    }

    delegate! { net::TcpStream:
        fn shutdown(how: Shutdown) -> ();
        fn nodelay() -> bool;
        fn set_nodelay(nodelay: bool) -> ();
        fn ttl() -> u32;
        fn set_ttl(ttl: u32) -> ();
    }
}
