//! The floor: a hand-written edge-triggered loop, which takes a short read to mean "no more".

use http_bench::Session;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::io::{Errno, Result};
use rustix::net::{RecvFlags, SendFlags, SocketFlags, accept_with, recv, send};
use std::os::fd::{AsRawFd, OwnedFd};

struct Connection {
    socket: OwnedFd,
    session: Session,
    sent: usize,
}

impl Connection {
    /// Does all that it can. Any error but `AGAIN` ends the connection.
    fn advance(&mut self, has_ended: bool) -> Result<()> {
        self.flush()?;
        loop {
            let room = self.session.room();
            let wanted = room.len();
            let (count @ 1.., _) = recv(&self.socket, room, RecvFlags::empty())? else {
                return Err(Errno::PIPE);
            };
            self.session.answer(count);
            self.sent = 0;
            self.flush()?;
            if count < wanted && !has_ended {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn flush(&mut self) -> Result<()> {
        while let rest @ [_, ..] = &self.session.output()[self.sent..] {
            self.sent += send(&self.socket, rest, SendFlags::NOSIGNAL)?;
        }
        Ok(())
    }
}

fn main() -> std::io::Result<()> {
    let (listener, epoll) = (http_bench::listen()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
    let edges = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
    epoll::add(&epoll, &listener, EventData::new_u64(u64::MAX), edges)?;
    let (mut connections, mut events) =
        (Vec::<Option<Connection>>::new(), Vec::with_capacity(1024));
    loop {
        events.clear();
        rustix::io::retry_on_intr(|| epoll::wait(&epoll, spare_capacity(&mut events), None))?;
        for &Event { flags, data, .. } in &events {
            if let Some(place) = connections.get_mut(data.u64() as usize) {
                let has_ended = flags.contains(EventFlags::RDHUP);
                place.take_if(|connection| {
                    connection.advance(has_ended).is_err_and(|error| error != Errno::AGAIN)
                });
                continue;
            }
            while let Ok(socket) = accept_with(&listener, SocketFlags::NONBLOCK) {
                let number = socket.as_raw_fd() as usize;
                epoll::add(&epoll, &socket, EventData::new_u64(number as u64), edges)?;
                connections.resize_with(connections.len().max(number + 1), || None);
                connections[number] =
                    Some(Connection { socket, session: Session::default(), sent: 0 });
            }
        }
    }
}
