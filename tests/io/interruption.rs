use crate::*;
use cokern::net::UnixStream;
use cokern::{Instant, spawn, timeout};
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

#[test]
fn a_timeout_reaches_through_a_buffered_reader_and_loses_nothing() {
    run(|| {
        let (mut near, far) = tcp_pair()?;
        let (mut reader, mut line) = (BufReader::new(far), Vec::new());
        near.write_all(b"half")?;
        reader.fill_buf()?;
        let outcome = timeout(BRIEF, || reader.read_until(b'\n', &mut line));
        assert_eq!(outcome.as_ref().map_err(io::Error::kind), Err(ErrorKind::TimedOut));
        near.write_all(b" a line\n")?;
        reader.read_until(b'\n', &mut line)?;
        Ok(assert_eq!(line, b"half a line\n"))
    });
}

#[test]
fn cancelling_ends_a_read_a_write_and_an_accept() {
    run(|| {
        let ((_near, far), listener) = (tcp_pair()?, TcpListener::bind("127.0.0.1:0")?);
        let mut clone = far.try_clone()?;
        let tasks = [
            spawn(&STACKS, move || cause(io::read_to_string(far)))?,
            spawn(&STACKS, move || cause(io::copy(&mut io::repeat(0), &mut clone)))?,
            spawn(&STACKS, move || cause(listener.accept()))?,
        ];
        until_parked(3)?;
        for task in tasks {
            task.cancel();
            assert_eq!(task.join()?, Some(Error::Cancelled));
        }
        Ok(())
    });
}

#[test]
fn a_loop_that_never_blocks_is_interrupted_and_loses_nothing() {
    run(|| {
        let ((mut near, mut far), sent) = (UnixStream::pair()?, random_bytes(1, 5000));
        near.write_all(&sent)?;
        drop(near);
        let (mut received, mut interruptions, mut byte) = (Vec::new(), 0, [0]);
        loop {
            match timeout(Duration::ZERO, || far.read(&mut byte)) {
                Ok(0) => break,
                Ok(_) => received.push(byte[0]),
                outcome => {
                    assert_eq!(cause(outcome), Some(Error::TimedOut));
                    interruptions += 1;
                }
            }
        }
        Ok(assert!(received == sent && interruptions > 0))
    });
}

#[test]
fn socket_timeouts_behave_as_stds_do() {
    run(|| {
        let (_near, mut far) = tcp_pair()?;
        let clone = far.try_clone()?;
        assert_eq!(kind(far.set_read_timeout(Some(Duration::ZERO))), Some(ErrorKind::InvalidInput));
        clone.set_read_timeout(Some(BRIEF))?;
        clone.set_write_timeout(Some(BRIEF))?;
        assert!(far.read_timeout()? >= Some(BRIEF));
        let start = Instant::now();
        assert_eq!(kind(far.read(&mut [0])), Some(ErrorKind::WouldBlock));
        assert!(start.elapsed() >= BRIEF);
        assert_eq!(kind(io::copy(&mut io::repeat(0), &mut far)), Some(ErrorKind::WouldBlock));
        for long in [Some(Duration::from_secs(1000)), Some(Duration::MAX), None] {
            far.set_read_timeout(long)?;
            assert_eq!(cause(timeout(BRIEF, || far.read(&mut [0]))), Some(Error::TimedOut));
        }
        Ok(())
    });
}

#[test]
fn non_blocking_mode_sees_data_that_epoll_has_not_reported() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair()?;
        assert_eq!(cause(timeout(BRIEF, || far.read(&mut [0]))), Some(Error::TimedOut));
        far.set_nonblocking(true)?;
        assert_eq!(kind(far.read(&mut [0])), Some(ErrorKind::WouldBlock));
        near.write_all(b"x")?;
        Ok(assert_eq!(far.read(&mut [0])?, 1))
    });
}

#[test]
fn a_panicking_task_still_flushes_what_fits() {
    run(|| {
        let (near, far) = tcp_pair()?;
        let task = spawn(&STACKS, move || {
            let mut writer = BufWriter::new(near);
            writer.write_all(b"goodbye").unwrap();
            std::panic::resume_unwind(Box::new(()));
        })?;
        assert_eq!(task.join().err(), Some(Error::Panicked));
        Ok(assert_eq!(io::read_to_string(far)?, "goodbye"))
    });
}

#[test]
fn a_deadlock_is_found_once_no_task_waits_for_a_descriptor() {
    cokern::run(|| {
        let (_near, mut far) = tcp_pair().unwrap();
        assert!(timeout(BRIEF, || far.read(&mut [0])).is_err());
        cokern::select! { _ = far.on_readable() => panic!(), () = cokern::select::after(BRIEF) => () }.unwrap();
        assert_eq!(cokern::sync::Semaphore::new(0).acquire(), Err(Error::Deadlock));
    });
}
