use crate::*;
use cokern::net::{UdpSocket, UnixDatagram};
use std::cell::Cell;
use std::io::ErrorKind;
use std::os::fd::AsFd;

#[test]
fn udp_keeps_boundaries_and_senders() {
    run(|| {
        let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
        let messages: [&[u8]; 3] = [b"one", b"", b"three"];
        scope(|tasks| {
            tasks.spawn(&STACKS, || {
                for message in messages {
                    let (mut buffer, expected) = ([0; 16], (message.len(), near.local_addr()?));
                    assert_eq!(far.peek_from(&mut buffer)?, expected);
                    assert_eq!(far.recv_from(&mut buffer)?, expected);
                    assert!(buffer.starts_with(message));
                }
                Ok(())
            })?;
            until_parked(1)?;
            messages
                .iter()
                .try_for_each(|message| near.send_to(message, far.local_addr()?).map(drop))
        })?;
        Ok(assert_eq!(kind(near.send_to(b"", &[][..])), Some(ErrorKind::InvalidInput)))
    });
}

#[test]
fn a_refusal_wakes_a_udp_receiver() {
    run(|| {
        let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
        near.connect(far.local_addr()?)?;
        // It keeps its port, and takes datagrams from nobody else.
        far.connect(far.local_addr()?)?;
        scope(|tasks| {
            let refused = Some(ErrorKind::ConnectionRefused);
            let near = &near;
            tasks.spawn(&STACKS, move || Ok(assert_eq!(kind(near.recv(&mut [0])), refused)))?;
            until_parked(1)?;
            near.send(b"?").map(drop)
        })
    });
}

#[test]
fn unix_senders_wait_for_a_queue_that_others_have_filled() {
    run(|| {
        let name = unix_name("datagrams")?;
        let receiver = UnixDatagram::bind_addr(&name)?;
        let mut fillers = Vec::new();
        // One sender's own buffer may fill up before the queue does.
        while fillers.last().is_none_or(|&(_, sent)| sent > 0) {
            let filler = UnixDatagram::unbound()?;
            filler.set_nonblocking(true)?;
            let sent = std::iter::from_fn(|| filler.send_to_addr(&[0], &name).ok()).count();
            fillers.push((filler, sent));
        }
        let (connected, unconnected) = (UnixDatagram::unbound()?, UnixDatagram::unbound()?);
        connected.connect_addr(&name)?;
        scope(|tasks| {
            tasks.spawn(&STACKS, || connected.send(&[1]).map(drop))?;
            tasks.spawn(&STACKS, || unconnected.send_to_addr(&[2], &name).map(drop))?;
            until_parked(2)?;
            let (mut sum, mut byte) = (0, [0]);
            while sum < 3 {
                assert_eq!(receiver.recv_from(&mut byte)?.0, 1);
                sum += byte[0];
            }
            Ok(())
        })
    });
}

#[test]
fn one_datagram_does_not_wake_every_task_on_its_socket() {
    const TASKS: usize = 200;
    run(|| {
        let (near, far) = std::os::unix::net::UnixDatagram::pair()?;
        far.set_nonblocking(true)?;
        let (watch, tries) = (cokern::io::Watch::new(far.as_fd()), Cell::new(0));
        let receive = || {
            tries.set(tries.get() + 1);
            far.recv(&mut [0])
        };
        scope(|tasks| {
            for _ in 0..TASKS {
                let wait = || watch.perform(cokern::io::Interest::Read, || None, receive);
                tasks.spawn(&STACKS, move || wait().map(drop))?;
            }
            until_parked(TASKS)?;
            // One at a time, and then in bursts, each of which epoll reports once.
            for burst in [1; 100].into_iter().chain([5; 20]) {
                let before = cokern::tasks().count();
                (0..burst).try_for_each(|_| near.send(b"!").map(drop))?;
                cokern::poll_until(|| cokern::tasks().count() == before - burst)?;
            }
            Ok(())
        })?;
        Ok(assert!(tries.get() < 4 * TASKS, "{} tries", tries.get()))
    });
}
