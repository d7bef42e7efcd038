//! Unix sockets.

use super::socket::{Socket, connect};
use rustix::net::{AddressFamily, RecvFlags, SocketAddrUnix};
use std::io;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

/// [`std::os::unix::net::UnixListener`], for tasks.
///
/// Calls fail as the [module](super) says.
///
/// ```no_run
/// use std::io::{self, Write};
///
/// cokern::run(|| -> io::Result<()> {
///     let listener = cokern::net::UnixListener::bind("greeter.sock")?;
///     listener.incoming().try_for_each(|client| client?.write_all(b"hello"))
/// })?;
/// # io::Result::Ok(())
/// ```
pub struct UnixListener(Socket<net::UnixListener>);

listener!(UnixListener, net::UnixListener, SocketAddr, UnixStream);

impl UnixListener {
    /// Listens at `path`, which must not exist.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Listens at a path or an abstract name.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Socket::unblocked(net::UnixListener::bind_addr(address)?).map(Self)
    }
}

/// [`std::os::unix::net::UnixStream`], for tasks.
///
/// Calls fail as the [module](super) says.
///
/// ```
/// use std::io::{self, Write};
///
/// let (mut near, far) = cokern::net::UnixStream::pair()?;
/// let heard = cokern::run(|| {
///     near.write_all(b"hello")?;
///     drop(near);
///     io::read_to_string(far)
/// })?;
/// assert_eq!(heard, "hello");
/// # io::Result::Ok(())
/// ```
pub struct UnixStream(Socket<net::UnixStream>);

carrier!(UnixStream, net::UnixStream, SocketAddr, is_stream = true);
read_and_write!(UnixStream, &UnixStream);

impl UnixStream {
    /// Connects to the listener at `path`, waiting while its queue is full.
    pub fn connect<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Like [`connect`](Self::connect), for a path or an abstract name.
    pub fn connect_addr(address: &SocketAddr) -> io::Result<Self> {
        let address = match (address.as_pathname(), address.as_abstract_name()) {
            (Some(path), _) => SocketAddrUnix::new(path)?,
            (_, Some(name)) => SocketAddrUnix::new_abstract_name(name)?,
            (None, None) => SocketAddrUnix::new_unnamed(),
        };
        let socket = Socket::stream(AddressFamily::UNIX)?;
        socket.perform_by_retrying(|inner| connect(inner, &address))?;
        Ok(Self(socket))
    }

    /// Two streams that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::UnixStream::pair()?;
        Ok((Self(Socket::new(near)), Self(Socket::new(far))))
    }

    /// Unlike TCP, a short read here does not show that nothing is left.
    #[inline(always)]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.receive(buffer, RecvFlags::empty(), false)
    }

    delegate! { net::UnixStream:
        fn shutdown(how: Shutdown) -> ();
    }
}

/// [`std::os::unix::net::UnixDatagram`], for tasks.
///
/// Calls fail as the [module](super) says.
///
/// ```
/// let (near, far) = cokern::net::UnixDatagram::pair()?;
/// let length = cokern::run(|| near.send(b"ping").and_then(|_| far.recv(&mut [0; 8])))?;
/// assert_eq!(length, 4);
/// # std::io::Result::Ok(())
/// ```
pub struct UnixDatagram(Socket<net::UnixDatagram>);

carrier!(UnixDatagram, net::UnixDatagram, SocketAddr, is_stream = false);

impl UnixDatagram {
    /// Binds `path`, which must not exist.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Binds a path or an abstract name.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Socket::unblocked(net::UnixDatagram::bind_addr(address)?).map(Self)
    }

    /// A socket with no address.
    pub fn unbound() -> io::Result<Self> {
        Socket::unblocked(net::UnixDatagram::unbound()?).map(Self)
    }

    /// Two sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::UnixDatagram::pair()?;
        Ok((Self(Socket::unblocked(near)?), Self(Socket::unblocked(far)?)))
    }

    /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.0.inner.connect(path)
    }

    /// Sends one datagram to `path`, waiting while its queue is full.
    pub fn send_to<P: AsRef<Path>>(&self, bytes: &[u8], path: P) -> io::Result<usize> {
        self.send_to_addr(bytes, &SocketAddr::from_pathname(path)?)
    }

    /// Like [`send_to`](Self::send_to), for a path or an abstract name.
    pub fn send_to_addr(&self, bytes: &[u8], address: &SocketAddr) -> io::Result<usize> {
        self.0.perform_by_retrying(|inner| inner.send_to_addr(bytes, address))
    }

    wait_to! { Write, net::UnixDatagram:
        fn send(bytes: &[u8]) -> usize;
    }

    wait_to! { Read, net::UnixDatagram:
        fn recv(buffer: &mut [u8]) -> usize;
        fn recv_from(buffer: &mut [u8]) -> (usize, SocketAddr);
    }

    delegate! { net::UnixDatagram:
        fn connect_addr(address: &SocketAddr) -> ();
        fn shutdown(how: Shutdown) -> ();
    }
}
