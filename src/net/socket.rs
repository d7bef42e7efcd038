//! What every kind of socket does.

use crate::io::{Interest, Key, Watch, wait_for_any};
use crate::platform::hosted::report;
use crate::time::Instant;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::time::Duration;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::addr::SocketAddrArg;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// The most buffers that Linux takes in one call.
const MOST_BUFFERS: usize = 1024;
/// Streams rely on this, and not on the descriptor's mode, which saves a call for each `accept`.
const SEND: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

/// How long calls wait. Clones share it, as std's share the kernel's settings.
#[derive(Default)]
struct Timeouts {
    never_waits: AtomicBool,
    /// By interest, in microseconds; zero is for ever.
    micros: [AtomicU64; 2],
}

/// One of std's sockets, and the means to wait for it.
pub struct Socket<T> {
    pub inner: T,
    key: Key,
    /// Empty until something is set.
    timeouts: OnceLock<Arc<Timeouts>>,
    /// Other code has had the descriptor. It may have taken urgent data out of band, or added a
    /// layer such as TLS; a read can then stop short with data left, and epoll does not say so.
    is_exposed: AtomicBool,
}

impl<T: AsFd> Socket<T> {
    /// Only a stream may be in blocking mode.
    pub fn new(inner: T) -> Self {
        Self { inner, key: Key::new(), timeouts: OnceLock::new(), is_exposed: false.into() }
    }

    /// The socket, for code that may do anything with its descriptor.
    pub fn expose(&self) -> &T {
        self.is_exposed.store(true, Relaxed);
        &self.inner
    }

    pub fn unblocked(inner: T) -> io::Result<Self> {
        ioctl_fionbio(&inner, true)?;
        Ok(Self::new(inner))
    }

    /// Takes over a socket. This fails only for a bad descriptor, and then so will every call.
    pub fn adopt(inner: T, is_stream: bool) -> Self {
        if !is_stream {
            let _ = ioctl_fionbio(&inner, true);
        }
        Self { is_exposed: true.into(), ..Self::new(inner) }
    }

    /// Takes on the read and write timeouts that the kernel has for it.
    pub fn inherit_timeouts(&self, timeouts: [io::Result<Option<Duration>>; 2]) {
        for (interest, timeout) in [Interest::Read, Interest::Write].into_iter().zip(timeouts) {
            if let Ok(timeout @ Some(_)) = timeout {
                self.set_timeout(interest, timeout);
            }
        }
    }

    /// Gives the socket up, in blocking mode unless it was told otherwise or a clone needs that.
    pub fn release(self, is_stream: bool) -> T {
        let has_clones = self.timeouts.get().is_some_and(|shared| Arc::strong_count(shared) > 1);
        let _ = ioctl_fionbio(&self.inner, self.never_waits() || has_clones && !is_stream);
        self.inner
    }

    pub fn share(&self, duplicate: T) -> Self {
        self.expose();
        Self {
            timeouts: self.shared().clone().into(),
            is_exposed: true.into(),
            ..Self::new(duplicate)
        }
    }

    fn shared(&self) -> &Arc<Timeouts> {
        self.timeouts.get_or_init(Arc::default)
    }

    pub fn set_nonblocking(&self, never_waits: bool) {
        self.shared().never_waits.store(never_waits, Relaxed);
    }

    pub fn set_timeout(&self, interest: Interest, timeout: Option<Duration>) {
        let micros = timeout.map_or(0, |timeout| timeout.as_nanos().div_ceil(1000));
        self.shared().micros[interest as usize].store(micros.try_into().unwrap_or(0), Relaxed);
    }

    fn never_waits(&self) -> bool {
        self.timeouts.get().is_some_and(|timeouts| timeouts.never_waits.load(Relaxed))
    }

    #[inline]
    fn timeout(&self, interest: Interest) -> Option<Duration> {
        match self.timeouts.get()?.micros[interest as usize].load(Relaxed) {
            _ if self.never_waits() => Some(Duration::ZERO),
            0 => None,
            micros => Some(Duration::from_micros(micros)),
        }
    }

