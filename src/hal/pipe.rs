//! Byte streams between interrupts and tasks.

use crate::remote::Channel;
use crate::{Error, Result};
use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

/// A [`remote::Channel`](Channel) of bytes. A reference to it is an embedded-io stream for a
/// task, and the interrupt handler at the other end uses `try_send` or `try_recv`.
///
/// A read or a write waits only for its first byte, so an interrupted one has moved none.
/// `flush` does not wait for the other end.
pub type Pipe<const N: usize> = Channel<u8, N>;

impl<const N: usize> ErrorType for &Pipe<N> {
    type Error = Error;
}

impl<const N: usize> Read for &Pipe<N> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let Some((first, rest)) = buffer.split_first_mut() else {
            return Ok(0);
        };
        *first = match self.recv() {
            Err(Error::Closed) => return Ok(0),
            byte => byte?,
        };
        let more =
            rest.iter_mut().map_while(|place| self.try_recv().map(|byte| *place = byte).ok());
        Ok(1 + more.count())
    }
}

impl<const N: usize> Write for &Pipe<N> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let Some((&first, rest)) = bytes.split_first() else {
            return Ok(0);
        };
        self.send(first)?;
        let more = rest.iter().take_while(|&&byte| self.try_send(byte).is_ok());
        Ok(1 + more.count())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl<const N: usize> ReadReady for &Pipe<N> {
    fn read_ready(&mut self) -> Result<bool> {
        Ok(!self.is_empty() || self.is_closed())
    }
}

impl<const N: usize> WriteReady for &Pipe<N> {
    fn write_ready(&mut self) -> Result<bool> {
        Ok(self.len() < N || self.is_closed())
    }
}
