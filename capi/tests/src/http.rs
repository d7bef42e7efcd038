//! An HTTP server that shows whether its clients run at the same time.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Barrier};
use std::thread;

/// Answers a fixed number of requests, each with its path 10,000 times, but none until all are in.
/// Clients that block one another therefore get no answer.
pub struct Http {
    /// Its port on 127.0.0.1.
    pub port: u16,
}

impl Http {
    /// How often a body repeats the path.
    pub const REPEATS: usize = 10_000;

    /// Its threads end once they have answered.
    pub fn start(clients: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let everyone = Arc::new(Barrier::new(clients));
        thread::spawn(move || {
            for stream in listener.incoming().take(clients) {
                let everyone = everyone.clone();
                thread::spawn(move || answer(&stream.unwrap(), &everyone));
            }
        });
        Self { port }
    }
}

fn answer(mut stream: &TcpStream, everyone: &Barrier) {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let body = head[0].split(' ').nth(1).unwrap().repeat(Http::REPEATS);
    everyone.wait();
    let length = body.len();
    let response =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(response.as_bytes()).unwrap();
}
