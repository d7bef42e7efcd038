//! A keep-alive HTTP server with idle timeouts, which stops gracefully on Ctrl-C.
//!
//! `cargo run --release --example http [ADDRESS [IDLE_SECONDS]]`
#![forbid(unsafe_code)]
use cokern::net::{TcpListener, TcpStream, UnixStream};
use cokern::{Duration, Instant, Scope, StackPool, scope, shield, timeout};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::{self, ErrorKind, Read, Write};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().unwrap_or("127.0.0.1:8080".into());
    let time_limit =
        Duration::try_from_secs_f64(arguments.next().map_or(Ok(30.0), |s| s.parse())?)?;

    let stacks = StackPool::map("STACKS", 10_240, 256 * 1024)?;
    let mut stop_requests = stop_requests()?;
    let listener = TcpListener::bind(address)?;
    println!("listening on http://{}/", listener.local_addr()?);
    cokern::run(|| {
        scope(|tasks| {
            let task = stacks.reserve()?.name("accept");
            task.spawn_scoped(tasks, move || accept(listener, stacks, tasks, time_limit))?;
            stop_requests.read_exact(&mut [0])?;
            tasks.cancel();
            io::Result::Ok(())
        })
    })?;
    println!("stopped");
    Ok(())
}

fn accept<'scope>(
    listener: TcpListener,
    stacks: &'static StackPool,
    tasks: &'scope Scope<'scope, '_, io::Error>,
    time_limit: Duration,
) -> io::Result<()> {
    loop {
        // The stack comes first, so that no connection is accepted only to be dropped.
        let task = stacks.reserve()?.name("http");
        let (stream, peer) = listener.accept()?;
        task.spawn_scoped(tasks, move || {
            match converse(stream, time_limit) {
                // Only the kernel's errors are news: the others are an idle client, or the stop.
                Err(error)
                    if error.raw_os_error().is_some()
                        && error.kind() != ErrorKind::ConnectionReset =>
                {
                    eprintln!("{peer}: {error}");
                }
                _ => {}
            }
            Ok(())
        })?;
    }
}

fn converse(mut stream: TcpStream, time_limit: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // A stop ends the wait for a request, but an answer that has begun is finished, by its deadline.
    let finish = |stream: &mut TcpStream, bytes: &[u8]| {
        let deadline = cokern::deadline().unwrap_or(Instant::MAX);
        shield(|| timeout(deadline - Instant::now(), || stream.write_all(bytes)))
    };
    cokern_http_handler::serve(&mut stream, Read::read, finish, time_limit)
}

/// A stream that gets a byte for each SIGINT or SIGTERM.
fn stop_requests() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}
