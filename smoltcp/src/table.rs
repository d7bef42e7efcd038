//! Who has each socket. smoltcp has no accept queue and no lingering close, so both are here.
use crate::Error;
use cokern::{Duration, Instant};
use smoltcp::{
    iface::{SocketHandle, SocketSet},
    socket::tcp::{Socket, State},
};

/// How long a peer may take over a handshake, or over taking the last bytes of a dropped stream.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long an acknowledgement waits for an answer to travel with.
const ACK_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Free,
    Listening,
    /// A peer has begun to connect, and has until then to finish.
    Opening(Instant),
    /// Connected, with its place in the line for `accept`.
    Queued(u64),
    /// A `TcpStream` has it.
    Owned,
    /// Its stream is gone, and the peer has until then to finish.
    Closing(Instant),
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub handle: SocketHandle,
    pub role: Role,
    /// The local port.
    pub port: u16,
}

#[derive(Clone, Copy)]
pub struct Listener {
    port: u16,
    /// The socket for the next peer, unless none was free.
    slot: Option<usize>,
}

pub struct Table {
    pub sockets: SocketSet<'static>,
    pub slots: &'static mut [Slot],
    pub listeners: &'static mut [Option<Listener>],
    /// How many connections have ever been queued.
    pub arrivals: u64,
}

impl Table {
    pub fn socket(&mut self, index: usize) -> &mut Socket<'static> {
        self.sockets.get_mut(self.slots[index].handle)
    }

    pub fn claim(&mut self, role: Role, port: u16) -> Result<usize, Error> {
        let index =
            self.slots.iter().position(|slot| slot.role == Role::Free).ok_or(Error::NoSocket)?;
        (self.slots[index].role, self.slots[index].port) = (role, port);
        self.socket(index).set_ack_delay(Some(ACK_DELAY.into()));
        Ok(index)
    }

    /// Forgets a connection without a word to the peer.
    fn free(&mut self, index: usize) {
        let socket = self.socket(index);
        // Only `listen` clears a socket, which otherwise goes on trying to reach its peer.
        socket.abort();
        _ = socket.listen(1);
        socket.abort();
        self.slots[index].role = Role::Free;
    }

    /// Ends a socket's output.
    pub fn close(&mut self, index: usize) {
        let socket = self.socket(index);
        // `tend` cuts TIME-WAIT short, so the last acknowledgement must not be put off.
        socket.set_ack_delay(None);
        socket.close();
    }

    /// Begins to close a socket, which becomes free when the peer has had everything.
    pub fn release(&mut self, index: usize) {
        self.close(index);
        self.slots[index].role = Role::Closing(Instant::now() + PATIENCE);
    }

    pub fn is_in_use(&self, port: u16) -> bool {
        self.slots.iter().any(|slot| slot.role != Role::Free && slot.port == port)
            || self.is_bound(port)
    }

    fn is_bound(&self, port: u16) -> bool {
        self.listeners.iter().flatten().any(|listener| listener.port == port)
    }

    pub fn bind(&mut self, port: u16) -> Result<(), Error> {
        if port == 0 {
            return Err(Error::BadAddress);
        }
        if self.is_bound(port) {
            return Err(Error::PortInUse);
        }
        let place = self.listeners.iter().position(Option::is_none).ok_or(Error::NoSocket)?;
        let slot = Some(self.listen(port)?);
        self.listeners[place] = Some(Listener { port, slot });
        Ok(())
    }

    /// Resets the connections that nobody has accepted.
    pub fn unbind(&mut self, port: u16) {
        for listener in self.listeners.iter_mut() {
            listener.take_if(|listener| listener.port == port);
        }
        for index in 0..self.slots.len() {
            let slot = self.slots[index];
            if slot.port == port
                && matches!(slot.role, Role::Listening | Role::Opening(_) | Role::Queued(_))
            {
                self.socket(index).abort();
                self.release(index);
            }
        }
    }

    fn listen(&mut self, port: u16) -> Result<usize, Error> {
        let index = self.claim(Role::Listening, port)?;
        self.socket(index).listen(port).expect("a free socket is closed");
        Ok(index)
    }

    /// Takes the connection that has waited longest.
    pub fn accept(&mut self, port: u16) -> Option<usize> {
        let queued = self.slots.iter().enumerate().filter_map(|(index, slot)| match slot.role {
            Role::Queued(place) if slot.port == port => Some((place, index)),
            _ => None,
        });
        let (_, index) = queued.min()?;
        self.slots[index].role = Role::Owned;
        Some(index)
    }

    /// Gives each listener a socket that listens. A socket serves one peer, so this follows
    /// every packet: the next may be another peer's.
    pub fn keep_listening(&mut self, now: Instant) {
        for place in 0..self.listeners.len() {
            let Some(Listener { port, slot }) = self.listeners[place] else { continue };
            match slot {
                Some(index) if self.socket(index).is_listening() => continue,
                // A repeated SYN must not start a second connection beside the first.
                Some(index) if self.has_twin(index) => self.free(index),
                Some(index) => self.slots[index].role = Role::Opening(now + PATIENCE),
                None => {}
            }
            self.listeners[place] = Some(Listener { port, slot: self.listen(port).ok() });
        }
    }

    fn has_twin(&self, index: usize) -> bool {
        let ends = |slot: &Slot| {
            let socket = self.sockets.get::<Socket>(slot.handle);
            socket.is_open().then(|| (socket.local_endpoint(), socket.remote_endpoint()))
        };
        let ours = ends(&self.slots[index]);
        self.slots.iter().filter(|slot| ends(slot) == ours).count() > 1
    }

    /// Moves a socket on, after what it had to say has been sent. Returns
    /// when to look at it again, if it is waiting for its peer.
    pub fn tend(&mut self, index: usize, now: Instant) -> Option<Instant> {
        let role = self.slots[index].role;
        let socket = self.socket(index);
        if role == Role::Owned && socket.state() == State::TimeWait {
            // When TIME-WAIT ran out, smoltcp would drop the input that is still unread.
            socket.abort();
        }
        let (Role::Opening(deadline) | Role::Closing(deadline)) = role else { return None };
        match (role, socket.state()) {
            (_, State::Closed | State::TimeWait | State::Listen) => self.free(index),
            (Role::Opening(_), State::Established | State::CloseWait) => {
                self.arrivals += 1;
                self.slots[index].role = Role::Queued(self.arrivals);
            }
            _ if now >= deadline => {
                // The next round sends the reset, and then frees it.
                socket.abort();
                return Some(now);
            }
            _ => {
                // Unread input would shut the window on a peer that sends before it reads.
                while let Ok(1..) = socket.recv(|bytes| (bytes.len(), bytes.len())) {}
                return Some(deadline);
            }
        }
        None
    }
}
