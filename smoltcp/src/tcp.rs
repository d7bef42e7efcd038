//! Listeners and streams.
use crate::{
    Error, Network,
    network::{READABLE, WRITABLE, wait},
    table::Role,
};
use core::cell::Cell;
use core::net::{IpAddr, SocketAddr, SocketAddrV4};
use smoltcp::socket::tcp::{RecvError, Socket, State};

/// Takes connections on a port. Dropping it resets those that were not accepted.
pub struct TcpListener {
    network: &'static Network,
    port: u16,
}

impl TcpListener {
    /// Listens on a port, which is not zero.
    pub fn bind(network: &'static Network, port: u16) -> Result<Self, Error> {
        network.table.borrow_mut().bind(port)?;
        Ok(Self { network, port })
    }

    /// Waits for the next connection. If the wait is interrupted, none was taken.
    pub fn accept(&self) -> Result<TcpStream, Error> {
        loop {
            if let Some(index) = self.network.table.borrow_mut().accept(self.port) {
                return Ok(TcpStream::new(self.network, index));
            }
            wait(&self.network.arrival, READABLE)?;
        }
    }
}

impl Drop for TcpListener {
    fn drop(&mut self) {
        self.network.table.borrow_mut().unbind(self.port);
        self.network.signal.raise();
    }
}

/// A connection, read and written through [`embedded_io`]'s traits. They are implemented for
/// `&TcpStream` too, so one task can read while another writes.
///
/// An interrupted call has moved no bytes. Dropping the stream does not block: the peer has ten
/// seconds to take what was written and hang up, and is then reset.
pub struct TcpStream {
    network: &'static Network,
    index: usize,
    is_shut_down: Cell<bool>,
}

impl TcpStream {
    fn new(network: &'static Network, index: usize) -> Self {
        Self { network, index, is_shut_down: Cell::new(false) }
    }

    /// Connects to a peer. One that is silent is tried until a `cokern::timeout` ends the wait.
    pub fn connect(network: &'static Network, peer: SocketAddrV4) -> Result<Self, Error> {
        let port = unused_port(network);
        let index = network.table.borrow_mut().claim(Role::Owned, port)?;
        let stream = Self::new(network, index);
        stream
            .with(|socket| socket.connect(network.interface.borrow_mut().context(), peer, port))
            .map_err(|_| Error::BadAddress)?;
        network.signal.raise();
        stream.wait_for(WRITABLE, |socket| match socket.state() {
            State::SynSent | State::SynReceived => None,
            State::Closed => Some(Err(Error::Refused)),
            _ => Some(Ok(())),
        })?;
        Ok(stream)
    }

    /// The peer's address, until the connection is over.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        let peer = self.with(|socket| socket.remote_endpoint())?;
        Some(SocketAddr::new(IpAddr::from(peer.addr), peer.port))
    }

    /// Ends the output after what has been written. Reading goes on.
    pub fn shutdown(&self) {
        self.is_shut_down.set(true);
        self.network.table.borrow_mut().close(self.index);
        self.network.signal.raise();
    }

    fn with<T>(&self, action: impl FnOnce(&mut Socket<'static>) -> T) -> T {
        action(self.network.table.borrow_mut().socket(self.index))
    }

    /// Makes `attempt` until it has an outcome, which may leave something to tell the peer.
    fn wait_for<T>(
        &self,
        bit: u32,
        mut attempt: impl FnMut(&mut Socket<'static>) -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        loop {
            if let Some(outcome) = self.with(&mut attempt) {
                self.network.signal.raise();
                return outcome;
            }
            wait(&self.network.events[self.index], bit)?;
        }
    }
}

/// The next of the ports from 49152 up that no socket has.
fn unused_port(network: &Network) -> u16 {
    loop {
        let port = network.last_port.get().wrapping_add(1) | 0xc000;
        network.last_port.set(port);
        if !network.table.borrow().is_in_use(port) {
            return port;
        }
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        self.network.table.borrow_mut().release(self.index);
        self.network.signal.raise();
    }
}

impl embedded_io::ErrorType for &TcpStream {
    type Error = Error;
}

impl embedded_io::Read for &TcpStream {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        self.wait_for(READABLE, |socket| match socket.recv_slice(buffer) {
            Ok(0) if !buffer.is_empty() => None,
            Ok(count) => Some(Ok(count)),
            Err(RecvError::Finished) => Some(Ok(0)),
            Err(RecvError::InvalidState) => Some(Err(Error::Reset)),
        })
    }
}

impl embedded_io::Write for &TcpStream {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.wait_for(WRITABLE, |socket| match socket.send_slice(bytes) {
            Ok(0) if !bytes.is_empty() => None,
            Ok(count) => Some(Ok(count)),
            Err(_) if self.is_shut_down.get() => Some(Err(Error::ShutDown)),
            Err(_) => Some(Err(Error::Reset)),
        })
    }

    /// Waits until the peer has acknowledged everything written.
    fn flush(&mut self) -> Result<(), Error> {
        self.wait_for(WRITABLE, |socket| match socket.send_queue() {
            0 => Some(Ok(())),
            _ => (!socket.is_open()).then_some(Err(Error::Reset)),
        })
    }
}

impl embedded_io::ErrorType for TcpStream {
    type Error = Error;
}

impl embedded_io::Read for TcpStream {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        (&*self).read(buffer)
    }
}

impl embedded_io::Write for TcpStream {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> Result<(), Error> {
        (&*self).flush()
    }
}
