//! Child processes.

use crate::*;
use cokern::io::wait_for_child;
use cokern::net::UnixStream;
use cokern::{sleep, spawn, timeout};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

#[test]
fn a_wait_for_a_child_can_time_out_and_be_made_again() {
    run(|| {
        let mut child = Command::new("sleep").arg("600").spawn()?;
        assert_eq!(cause(timeout(BRIEF, || wait_for_child(&mut child))), Some(Error::TimedOut));
        child.kill()?;
        assert!(!wait_for_child(&mut child)?.success());
        Ok(assert_eq!(wait_for_child(&mut child)?, child.wait()?))
    });
}

#[test]
fn more_children_are_waited_for_than_there_are_threads() {
    run(|| {
        let (input, gate) = io::pipe()?;
        scope(|tasks| {
            for _ in 0..40 {
                let mut child = Command::new("cat").stdin(input.try_clone()?).spawn()?;
                tasks.spawn(&STACKS, move || Ok(assert!(wait_for_child(&mut child)?.success())))?;
            }
            until_parked(40)?;
            let mut last = Command::new("cat").stdin(Stdio::piped()).spawn()?;
            assert!(wait_for_child(&mut last)?.success());
            Ok(drop(gate))
        })
    });
}

#[test]
fn the_child_of_a_fork_takes_nothing_from_its_parent() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair()?;
        let reader = spawn(&STACKS, move || near.read_exact(&mut [0]))?;
        until_parked(1)?;
        far.write_all(b"!")?;
        // SAFETY: the child makes only cokern's calls, and ends with `_exit`.
        let status = unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                cokern::yield_now();
                libc::_exit(i32::from(
                    sleep(BRIEF) == Err(Error::Deadlock) && !reader.is_finished(),
                ));
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(libc::WEXITSTATUS(status), 1);
        sleep(BRIEF)?;
        reader.join()?
    });
}
