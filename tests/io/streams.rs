use crate::*;
use cokern::net::{Shutdown, ToSocketAddrs, UnixListener, UnixStream};
use cokern::select::after;
use cokern::{select, timeout, yield_now};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use std::cell::Cell;
use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;

/// Sends more than the buffers hold, in pieces of random size, and reads it in others.
fn transfer<S>(seed: u64, near: S, far: S) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let sent = random_bytes(seed, 6 << 20);
    let (mut received, mut buffer) = (Vec::<u8>::new(), vec![0; 1 << 17]);
    let size = |random: &mut fastrand::Rng| 1 + (random.usize(..1 << 17) >> random.u32(..17));
    scope(|tasks| {
        let mut rest = &sent[..];
        tasks.spawn(&STACKS, move || {
            let mut random = fastrand::Rng::with_seed(seed);
            while !rest.is_empty() {
                let piece = &rest[..rest.len().min(size(&mut random))];
                let (head, tail) = piece.split_at(piece.len() / 2);
                rest = &rest[match random.bool() {
                    true => (&near).write(piece)?,
                    false => (&near).write_vectored(&[head, tail].map(IoSlice::new))?,
                }..];
            }
            Ok(())
        })?;
        let mut random = fastrand::Rng::with_seed(!seed);
        loop {
            let room = &mut buffer[..size(&mut random)];
            let count = match random.bool() {
                true => (&far).read(room)?,
                false => {
                    let (head, tail) = room.split_at_mut(room.len() / 2);
                    (&far).read_vectored(&mut [head, tail].map(IoSliceMut::new))?
                }
            };
            if count == 0 {
                return Ok(());
            }
            received.extend(&room[..count]);
        }
    })?;
    assert!(received == sent, "seed {seed}");
    Ok(())
}

#[test]
fn every_byte_arrives_whatever_the_sizes_of_reads_and_writes() {
    for seed in 0..3 {
        run(|| tcp_pair().and_then(|(near, far)| transfer(seed, near, far)));
        run(|| UnixStream::pair().and_then(|(near, far)| transfer(seed, near, far)));
    }
}

#[test]
fn ipv6_works_or_fails_as_it_does_for_std() {
    run(|| {
        let listener = TcpListener::bind("[::1]:0");
        if let Err(error) = std::net::TcpListener::bind("[::1]:0") {
            assert_eq!(kind(listener), Some(error.kind()));
            return Ok(());
        }
        let listener = listener?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        let (server, peer) = listener.accept()?;
        assert!(peer.is_ipv6() && peer == client.local_addr()?);
        transfer(9, client, server)
    });
}

#[test]
fn names_resolve_as_they_do_for_std() {
    run(|| {
        for name in ["localhost:80", "127.0.0.1:80", "[::1]:80", "localhost", "localhost:http"] {
            let ours = name.to_socket_addrs().map(Vec::from_iter).map_err(|error| error.kind());
            let theirs = std::net::ToSocketAddrs::to_socket_addrs(name);
            assert_eq!(ours, theirs.map(Vec::from_iter).map_err(|error| error.kind()));
        }
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let client = TcpStream::connect(("localhost", listener.local_addr()?.port()))?;
        assert_eq!(listener.incoming().next().unwrap()?.peer_addr()?, client.local_addr()?);
        assert_eq!(kind(TcpStream::connect(&[][..])), Some(ErrorKind::InvalidInput));
        Ok(())
    });
}

#[test]
fn data_and_the_end_that_arrive_together_are_both_seen() {
    run(|| {
        let (mut near, far) = tcp_pair()?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(assert_eq!(io::read_to_string(&far)?, "last words")))?;
            until_parked(1)?;
            near.write_all(b"last words")?;
            near.shutdown(Shutdown::Write)
        })?;
        (&far).write_all(b"still open")?;
        drop(far);
        Ok(assert_eq!(io::read_to_string(near)?, "still open"))
    });
}

