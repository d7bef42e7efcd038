use crate::*;
use cokern::io::{Offloaded, offload, offload_owned};
use cokern::{spawn, timeout};
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{RwLock, mpsc};

#[test]
fn other_tasks_run_during_a_call_which_may_borrow() {
    run(|| {
        let ((sender, receiver), mut answer) = (mpsc::channel(), 0);
        scope(|tasks| {
            tasks.spawn(&STACKS, || until_parked(1).map(|()| sender.send(42).unwrap()))?;
            let answer = &mut answer;
            offload(move || *answer = receiver.recv().unwrap())
        })?;
        Ok(assert_eq!(answer, 42))
    });
}

#[test]
fn a_file_is_written_and_read() {
    run(|| {
        let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC)?;
        let (mut file, mut text) = (Offloaded(std::fs::File::from(file)), String::new());
        file.write_all(b"hello, file")?;
        file.seek(SeekFrom::Start(7))?;
        file.read_to_string(&mut text)?;
        Ok(assert_eq!(text, "file"))
    });
}

#[test]
fn a_panic_comes_back_to_the_caller_and_the_pool_lives() {
    run(|| {
        let task = spawn(&STACKS, || offload(|| std::panic::resume_unwind(Box::new(()))).is_ok())?;
        assert_eq!(task.join(), Err(Error::Panicked));
        Ok(assert_eq!(offload(|| 1 + 1)?, 2))
    });
}

#[test]
fn once_started_a_borrowing_call_is_finished_and_an_owning_one_is_left() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static GATE: RwLock<()> = RwLock::new(());
    let work = || {
        STARTED.fetch_add(1, SeqCst);
        GATE.read().is_ok()
    };
    run(|| {
        let closed = GATE.write();
        let borrowing = spawn(&STACKS, move || offload(work))?;
        let owning = spawn(&STACKS, move || offload_owned(work))?;
        cokern::poll_until(|| STARTED.load(SeqCst) == 2)?;
        borrowing.cancel();
        owning.cancel();
        assert_eq!(cause(owning.join()?), Some(Error::Cancelled));
        assert_eq!(timeout(BRIEF, || borrowing.wait()), Err(Error::TimedOut));
        drop(closed);
        Ok(assert!(borrowing.join()??))
    });
}
