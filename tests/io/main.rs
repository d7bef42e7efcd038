//! Sockets, descriptors and the offload pool, on loopback.
#![allow(clippy::unit_arg, reason = "a closure that ends in an assertion stays one line")]

mod children;
mod corners;
mod datagrams;
mod descriptors;
mod interruption;
mod offload;
mod places;
mod streams;

use cokern::net::{TcpListener, TcpStream};
use cokern::{Duration, Error, TaskState, WaitReason};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

cokern::stack_pool!(STACKS, count = 512, size = 128 * 1024);

/// For a wait that is meant to run out.
const BRIEF: Duration = Duration::from_millis(10);

/// Runs a test as the first task. A hang becomes an error.
fn run(test: impl FnOnce() -> io::Result<()>) {
    // The checkpoint catches a lost wake, after which a call may still succeed at the deadline.
    let test = || test().and_then(|()| Ok(cokern::checkpoint()?));
    cokern::run(|| cokern::timeout(Duration::from_secs(60), test)).unwrap();
}

fn scope<'env, T>(
    body: impl for<'scope> FnOnce(&'scope cokern::Scope<'scope, 'env, io::Error>) -> io::Result<T>,
) -> io::Result<T> {
    cokern::scope(body)
}

fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

/// Returns once `count` tasks are parked on I/O.
fn until_parked(count: usize) -> io::Result<()> {
    let is_parked = |task: &cokern::TaskInfo| task.state == TaskState::Waiting(WaitReason::Io);
    Ok(cokern::poll_until(|| cokern::tasks().filter(is_parked).count() >= count)?)
}

/// The interruption that ended a call.
fn cause<T>(outcome: io::Result<T>) -> Option<Error> {
    outcome.err()?.downcast().ok()
}

fn kind<T>(outcome: io::Result<T>) -> Option<io::ErrorKind> {
    outcome.err().map(|error| error.kind())
}

/// An abstract Unix address that nothing else uses.
fn unix_name(purpose: &str) -> io::Result<SocketAddr> {
    let name = format!("cokern-{}-{purpose}", std::process::id());
    SocketAddr::from_abstract_name(name)
}

fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
