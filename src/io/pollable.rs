//! Blocking-style I/O on any descriptor that epoll accepts.

use super::{Interest, Key, Watch};
use crate::select::Event;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{ioctl_fionbio, read, readv, write, writev};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

/// A pipe, terminal, serial port, signalfd or the like, whose reads and writes park the task.
///
/// `Read` and `Write` go straight to the descriptor, and an interrupted call has moved no bytes.
/// A regular file is always "ready" and would hold up the thread: use
/// [`Offloaded`](super::Offloaded) for that.
///
/// ```
/// use cokern::io::Pollable;
/// use std::process::{Command, Stdio};
///
/// let mut child = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let output = Pollable::new(child.stdout.take().unwrap())?;
/// assert_eq!(cokern::run(|| std::io::read_to_string(output))?, "hello\n");
/// child.wait()?;
/// # std::io::Result::Ok(())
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

macro_rules! read_and_write {
    ($($type:ty),*) => {$(
        impl<T: AsFd> Read for $type {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.perform(Interest::Read, |inner| Ok(read(inner, &mut *buffer)?))
            }

            fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                self.perform(Interest::Read, |inner| Ok(readv(inner, buffers)?))
            }
        }

        impl<T: AsFd> Write for $type {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.perform(Interest::Write, |inner| Ok(write(inner, bytes)?))
            }

            fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
                self.perform(Interest::Write, |inner| Ok(writev(inner, parts)?))
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    )*};
}

read_and_write!(Pollable<T>, &Pollable<T>);