#[test]
fn a_read_that_stops_at_urgent_data_does_not_strand_the_rest() {
    run(|| {
        let (mut near, far) = tcp_pair()?;
        near.set_nodelay(true)?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || expect_in_short_reads(&far, b"beforeafter"))?;
            until_parked(1)?;
            rustix::net::send(&near, b"before!", SendFlags::OOB)?;
            near.write_all(b"after")
        })
    });
}

#[test]
fn a_read_that_stops_at_a_passed_descriptor_does_not_strand_the_rest() {
    run(|| {
        let (mut near, far) = UnixStream::pair()?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || expect_in_short_reads(&far, b"beforeafter"))?;
            until_parked(1)?;
            let (mut space, passed) = ([MaybeUninit::uninit(); 64], [near.as_fd()]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            assert!(control.push(SendAncillaryMessage::ScmRights(&passed)));
            rustix::net::sendmsg(
                &near,
                &[IoSlice::new(b"before")],
                &mut control,
                SendFlags::empty(),
            )?;
            near.write_all(b"after")
        })
    });
}

fn expect_in_short_reads(mut stream: impl Read, mut expected: &[u8]) -> io::Result<()> {
    while !expected.is_empty() {
        let mut buffer = [0; 100];
        let count = stream.read(&mut buffer)?;
        assert!(count > 0);
        expected = expected.strip_prefix(&buffer[..count]).expect("the next bytes");
    }
    Ok(())
}

#[test]
fn peeking_and_empty_reads_leave_the_data() {
    run(|| {
        let (mut near, mut far) = tcp_pair()?;
        assert_eq!(far.read(&mut [])?, 0);
        assert_eq!(cause(timeout(BRIEF, || far.peek(&mut [0; 9]))), Some(Error::TimedOut));
        near.write_all(b"abc")?;
        assert_eq!((far.peek(&mut [0; 9])?, far.peek(&mut [0; 9])?, far.read(&mut [])?), (3, 3, 0));
        expect_in_short_reads(far, b"abc")
    });
}

#[test]
fn more_buffers_than_linux_takes_are_a_short_write() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair()?;
        assert_eq!(near.write_vectored(&[IoSlice::new(b"x"); 1500])?, 1024);
        let mut bytes = [0; 1500];
        let mut buffers = Vec::from_iter(bytes.chunks_mut(1).map(IoSliceMut::new));
        Ok(assert_eq!(far.read_vectored(&mut buffers)?, 1024))
    });
}

#[test]
fn several_tasks_on_one_descriptor_are_all_served() {
    run(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let ((mut near, far), sum) = (tcp_pair()?, Cell::new(0));
        let _clients = scope(|tasks| {
            for _ in 0..10 {
                tasks.spawn(&STACKS, || listener.accept().map(drop))?;
                tasks.spawn(&STACKS, || {
                    let mut byte = [0];
                    (&far).read_exact(&mut byte)?;
                    Ok(sum.set(sum.get() + byte[0]))
                })?;
            }
            until_parked(20)?;
            near.write_all(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10])?;
            (0..10)
                .map(|_| TcpStream::connect(listener.local_addr()?))
                .collect::<io::Result<Vec<_>>>()
        })?;
        Ok(assert_eq!(sum.get(), 55))
    });
}

#[test]
fn shutting_down_wakes_a_reader_and_a_writer() {
    run(|| {
        let (_near, far) = tcp_pair()?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(assert_eq!((&far).read(&mut [0])?, 0)))?;
            tasks.spawn(&STACKS, || {
                let outcome = io::copy(&mut io::repeat(0), &mut &far);
                Ok(assert_eq!(kind(outcome), Some(ErrorKind::BrokenPipe)))
            })?;
            until_parked(2)?;
            far.shutdown(Shutdown::Both)
        })
    });
}

