//! UDP.

use super::address::{ToSocketAddrs, try_each};
use super::socket::Socket;
use crate::io::Interest;
use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};

/// [`std::net::UdpSocket`], for tasks.
///
/// Calls fail as the [module](super) says.
///
/// ```
/// let mut buffer = [0; 4];
/// cokern::run(|| {
///     let socket = cokern::net::UdpSocket::bind("127.0.0.1:0")?;
///     socket.send_to(b"ping", socket.local_addr()?)?;
///     socket.recv_from(&mut buffer)
/// })?;
/// assert_eq!(&buffer, b"ping");
/// # std::io::Result::Ok(())
/// ```
pub struct UdpSocket(Socket<net::UdpSocket>);

carrier!(UdpSocket, net::UdpSocket, SocketAddr, is_stream = false);

impl UdpSocket {
    /// Binds the first address that works.
    pub fn bind<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        Socket::unblocked(try_each(address, net::UdpSocket::bind)?).map(Self)
    }

    /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect<A: ToSocketAddrs>(&self, address: A) -> io::Result<()> {
        try_each(address, |address| self.0.inner.connect(address))
    }

    /// Sends one datagram to the first of the addresses.
    pub fn send_to<A: ToSocketAddrs>(&self, bytes: &[u8], address: A) -> io::Result<usize> {
        let first = address.to_socket_addrs()?.next();
        self.0.perform(Interest::Write, |inner| inner.send_to(bytes, first.as_slice()))
    }

    wait_to! { Write, net::UdpSocket:
        fn send(bytes: &[u8]) -> usize;
    }

    wait_to! { Read, net::UdpSocket:
        fn recv(buffer: &mut [u8]) -> usize;
        fn recv_from(buffer: &mut [u8]) -> (usize, SocketAddr);
        fn peek(buffer: &mut [u8]) -> usize;
        fn peek_from(buffer: &mut [u8]) -> (usize, SocketAddr);
    }

    delegate! { net::UdpSocket:
        fn broadcast() -> bool;
        fn set_broadcast(broadcast: bool) -> ();
        fn ttl() -> u32;
        fn set_ttl(ttl: u32) -> ();
        fn multicast_loop_v4() -> bool;
        fn set_multicast_loop_v4(loops: bool) -> ();
        fn multicast_loop_v6() -> bool;
        fn set_multicast_loop_v6(loops: bool) -> ();
        fn multicast_ttl_v4() -> u32;
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }
}
