//! A keep-alive HTTP server with idle timeouts, which stops gracefully on Ctrl-C.
//!
//! `cargo run --release --example http [ADDRESS [IDLE_SECONDS]]`
use cokern::io::Pollable;
use cokern::net::{TcpListener, TcpStream};
use cokern::{Duration, Scope, scope, shield, timeout};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};

cokern::stack_pool!(STACKS, count = 10_240, size = 64 * 1024);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().unwrap_or("127.0.0.1:8080".into());
    let patience = Duration::try_from_secs_f64(arguments.next().map_or(Ok(30.0), |s| s.parse())?)?;

    let mut stop_requests = stop_requests()?;
    let listener = TcpListener::bind(address)?;
    println!("listening on http://{}/", listener.local_addr()?);
    cokern::run(|| {
        scope(|tasks| {
            let task = STACKS.reserve()?.name("accept");
            task.spawn_scoped(tasks, move || accept(listener, tasks, patience))?;
            stop_requests.read_exact(&mut [0; size_of::<libc::signalfd_siginfo>()])?;
            tasks.cancel();
            io::Result::Ok(())
        })
    })?;
    println!("stopped");
    Ok(())
}

fn accept<'scope>(
    listener: TcpListener,
    tasks: &'scope Scope<'scope, '_, io::Error>,
    patience: Duration,
) -> io::Result<()> {
    loop {
        // The stack comes first, so that no connection is accepted only to be dropped.
        let task = STACKS.reserve()?.name("http");
        let (stream, peer) = listener.accept()?;
        task.spawn_scoped(tasks, move || {
            match converse(stream, patience) {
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

fn converse(mut stream: TcpStream, patience: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // A stop ends the wait for a request, but an answer that has begun is finished.
    let finish = |stream: &mut TcpStream, bytes: &[u8]| {
        shield(|| timeout(patience, || stream.write_all(bytes)))
    };
    cokern_http_handler::serve(&mut stream, Read::read, finish, patience)
}

/// Turns SIGINT and SIGTERM into records to read. Threads that start later inherit the mask.
fn stop_requests() -> io::Result<Pollable<OwnedFd>> {
    // SAFETY: an empty set is all zeros, and the new descriptor has no other owner.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGINT);
        libc::sigaddset(&mut signals, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        match libc::signalfd(-1, &signals, libc::SFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            number => Pollable::new(OwnedFd::from_raw_fd(number)),
        }
    }
}
