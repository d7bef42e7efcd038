//! However short the turns before it were, a task that is due waits for two long ones at most.

use crate::STACKS;
use cokern::net::UnixStream;
use cokern::{Duration, Error, Instant, Priority, Result, remote, run, scope, sleep, yield_now};
use std::cell::Cell;
use std::io::{Read, Write};

const LONG_TURN: Duration = Duration::from_millis(50);

/// Counts the long turns that begin before `wait` returns. `end_wait` is called in the first.
fn long_turns_before(wait: impl FnOnce() -> Result<()>, end_wait: impl FnOnce() -> Instant) -> u32 {
    let (turns, is_done) = (Cell::new(0), Cell::new(false));
    let outcome = run(|| {
        scope(|tasks| {
            let urgent = STACKS.reserve()?.priority(Priority::High);
            urgent.spawn_scoped(tasks, || wait().map(|()| is_done.set(true)))?;
            (0..100_003).for_each(|_| yield_now());
            let due = end_wait();
            while !is_done.get() {
                turns.set(turns.get() + u32::from(Instant::now() >= due));
                std::thread::sleep(LONG_TURN);
                yield_now();
            }
            Ok::<_, Error>(())
        })
    });
    assert_eq!(outcome, Ok(()));
    turns.get()
}

#[test]
fn a_sleeper_is_not_held_up_by_a_budget_of_switches() {
    let due = Instant::now() + LONG_TURN * 4;
    assert!(long_turns_before(|| cokern::sleep_until(due), || due) <= 1);
}

#[test]
fn nor_is_a_task_that_waits_for_a_socket() {
    let (near, far) = UnixStream::pair().unwrap();
    let read = || (&near).read_exact(&mut [0]).or(Err(Error::Closed));
    assert!(long_turns_before(read, || (&far).write(b"!").map(|_| Instant::ZERO).unwrap()) <= 2);
}

#[test]
fn nor_is_a_task_that_waits_for_a_thread() {
    let signal = remote::Signal::new();
    let raise = || std::thread::scope(|threads| _ = threads.spawn(|| signal.raise()));
    assert!(long_turns_before(|| signal.wait(), || (raise(), Instant::ZERO).1) <= 2);
}

#[test]
fn a_deadline_ends_a_loop_of_long_jobs_from_a_full_channel() {
    let (jobs, mut late) = (remote::Channel::<(), 256>::new(), 0);
    while jobs.try_send(()).is_ok() {}
    let outcome: Result<()> = run(|| {
        sleep(Duration::from_millis(1))?;
        cokern::timeout(LONG_TURN, || {
            loop {
                jobs.recv()?;
                late += u32::from(Some(Instant::now()) > cokern::deadline());
                std::thread::sleep(LONG_TURN / 2);
            }
        })
    });
    assert!(outcome == Err(Error::TimedOut) && late <= 2, "{outcome:?} after {late} late jobs");
}

#[test]
fn no_scope_or_timeout_lets_an_interrupted_loop_over_a_busy_source_go_on() {
    use cokern::{Duration, Error, Result, remote::Channel, scope, sim, spawn, timeout};
    let asides: [fn() -> Result<()>; 2] =
        [|| scope(|_| Ok(())), || timeout(Duration::ZERO, || Ok(()))];
    for aside in asides {
        let busy = move || {
            let channel = Channel::<u8, 2>::new();
            (0..10_000).try_for_each(|_| (channel.try_send(1), channel.recv()?, aside()).2)
        };
        sim::run(|| {
            assert_eq!(timeout(Duration::ZERO, busy), Err(Error::TimedOut));
            let task = spawn(&crate::STACKS, busy).unwrap();
            task.cancel();
            assert_eq!(task.join(), Ok(Err(Error::Cancelled)));
        });
    }
}
