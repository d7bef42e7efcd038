//! Holds 10,000 connections to an echo server while others open, stall and reset. Fails unless
//! every byte is right and the server's resources return to where they began.
//!
//! `cargo run --release -p cokern-net-tests --bin net-soak [SECONDS]`

use cokern::io::Pollable;
use cokern::net::{SocketAddr, TcpListener, TcpStream};
use cokern::sync::Barrier;
use cokern::{Duration, Instant, scope, sleep, timeout};
use fastrand::Rng;
use rustix::process::{Resource, getrlimit, setrlimit};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const HELD: usize = 10_000;
const CHURNERS: usize = 64;
const CAPACITY: usize = HELD + 2 * CHURNERS;
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

cokern::stack_pool!(STACKS, count = CAPACITY, size = 64 * 1024);
cokern::stack_pool!(ACCEPTOR, count = 1, size = 64 * 1024);

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn main() -> io::Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    // The server is a process of its own, so that what is measured is its alone.
    match std::env::args().nth(1).as_deref().unwrap_or("60") {
        "serve" => cokern::run(serve),
        seconds => {
            let length = Duration::from_secs(seconds.parse().map_err(io::Error::other)?);
            cokern::run(|| soak(length))
        }
    }
}

/// Answers each byte on standard input, once every connection has ended, with what it is using.
fn serve() -> io::Result<()> {
    let (listener, mut questions) =
        (&TcpListener::bind("127.0.0.1:0")?, Pollable::new(io::stdin())?);
    println!("{}", listener.local_addr()?);
    scope(|tasks| {
        tasks.spawn(&ACCEPTOR, || {
            loop {
                let (task, (stream, _)) = (STACKS.reserve()?, listener.accept()?);
                task.spawn(move || io::copy(&mut &stream, &mut &stream))?.detach();
            }
        })?;
        while questions.read(&mut [0])? == 1 {
            timeout(PATIENCE, || cokern::poll_until(|| cokern::tasks().count() == 2))?;
            let (stacks, heap) = (STACKS.count() - STACKS.available(), HEAP_BYTES.load(Relaxed));
            let descriptors = std::fs::read_dir("/proc/self/fd")?.count();
            let status = std::fs::read_to_string("/proc/self/status")?;
            let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
            println!("{descriptors} {stacks} {heap} {}", resident.unwrap().trim_end_matches("kB"));
        }
        tasks.cancel();
        Ok(())
    })
}

fn soak(length: Duration) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut server = command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = lines.next().unwrap()?.parse().unwrap();
    let client = &Client { address, bytes: Cell::new(0), visits: Cell::new(0) };
    println!(
        "| server | descriptors | stacks | heap bytes | resident KiB |\n|---|--:|--:|--:|--:|"
    );
    let mut measure = |when| {
        // Connections are accepted in order, so after this none is left in the queue.
        client.echo(&TcpStream::connect(address)?, &mut Rng::with_seed(0), 1)?;
        server.stdin.as_ref().unwrap().write_all(b"?")?;
        let line = lines.next().unwrap()?;
        let figures = Vec::from_iter(line.split_whitespace());
        println!("| {when} | {} |", figures.join(" | "));
        io::Result::Ok(Vec::from_iter(figures.iter().map(|figure| figure.parse::<u64>().unwrap())))
    };

    let cold = measure("at start")?;
    // A stack's pages stay resident once touched, and epoll's table keeps its size.
    client.hold(CAPACITY, 0, Duration::ZERO)?;
    let before = measure("after using every stack once")?;
    client.hold(HELD, CHURNERS, length)?;
    let after = measure("after the soak")?;
    let (visits, bytes) = (client.visits.get(), client.bytes.get());
    println!("\n{HELD} connections held for {length:?}, {visits} others, {bytes} bytes checked");

    assert_eq!(after[..2], cold[..2], "descriptors and stacks");
    assert!(after[2] <= before[2], "the heap has grown");
    // An error's path can touch one more page of a stack than an echo does.
    assert!(after[3] <= before[3] + before[3] / 50, "resident memory has grown");
    assert!(server.wait()?.success());
    Ok(())
}

struct Client {
    address: SocketAddr,
    bytes: Cell<usize>,
    visits: Cell<usize>,
}

impl Client {
    /// Opens `held` connections, and once all are served keeps them for `length`.
    fn hold(&self, held: usize, churners: usize, length: Duration) -> io::Result<()> {
        let all_served = &Barrier::new(held + churners);
        scope(|tasks| {
            for seed in 0..held + churners {
                let mut random = Rng::with_seed(seed as u64);
                let is_held = seed < held;
                let stream = is_held.then(|| TcpStream::connect(self.address)).transpose()?;
                stream.iter().try_for_each(|stream| self.echo(stream, &mut random, 1))?;
                tasks.spawn(&STACKS, move || {
                    all_served.wait()?;
                    let end = Instant::now() + length;
                    loop {
                        let longest_pause = if is_held { 10_000 } else { 50 };
                        let pause = Duration::from_millis(random.u64(..longest_pause));
                        cokern::sleep_until(end.min(Instant::now() + pause))?;
                        match &stream {
                            Some(stream) => self.echo(stream, &mut random, 256)?,
                            None => self.visit(&mut random)?,
                        }
                        if Instant::now() >= end {
                            return Ok(());
                        }
                    }
                })?;
            }
            Ok(())
        })
    }

    fn echo(&self, mut stream: &TcpStream, random: &mut Rng, longest: usize) -> io::Result<()> {
        let mut sent = vec![0; random.usize(1..=longest)];
        random.fill(&mut sent);
        let mut received = vec![0; sent.len()];
        timeout(PATIENCE, || {
            stream.write_all(&sent).and_then(|()| stream.read_exact(&mut received))
        })?;
        assert!(received == sent, "wrong bytes");
        self.bytes.set(self.bytes.get() + sent.len());
        Ok(())
    }

    /// One short connection, which talks, stalls or floods, and then closes or resets.
    fn visit(&self, random: &mut Rng) -> io::Result<()> {
        let mut stream = TcpStream::connect(self.address)?;
        let stall = Duration::from_millis(random.u64(..200));
        match random.u32(..16) {
            0..4 => {}
            4..10 => self.echo(&stream, random, 32 << 10)?,
            10..15 => {
                stream.write_all(b"never read back")?;
                sleep(stall)?;
            }
            _ => {
                let flood = || loop {
                    if let Err(error) = stream.write_all(&[0; 8192]) {
                        break error;
                    }
                };
                assert_eq!(timeout(stall, flood).kind(), io::ErrorKind::TimedOut);
            }
        }
        if random.bool() {
            rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
        }
        self.visits.set(self.visits.get() + 1);
        Ok(())
    }
}
