use crate::*;
use cokern::io::{Interest, Pollable, Watch, wait_for_any};
use cokern::net::UnixStream;
use cokern::{Instant, timeout};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::process::{Command, Stdio};

fn is_blocking(descriptor: impl AsFd) -> bool {
    !fcntl_getfl(descriptor).unwrap().contains(OFlags::NONBLOCK)
}

#[test]
fn a_child_is_fed_and_read_at_once() {
    run(|| {
        let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut input = Pollable::new(child.stdin.take().unwrap())?;
        let mut output = Pollable::new(child.stdout.take().unwrap())?;
        let (sent, mut received) = (&random_bytes(2, 1 << 20), Vec::new());
        scope(|tasks| {
            tasks.spawn(&STACKS, move || input.write_all(sent))?;
            output.read_to_end(&mut received)
        })?;
        Ok(assert!(cokern::io::offload(|| child.wait())??.success() && received == *sent))
    });
}

#[test]
fn a_pipe_works_by_reference_and_gets_its_mode_back() {
    run(|| {
        let (reader, writer) = io::pipe()?;
        let (reader, writer) = (Pollable::new(reader)?, Pollable::new(writer)?);
        scope(|tasks| {
            tasks.spawn(&STACKS, || (&writer).write_all(b"x"))?;
            cokern::select! { ready = reader.on_readable() => ready }??;
            Ok(assert_eq!((&reader).read(&mut [0; 2])?, 1))
        })?;
        assert!(!is_blocking(&reader));
        Ok(assert!(is_blocking(reader.into_inner()?)))
    });
}

#[test]
fn waiting_for_any_of_many_leaves_their_flags_alone() {
    run(|| {
        let pipes = (0..20).map(|_| io::pipe()).collect::<io::Result<Vec<_>>>()?;
        // Each is there twice, under different watches.
        let readers = pipes.iter().chain(&pipes).map(|(reader, _)| reader.as_fd());
        let waits = Vec::from_iter(readers.map(|reader| (Watch::new(reader), Interest::Read)));
        assert!(!wait_for_any(&waits, Instant::now() + BRIEF)?);
        assert!(!wait_for_any(&[], Instant::now() + BRIEF)?);
        assert_eq!(
            cause(timeout(BRIEF, || wait_for_any(&[], Instant::MAX))),
            Some(Error::TimedOut)
        );
        scope(|tasks| {
            tasks.spawn(&STACKS, || (&pipes[13].1).write_all(b"x"))?;
            Ok(assert!(wait_for_any(&waits, Instant::MAX)?))
        })?;
        let hopeful = (0..20).filter(|index| waits[20 + index].0.may_be_ready(Interest::Read));
        assert_eq!(Vec::from_iter(hopeful), [13]);
        Ok(assert!(pipes.iter().all(|(reader, _)| is_blocking(reader))))
    });
}

#[test]
fn a_descriptor_that_epoll_refuses_gives_its_error() {
    run(|| {
        let file = std::fs::File::open(std::env::current_exe()?)?;
        let error = Watch::new(file.as_fd()).wait(Interest::Read, Instant::MAX).unwrap_err();
        Ok(assert_eq!(Errno::from_io_error(&error), Some(Errno::PERM)))
    });
}

#[test]
fn closing_fails_the_waiters_and_the_next_owner_gets_no_stale_event() {
    run(|| {
        let ((old_reader, mut old_writer), (new_reader, mut new_writer)) =
            (io::pipe()?, io::pipe()?);
        // The old pipe stays open under another number, and so stays in epoll under this one.
        let mut number = OwnedFd::from(old_reader.try_clone()?);
        // SAFETY: the number stays open to the end of the test.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number.as_raw_fd()) };
        let (old, new) = (Watch::new(descriptor), Watch::new(descriptor));
        scope(|tasks| {
            for _ in 0..2 {
                tasks.spawn(&STACKS, || {
                    let error = old.wait(Interest::Read, Instant::MAX).unwrap_err();
                    Ok(assert_eq!(Errno::from_io_error(&error), Some(Errno::BADF)))
                })?;
            }
            until_parked(2)?;
            old.close();
            rustix::io::dup2(&new_reader, &mut number)?;
            old_writer.write_all(b"stale")?;
            assert!(!new.wait(Interest::Read, Instant::now() + BRIEF)?);
            new_writer.write_all(b"fresh")?;
            Ok(assert!(new.wait(Interest::Read, Instant::MAX)?))
        })
    });
}

#[test]
fn a_socket_with_a_reused_number_starts_afresh() {
    run(|| {
        let (_old_peer, mut old) = UnixStream::pair()?;
        assert_eq!(cause(timeout(BRIEF, || old.read(&mut [0]))), Some(Error::TimedOut));
        let ((mut near, far), mut number) = (UnixStream::pair()?, OwnedFd::from(old));
        rustix::io::dup2(far, &mut number)?;
        scope(|tasks| {
            tasks.spawn(&STACKS, move || near.write_all(b"fresh"))?;
            Ok(assert_eq!(io::read_to_string(UnixStream::from(number))?, "fresh"))
        })
    });
}

#[test]
fn a_descriptor_that_was_long_ignored_can_be_waited_for_again() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair()?;
        assert_eq!(cause(timeout(BRIEF, || far.read(&mut [0]))), Some(Error::TimedOut));
        for _ in 0..100 {
            near.write_all(b"x")?;
            cokern::sleep(Duration::from_micros(200))?;
        }
        far.read_exact(&mut [0; 100])?;
        scope(|tasks| {
            tasks
                .spawn(&STACKS, move || until_parked(1).and_then(|()| near.write_all(b"again")))?;
            Ok(assert_eq!(io::read_to_string(far)?, "again"))
        })
    });
}

#[test]
fn an_operation_that_a_signal_interrupts_is_repeated() {
    run(|| {
        let (reader, _writer) = io::pipe()?;
        let mut outcomes = [Err(Errno::INTR.into()), Ok(7)].into_iter();
        let outcome = Pollable::new(reader)?.perform(Interest::Read, |_| outcomes.next().unwrap());
        Ok(assert_eq!(outcome?, 7))
    });
}
