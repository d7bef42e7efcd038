//! A small HTTP/1.1 server for any blocking stream: a greeting at `/`, and the live tasks at
//! `/tasks`. It keeps connections alive, answers pipelined requests in one write, and needs no heap.
#![no_std]
#![forbid(unsafe_code)]

mod request;
mod response;

pub use request::{LONGEST_REQUEST, Request};
pub use response::GREETING;

use cokern::{Duration, timeout};
use core::fmt;

/// Closing over unread input resets a connection, which can destroy the answer on its way. So a
/// refused client gets this long to hang up first.
const LINGER: Duration = Duration::from_secs(1);

/// Answers the requests on one connection until either side ends it.
///
/// The client has `time_limit` to send each request and take its answer, however it spaces its
/// bytes; after that the stream's own timeout error is returned. The buffers, about 8 KiB, are on
/// the task's stack.
///
/// ```no_run
/// # fn connection(mut stream: std::net::TcpStream) -> std::io::Result<()> {
/// use std::io::{Read, Write};
///
/// let time_limit = cokern::Duration::from_secs(10);
/// cokern_http_handler::serve(&mut stream, Read::read, Write::write_all, time_limit)
/// # }
/// ```
pub fn serve<S, E>(
    stream: &mut S,
    mut read: impl FnMut(&mut S, &mut [u8]) -> Result<usize, E>,
    write_all: impl FnMut(&mut S, &[u8]) -> Result<(), E>,
    time_limit: Duration,
) -> Result<(), E> {
    let (mut input, mut filled) = ([0; LONGEST_REQUEST], 0);
    let mut output = Output { stream, write_all, buffer: heapless::Vec::new(), failure: None };
    loop {
        let last = timeout(time_limit, || {
            loop {
                let count = read(output.stream, &mut input[filled..])?;
                if count == 0 {
                    return Ok(None);
                }
                filled += count;
                if let Some((used, last)) = answer_all(&input[..filled], &mut output) {
                    input.copy_within(used..filled, 0);
                    filled -= used;
                    return output.finish().map(|()| Some(last));
                }
            }
        })?;
        match last {
            Some(request) if request.keeps_alive() => {}
            Some(request) if request.is_refused() => {
                timeout(LINGER, || while let Ok(1..) = read(output.stream, &mut input) {});
                return Ok(());
            }
            _ => return Ok(()),
        }
    }
}

/// Answers each whole request, and returns how many bytes they took and the last of them.
fn answer_all(input: &[u8], output: &mut impl fmt::Write) -> Option<(usize, Request)> {
    let (mut request, mut used) = (Request::parse(input)?, 0);
    loop {
        used += request.length();
        let goes_on = request.answer(output).is_ok() && request.keeps_alive();
        match Request::parse(&input[used..]) {
            Some(next) if goes_on => request = next,
            _ => return Some((used, request)),
        }
    }
}

/// Gathers answers into few writes, and keeps the error that `fmt` has no room for.
struct Output<'a, S, W, E> {
    stream: &'a mut S,
    write_all: W,
    buffer: heapless::Vec<u8, 2048>,
    failure: Option<E>,
}

impl<S, W: FnMut(&mut S, &[u8]) -> Result<(), E>, E> Output<'_, S, W, E> {
    fn flush(&mut self) -> Result<(), E> {
        (self.write_all)(self.stream, &self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    fn finish(&mut self) -> Result<(), E> {
        self.failure.take().map_or_else(|| self.flush(), Err)
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) -> fmt::Result {
        for part in bytes.chunks(self.buffer.capacity()) {
            self.failure = self.flush().err();
            if self.failure.is_some() {
                return Err(fmt::Error);
            }
            self.buffer.extend_from_slice(part).expect("the buffer is empty");
        }
        Ok(())
    }
}

impl<S, W: FnMut(&mut S, &[u8]) -> Result<(), E>, E> fmt::Write for Output<'_, S, W, E> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.buffer.extend_from_slice(text.as_bytes()).or_else(|_| self.spill(text.as_bytes()))
    }
}
