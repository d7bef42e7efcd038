//! What every server does, so that they differ only in how they wait.

use cokern_http_handler::{LONGEST_REQUEST, Request};
use std::io;
use std::net::TcpListener;

/// With this argument a server takes a bulk transfer, and answers with its length.
pub const BULK: &str = "bulk";
pub const BULK_BYTES: usize = 2 << 30;
pub const BULK_PIECE: usize = 64 << 10;

/// A non-blocking listener on a free port, which it prints.
pub fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    rustix::net::listen(&listener, i32::MAX)?;
    // Accepted sockets inherit it.
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    listener.set_nonblocking(true)?;
    println!("{}", listener.local_addr()?);
    Ok(listener)
}

/// One connection's protocol, with no I/O.
pub struct Session {
    input: Box<[u8]>,
    filled: usize,
    output: String,
    bulk_received: Option<usize>,
}

impl Default for Session {
    fn default() -> Self {
        let is_bulk = std::env::args().any(|argument| argument == BULK);
        Self {
            input: vec![0; if is_bulk { BULK_PIECE } else { LONGEST_REQUEST }].into(),
            filled: 0,
            output: String::new(),
            bulk_received: is_bulk.then_some(0),
        }
    }
}

impl Session {
    /// Where to read to.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.input[self.filled..]
    }

    /// What the last call of `answer` returned.
    #[inline]
    pub fn output(&self) -> &[u8] {
        self.output.as_bytes()
    }

    /// Takes `count` new bytes, and returns what to write. Not inlined, so that it costs all the same.
    #[inline(never)]
    pub fn answer(&mut self, count: usize) -> &[u8] {
        self.output.clear();
        if let Some(received) = &mut self.bulk_received {
            *received += count;
            if *received >= BULK_BYTES {
                self.output = format!("{received}\n");
            }
            return self.output();
        }
        self.filled += count;
        while let Some(request) = Request::parse(&self.input[..self.filled]) {
            request.answer(&mut self.output).expect("a string takes anything");
            self.input.copy_within(request.length()..self.filled, 0);
            self.filled -= request.length();
        }
        self.output()
    }
}

/// The server of a library whose streams block.
#[inline]
pub fn converse(mut stream: impl io::Read + io::Write) -> io::Result<()> {
    let mut session = Session::default();
    while let count @ 1.. = stream.read(session.room())? {
        stream.write_all(session.answer(count))?;
    }
    Ok(())
}