#[test]
fn a_refused_connection_gives_the_real_error_and_the_next_address_is_tried() {
    run(|| {
        // The port of a client is taken, and is not listening.
        let (client, _server) = tcp_pair()?;
        let (refusing, listener) = (client.local_addr()?, TcpListener::bind("127.0.0.1:0")?);
        assert_eq!(kind(TcpStream::connect(refusing)), Some(ErrorKind::ConnectionRefused));
        let stream = TcpStream::connect(&[refusing, listener.local_addr()?][..])?;
        assert_eq!(stream.peer_addr()?, listener.local_addr()?);
        Ok(assert_eq!(kind(TcpListener::bind(listener.local_addr()?)), Some(ErrorKind::AddrInUse)))
    });
}

#[test]
fn other_tasks_run_during_a_slow_connect() {
    run(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        rustix::net::listen(&listener, 0)?;
        let _fills_the_queue = TcpStream::connect(address)?;
        select! { ready = listener.on_readable() => ready }??;
        assert_eq!(kind(TcpStream::connect_timeout(&address, BRIEF)), Some(ErrorKind::TimedOut));
        assert_eq!(cause(timeout(BRIEF, || TcpStream::connect(address))), Some(Error::TimedOut));
        let no_time = TcpStream::connect_timeout(&address, Duration::ZERO);
        assert_eq!(kind(no_time), Some(ErrorKind::InvalidInput));
        scope(|tasks| {
            tasks.spawn(&STACKS, || TcpStream::connect(address)?.write_all(b"late"))?;
            until_parked(1)?;
            listener.accept()?;
            Ok(assert_eq!(io::read_to_string(listener.accept()?.0)?, "late"))
        })
    });
}

#[test]
fn a_unix_connect_waits_for_room_in_the_queue() {
    run(|| {
        let name = unix_name("queue")?;
        let listener = UnixListener::bind_addr(&name)?;
        rustix::net::listen(&listener, 0)?;
        let _fills_the_queue = UnixStream::connect_addr(&name)?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || UnixStream::connect_addr(&name)?.write_all(b"late"))?;
            until_parked(1)?;
            listener.accept()?;
            Ok(assert_eq!(io::read_to_string(listener.accept()?.0)?, "late"))
        })
    });
}

#[test]
fn select_reports_only_real_readiness() {
    run(|| {
        let (mut near, mut far) = tcp_pair()?;
        let is_readable = |far: &TcpStream, limit| select! { ready = far.on_readable() => ready.map(|()| true), () = after(limit) => Ok(false) }?;
        assert!(!is_readable(&far, BRIEF)?);
        scope(|tasks| {
            tasks.spawn(&STACKS, || near.write_all(b"x"))?;
            Ok(assert!(is_readable(&far, Duration::MAX)? && is_readable(&far, Duration::MAX)?))
        })?;
        // This read is not short, so epoll's last word is still that there is data.
        far.read_exact(&mut [0])?;
        assert!(!is_readable(&far, BRIEF)?);
        select! { ready = far.on_writable() => ready }?
    });
}

#[test]
fn tasks_that_are_always_ready_do_not_starve_a_reader() {
    run(|| {
        let ((mut near, far), has_read) = (tcp_pair()?, Cell::new(false));
        scope(|tasks| {
            tasks.spawn(&STACKS, || (&far).read_exact(&mut [0]).map(|()| has_read.set(true)))?;
            until_parked(1)?;
            near.write_all(b"x")?;
            Ok(cokern::poll_until(|| has_read.get())?)
        })
    });
}

#[test]
fn a_descriptor_that_is_always_ready_does_not_starve_a_task() {
    run(|| {
        let ((near, mut far), turns) = (UnixStream::pair()?, Cell::new(0));
        drop(near);
        scope(|tasks| {
            tasks.spawn(&STACKS, || {
                for turn in 1..=10 {
                    turns.set(turn);
                    yield_now();
                }
                Ok(())
            })?;
            (0..10_000).try_for_each(|_| far.read(&mut [0]).map(drop))?;
            Ok(assert_eq!(turns.get(), 10))
        })
    });
}
