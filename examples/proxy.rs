//! A TCP proxy that passes a half-close on. By default it stands in front of the `echo` example.
//!
//! `cargo run --example proxy [ADDRESS [UPSTREAM]]`
use cokern::net::{Shutdown, TcpListener, TcpStream};
use cokern::{Duration, scope, timeout};
use std::io;

// A pool for each direction, so that connections cannot take every stack and then wait for more.
cokern::stack_pool!(UPLOADS, count = 2000, size = 256 * 1024);
cokern::stack_pool!(DOWNLOADS, count = 2000, size = 256 * 1024);

fn main() -> io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().unwrap_or("127.0.0.1:7001".into());
    let upstream = arguments.next().unwrap_or("127.0.0.1:7000".into());
    cokern::run(|| {
        let listener = TcpListener::bind(address)?;
        println!("listening on {}", listener.local_addr()?);
        loop {
            let task = UPLOADS.reserve()?;
            let (client, peer) = listener.accept()?;
            let upstream = upstream.clone();
            let relay = move || {
                if let Err(error) = relay(&client, &upstream) {
                    eprintln!("{peer}: {error}");
                }
            };
            task.spawn(relay)?.detach();
        }
    })
}

/// Returns when both directions have ended. An error in one cancels the other.
fn relay(client: &TcpStream, upstream: &str) -> io::Result<()> {
    let server = timeout(Duration::from_secs(10), || TcpStream::connect(upstream))?;
    scope(|tasks| {
        tasks.spawn(&DOWNLOADS, || forward(&server, client))?;
        forward(client, &server)
    })
}

fn forward(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    io::copy(&mut from, &mut to)?;
    to.shutdown(Shutdown::Write)
}