    #[inline]
    pub fn watch(&self) -> Watch<'_> {
        self.key.watch(self.inner.as_fd())
    }

    #[inline(always)]
    pub fn perform<R, E: Into<io::Error>>(
        &self,
        interest: Interest,
        mut operation: impl FnMut(&T) -> Result<R, E>,
    ) -> io::Result<R> {
        let operation = move || operation(&self.inner);
        self.watch().perform_and_learn(interest, || self.timeout(interest), operation, |_| false)
    }

    /// For sending to a Unix socket that this one is not connected to: epoll does not say when
    /// that has room.
    pub fn perform_by_retrying<R>(
        &self,
        mut operation: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        let mut pause = Pause::new(self.timeout(Interest::Write));
        loop {
            let no_wait = || Some(Duration::ZERO);
            match self.watch().perform(Interest::Write, no_wait, || operation(&self.inner)) {
                Err(error) if Errno::from_io_error(&error) == Some(Errno::AGAIN) => {
                    pause.or(error)?
                }
                outcome => return outcome,
            }
        }
    }

    /// `drains` says that a short read leaves nothing behind.
    #[inline(always)]
    pub fn receive(&self, buffer: &mut [u8], flags: RecvFlags, drains: bool) -> io::Result<usize> {
        // Reading nothing never waits.
        if buffer.is_empty() {
            return Ok(0);
        }
        let (wanted, watch) = (buffer.len(), self.watch());
        watch.perform_and_learn(
            Interest::Read,
            || self.timeout(Interest::Read),
            move || {
                net::recv(watch, &mut *buffer, flags | RecvFlags::DONTWAIT).map(|(count, _)| count)
            },
            |count| drains && (1..wanted).contains(count) && !self.is_exposed.load(Relaxed),
        )
    }

    pub fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let count = buffers.len().min(MOST_BUFFERS);
        if buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0);
        }
        self.perform(Interest::Read, |inner| {
            net::recvmsg(inner, &mut buffers[..count], &mut Default::default(), RecvFlags::DONTWAIT)
                .map(|message| message.bytes)
        })
    }

    #[inline(always)]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.perform(Interest::Write, move |inner| net::send(inner, bytes, SEND))
    }

    pub fn send_vectored(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let parts = &parts[..parts.len().min(MOST_BUFFERS)];
        self.perform(Interest::Write, |inner| {
            net::sendmsg(inner, parts, &mut Default::default(), SEND)
        })
    }

    /// Outlasts what a server must survive: connections that die in the queue, and a full table.
    pub fn accept<R>(&self, accept: impl Fn(&T) -> io::Result<R>) -> io::Result<R> {
        let mut pause = Pause::new(self.timeout(Interest::Read));
        loop {
            let error = match self.perform(Interest::Read, &accept) {
                Err(error) => error,
                accepted => return accepted,
            };
            match Errno::from_io_error(&error) {
                Some(Errno::CONNABORTED | Errno::PROTO | Errno::NETDOWN | Errno::NONET) => {}
                Some(Errno::NETUNREACH | Errno::HOSTDOWN | Errno::HOSTUNREACH) => {}
                Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => {
                    report_shortage(&error);
                    pause.or(error)?;
                }
                _ => return Err(error),
            }
        }
    }
}

impl<T: AsFd + From<OwnedFd>> Socket<T> {
    /// A stream that is not connected yet.
    pub fn stream(family: AddressFamily) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        Ok(Self::new(net::socket_with(family, SocketType::STREAM, flags, None)?.into()))
    }
}

/// One step of connecting. Linux answers a repeated `connect` with the outcome of the first.
pub fn connect(socket: impl AsFd, address: &impl SocketAddrArg) -> io::Result<()> {
    match net::connect(socket, address) {
        Ok(()) | Err(Errno::ISCONN) => Ok(()),
        Err(Errno::INPROGRESS | Errno::ALREADY) => Err(Errno::AGAIN.into()),
        Err(error) => Err(error.into()),
    }
}

/// Ever longer waits, for a condition of which epoll knows nothing.
struct Pause {
    next: Duration,
    deadline: Instant,
}

impl Pause {
    fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.map_or(Instant::MAX, |timeout| Instant::now() + timeout);
        Self { next: SHORTEST_PAUSE, deadline }
    }

    /// Waits, or fails with `error` if the time is up.
    fn or(&mut self, error: io::Error) -> io::Result<()> {
        let now = Instant::now();
        if now >= self.deadline {
            return Err(error);
        }
        wait_for_any(&[], self.deadline.min(now + self.next))?;
        self.next = LONGEST_PAUSE.min(self.next * 2);
        Ok(())
    }
}

#[cold]
fn report_shortage(error: &io::Error) {
    static QUIET_UNTIL: AtomicU64 = AtomicU64::new(0);
    let now = Instant::now();
    if now.as_micros() >= QUIET_UNTIL.load(Relaxed) {
        QUIET_UNTIL.store((now + REPORT_INTERVAL).as_micros(), Relaxed);
        report!("cokern: cannot accept connections for now, and will keep trying: {}", error);
    }
}
