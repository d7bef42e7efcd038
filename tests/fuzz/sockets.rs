//! Small messages, one at a time, through each socket call that can wait.

use crate::streams::interruption;
use crate::threads::impatiently;
use cokern::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};
use cokern::{Duration, Result, io::Pollable, run, scope, select, sleep, sync::Semaphore};
use fastrand::Rng;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, SocketAddr};

cokern::stack_pool!(STACKS, count = 1, size = 128 * 1024);

type Call<'a> = &'a dyn Fn(&mut [u8]) -> io::Result<usize>;

/// Gives a socket a short timeout or none, and sometimes makes it non-blocking.
macro_rules! temper {
    ($socket:expr) => {
        |rng: &mut Rng| {
            let limit = rng.bool().then(|| Duration::from_micros(rng.u64(1..100)));
            $socket.set_nonblocking(rng.u8(..8) == 0).unwrap();
            $socket.set_read_timeout(limit).unwrap();
            assert_eq!($socket.read_timeout().unwrap().is_some(), limit.is_some());
            $socket.set_write_timeout(limit).unwrap();
        }
    };
}

/// Makes `call` once `event` has come.
macro_rules! after {
    ($event:expr, $call:expr) => {
        select! { outcome = $event => outcome }?.and_then(|()| $call)
    };
}

/// Retries `call` through interruptions and the socket's own timeouts.
fn insist<T>(rng: &mut Rng, mut call: impl FnMut() -> io::Result<T>) -> Result<T> {
    impatiently(rng, || {
        loop {
            match call() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => cokern::checkpoint()?,
                outcome => return outcome.map_err(interruption),
            }
        }
    })
}

fn exchange(
    rng: &mut Rng,
    temper: impl Fn(&mut Rng),
    sends: &[Call],
    peeks: &[Call],
    receives: &[Call],
) -> Result<()> {
    let (turn, mut own) = (Semaphore::new(1), rng.fork());
    let one_of = |calls: &[Call], rng: &mut Rng, mut bytes: [u8; 4]| {
        sleep(Duration::from_micros(rng.u64(..100).saturating_sub(50)))?;
        let call = rng.choice(calls).unwrap();
        assert_eq!(insist(rng, || call(&mut bytes))?, bytes.len());
        Result::<_>::Ok(bytes)
    };
    scope(|tasks| {
        // UDP may drop or reorder what is sent ahead.
        let send = |number| turn.acquire().and_then(|()| one_of(sends, &mut own, [number; 4]));
        tasks.spawn(&STACKS, || (1..20).map(send).try_for_each(|sent| sent.map(drop)))?;
        for number in 1..20 {
            temper(rng);
            if !peeks.is_empty() && rng.bool() {
                assert_eq!(one_of(peeks, rng, [0; 4])?, [number; 4]);
            }
            assert_eq!(one_of(receives, rng, [0; 4])?, [number; 4]);
            turn.release();
        }
        Ok(())
    })
}

/// Connects to `listener` from another task, and accepts in one of three ways.
macro_rules! connect {
    ($rng:expr, $listener:expr, $connect:expr) => {{
        let (mut near, form) = (None, $rng.u8(..3));
        let far = scope(|tasks| -> io::Result<_> {
            tasks.spawn(&STACKS, || $connect.map(|stream| near = Some(stream)))?;
            Ok(insist($rng, || match form {
                0 => Ok($listener.accept()?.0),
                1 => $listener.incoming().next().unwrap(),
                _ => after!($listener.on_readable(), Ok($listener.accept()?.0)),
            })?)
        })?;
        (near.unwrap(), far)
    }};
}

macro_rules! stream {
    ($rng:expr, $temper:expr, $near:ident, $far:ident, $peeks:expr) => {{
        let (write, read): (Call, Call) =
            (&|bytes| (&$near).write(bytes), &|bytes| (&$far).read(bytes));
        let sends: [Call; 2] = [write, &|bytes| after!($near.on_writable(), write(bytes))];
        let receives: [Call; 2] = [read, &|bytes| after!($far.on_readable(), read(bytes))];
        exchange($rng, $temper, &sends, $peeks, &receives)?;
    }};
}

macro_rules! datagrams {
    ($rng:expr, $near:ident, $far:ident, $send_to:expr, $peeks:expr) => {{
        let sends: [Call; 3] = [&|bytes| $near.send(bytes), $send_to, &|bytes| {
            after!($near.on_writable(), $near.send(bytes))
        }];
        let receives: [Call; 3] =
            [&|bytes| $far.recv(bytes), &|bytes| Ok($far.recv_from(bytes)?.0), &|bytes| {
                after!($far.on_readable(), $far.recv(bytes))
            }];
        exchange($rng, temper!($far), &sends, $peeks, &receives)?;
    }};
}

fn use_each_kind(rng: &mut Rng) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, hour) = (listener.local_addr()?, Duration::from_secs(3600));
    let (near, far) = connect!(rng, listener, TcpStream::connect_timeout(&address, hour));
    near.set_nodelay(true)?;
    stream!(rng, temper!(far), near, far, &[&|bytes| far.peek(bytes)]);
    near.shutdown(Shutdown::Write)?;
    assert_eq!(insist(rng, || (&far).read(&mut [0]))?, 0);

    let name = format!("cokern-fuzz-{}-{}", std::process::id(), rng.u64(..));
    let name = SocketAddr::from_abstract_name(name)?;
    let listener = UnixListener::bind_addr(&name)?;
    let (near, far) = connect!(rng, listener, UnixStream::connect_addr(&name));
    stream!(rng, temper!(far), near, far, &[]);

    let (near, far) = unix::UnixStream::pair()?;
    let (near, far) = (Pollable::new(near)?, Pollable::new(far)?);
    stream!(rng, |_| {}, near, far, &[]);

    let (near, far) = (UnixDatagram::unbound()?, UnixDatagram::bind_addr(&name)?);
    near.connect_addr(&name)?;
    datagrams!(rng, near, far, &|bytes| near.send_to_addr(bytes, &name), &[]);

    let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
    near.connect(far.local_addr()?)?;
    far.connect(near.local_addr()?)?;
    let peeks: [Call; 2] = [&|bytes| far.peek(bytes), &|bytes| Ok(far.peek_from(bytes)?.0)];
    datagrams!(rng, near, far, &|bytes| near.send_to(bytes, near.peer_addr()?), &peeks);
    Ok(())
}

pub fn converse(seed: u64) {
    let outcome = run(|| use_each_kind(&mut Rng::with_seed(seed)));
    assert!(outcome.is_ok(), "seed {seed}: {outcome:?}");
}
