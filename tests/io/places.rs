//! Sockets outside `run`, across runs and threads, and in virtual time.

use crate::*;
use cokern::net::UnixStream;
use cokern::{Instant, Spawner, sim, timeout};
use std::io::{ErrorKind, Read, Write};
use std::thread;

/// Answers each of `rounds` bytes with its successor.
fn answer(mut stream: &TcpStream, rounds: usize) -> io::Result<()> {
    let mut byte = [0; 2];
    (0..rounds).try_for_each(|_| {
        assert_eq!(stream.read(&mut byte)?, 1);
        stream.write_all(&[byte[0].wrapping_add(1)])
    })
}

fn ask(mut stream: &TcpStream, rounds: usize) -> io::Result<()> {
    let mut byte = [0; 2];
    (0..rounds).try_for_each(|round| {
        stream.write_all(&[round as u8])?;
        Ok(assert_eq!((stream.read(&mut byte)?, byte[0]), (1, (round + 1) as u8)))
    })
}

#[test]
fn a_socket_serves_before_during_between_and_after_runs() {
    let (near, far) = tcp_pair().unwrap();
    let client = thread::spawn(move || ask(&near, 100));
    for _ in 0..2 {
        answer(&far, 20).unwrap();
        run(|| answer(&far, 20));
    }
    answer(&far, 20).unwrap();
    client.join().unwrap().unwrap();
}

#[test]
fn a_socket_goes_to_another_scheduler_and_comes_back() {
    let (near, far) = tcp_pair().unwrap();
    let client = thread::spawn(move || ask(&near, 600));
    run(|| {
        answer(&far, 200)?;
        cokern::io::offload(|| run(|| answer(&far, 200)))?;
        answer(&far, 200)
    });
    client.join().unwrap().unwrap();
}

#[test]
fn two_schedulers_share_one_socket() {
    let ((near, far), sent) = (tcp_pair().unwrap(), random_bytes(3, 8 << 20));
    let mut received = vec![0; sent.len()];
    thread::scope(|threads| {
        threads.spawn(|| run(|| io::copy(&mut (&far).take(8 << 20), &mut &far).map(drop)));
        threads.spawn(|| run(|| (&near).write_all(&sent)));
        run(|| (&near).read_exact(&mut received));
    });
    assert!(received == sent);
}

#[test]
fn timeouts_hold_outside_a_task() {
    let (_near, mut far) = tcp_pair().unwrap();
    far.set_read_timeout(Some(BRIEF)).unwrap();
    assert_eq!(kind(far.read(&mut [0])), Some(ErrorKind::WouldBlock));
}

#[test]
fn conversions_keep_timeouts_and_restore_blocking() {
    run(|| {
        let listener = TcpListener::from(std::net::TcpListener::bind("127.0.0.1:0")?);
        assert_eq!(cause(timeout(BRIEF, || listener.accept())), Some(Error::TimedOut));
        let theirs = std::net::TcpStream::connect(listener.local_addr()?)?;
        theirs.set_read_timeout(Some(BRIEF))?;
        assert_eq!(kind(TcpStream::from(theirs).read(&mut [0])), Some(ErrorKind::WouldBlock));

        let client = std::net::TcpStream::from(TcpStream::connect(listener.local_addr()?)?);
        let blocks = |flags: rustix::fs::OFlags| !flags.contains(rustix::fs::OFlags::NONBLOCK);
        assert!(blocks(rustix::fs::fcntl_getfl(client)?));
        // The listener that is left behind must not start to block its thread.
        assert!(!blocks(rustix::fs::fcntl_getfl(std::net::TcpListener::from(
            listener.try_clone()?
        ))?));
        Ok(assert!(blocks(rustix::fs::fcntl_getfl(std::net::TcpListener::from(listener))?)))
    });
}

#[test]
fn tasks_talk_over_sockets_in_virtual_time() {
    let conversation = || {
        let (mut near, mut far) = UnixStream::pair()?;
        let minute = Duration::from_secs(60);
        assert_eq!(cause(timeout(minute, || far.read(&mut [0]))), Some(Error::TimedOut));
        cokern::io::offload(|| thread::sleep(BRIEF))?;
        assert_eq!(Instant::now(), Instant::ZERO + minute);
        scope(|tasks| {
            tasks.spawn(&STACKS, move || {
                cokern::sleep(minute)?;
                near.write_all(b"later")
            })?;
            cokern::select! { ready = far.on_readable() => ready }??;
            Ok(assert_eq!(io::read_to_string(far)?, "later"))
        })?;
        io::Result::Ok(Instant::now() - Instant::ZERO)
    };
    let took = sim::run(conversation).unwrap();
    assert!((120_000..=120_001).contains(&took.as_millis()), "{took:?}");
}

#[test]
fn schedulers_that_share_a_port_each_get_connections() {
    let first = TcpListener::bind_shared("127.0.0.1:0").unwrap();
    let address = first.local_addr().unwrap();
    let listeners = [first, TcpListener::bind_shared(address).unwrap()];
    let stop = cokern::remote::Channel::<(), 1>::new();
    let mut served = [0; 2];
    thread::scope(|threads| {
        for (index, listener) in listeners.iter().enumerate() {
            let stop = &stop;
            let serve = move || {
                loop {
                    cokern::select! {
                        _ = listener.on_readable() => listener.accept()?.0.write_all(&[index as u8])?,
                        _ = stop.on_recv() => return Ok(()),
                    }?;
                }
            };
            threads.spawn(move || run(serve));
        }
        for _ in 0..64 {
            let mut index = [0];
            TcpStream::connect(address).unwrap().read_exact(&mut index).unwrap();
            served[usize::from(index[0])] += 1;
        }
        stop.close();
    });
    assert!(served[0] > 0 && served[1] > 0, "{served:?}");
}

#[test]
fn a_spawner_starts_tasks_on_its_scheduler_from_tasks_and_threads() {
    cokern::stack_pool!(FEW, count = 2, size = 128 * 1024);
    let (spawner, queue) = Spawner::new();
    let worker = thread::spawn(move || cokern::run(|| queue.serve(&FEW)));
    let send_many = || {
        let work = |number| move || cokern::checkpoint().map(|()| (number, thread::current().id()));
        let handles = Vec::from_iter((0..300).map(|number| spawner.clone().spawn(work(number))));
        for (number, handle) in handles.into_iter().enumerate() {
            assert_eq!(handle?.join()??, (number, worker.thread().id()));
        }
        let panicking = spawner.spawn(|| std::panic::resume_unwind(Box::new(())))?;
        Ok(assert_eq!(panicking.join().err(), Some(Error::Panicked)))
    };
    run(send_many);
    send_many().unwrap();
    drop(spawner);
    assert_eq!(worker.join().unwrap(), Ok(()));
}

#[test]
fn a_dropped_queue_refuses_what_has_not_started() {
    let (spawner, queue) = Spawner::new();
    let queued = spawner.spawn(|| ()).unwrap();
    drop(queue);
    assert_eq!(queued.join(), Err(Error::Closed));
    assert_eq!(spawner.spawn(|| ()).err(), Some(Error::Closed));
}
