//! Blocking-style I/O on any descriptor that epoll accepts.

use super::{Interest, Key, Watch};
use crate::select::Event;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::ioctl_fionbio;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

/// A pipe, terminal, serial port, signalfd or the like, whose reads and writes park the task.
///
/// An interrupted call has moved no bytes. A regular file is always "ready" and would hold up the
/// thread: use [`Offloaded`](super::Offloaded) for that.
///
/// ```
/// use cokern::io::Pollable;
/// use std::process::{Command, Stdio};
///
/// let mut child = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let output = Pollable::new(child.stdout.take().unwrap())?;
/// assert_eq!(cokern::run(|| std::io::read_to_string(output))?, "hello\n");
/// # child.wait().map(drop)
/// ```
#[derive(Debug)]
pub struct Pollable<T> {
    inner: T,
    key: Key,
    was_blocking: bool,
}

impl<T: AsFd> Pollable<T> {
    /// Makes the descriptor non-blocking, which its duplicates will see too.
    pub fn new(inner: T) -> io::Result<Self> {
        let was_blocking = !fcntl_getfl(&inner)?.contains(OFlags::NONBLOCK);
        ioctl_fionbio(&inner, true)?;
        Ok(Self { inner, key: Key::new(), was_blocking })
    }

    /// Gives the descriptor back, in the mode that it came in.
    pub fn into_inner(self) -> io::Result<T> {
        ioctl_fionbio(&self.inner, !self.was_blocking)?;
        Ok(self.inner)
    }

    /// What it wraps.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Calls `operation` until it does not fail with `WouldBlock`, and waits in between.
    pub fn perform<R>(
        &self,
        interest: Interest,
        mut operation: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.watch().perform(interest, || None, || operation(&self.inner))
    }

    /// The event of a read not having to wait, for [`select!`](crate::select!).
    pub fn on_readable(&self) -> impl Event<Output = io::Result<()>> + '_ {
        self.watch().on_ready(Interest::Read)
    }

    /// The event of a write not having to wait, for [`select!`](crate::select!).
    pub fn on_writable(&self) -> impl Event<Output = io::Result<()>> + '_ {
        self.watch().on_ready(Interest::Write)
    }

    fn watch(&self) -> Watch<'_> {
        self.key.watch(self.inner.as_fd())
    }

    fn perform_mut<R>(
        &mut self,
        interest: Interest,
        mut operation: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        // SAFETY: `inner` outlives the call. If its own `read` or `write` closed the descriptor,
        // the number would only be waited for, never read, written or closed.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        self.key.watch(descriptor).perform(interest, || None, || operation(&mut self.inner))
    }
}

impl<T: AsFd> AsFd for Pollable<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl<T: AsFd> AsRawFd for Pollable<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: AsFd + Read> Read for Pollable<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.perform_mut(Interest::Read, |inner| inner.read(buffer))
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.perform_mut(Interest::Read, |inner| inner.read_vectored(buffers))
    }
}

impl<T: AsFd + Write> Write for Pollable<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.perform_mut(Interest::Write, |inner| inner.write(bytes))
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.perform_mut(Interest::Write, |inner| inner.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.perform_mut(Interest::Write, T::flush)
    }
}

impl<'a, T: AsFd> Read for &'a Pollable<T>
where
    &'a T: Read,
{
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_vectored(&mut [IoSliceMut::new(buffer)])
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.perform(Interest::Read, |_| inner.read_vectored(buffers))
    }
}

impl<'a, T: AsFd> Write for &'a Pollable<T>
where
    &'a T: Write,
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut inner = &self.inner;
        self.perform(Interest::Write, |_| inner.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut inner = &self.inner;
        self.perform(Interest::Write, |_| inner.flush())
    }
}
