//! Faults that review and fuzzing have found, each kept as the right behaviour.

use cokern::io::{Interest, Watch};
use cokern::net::UnixStream;
use cokern::{
    Coroutine, Duration, Error, Instant, Step, Suspender, block_on, sim, sleep, spawn, timeout,
};
use std::cell::Cell;
use std::future::{poll_fn, ready};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::mpsc;
use std::task::Poll;

cokern::stack_pool!(STACKS, count = 8, size = 64 * 1024);

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_panic_in_the_first_task_also_cancels_tasks_that_are_spawned_later() {
    let seen = Rc::new(Cell::new(None));
    let outcome = seen.clone();
    let worker = move || outcome.set(Some(sleep(HOUR)));
    let panic = catch_unwind(AssertUnwindSafe(|| {
        sim::run(|| {
            spawn(&STACKS, || spawn(&STACKS, worker).unwrap().detach()).unwrap().detach();
            resume_unwind(Box::new(()))
        })
    }));
    assert!(panic.is_err());
    assert_eq!(seen.get(), Some(Err(Error::Cancelled)));
}

#[test]
fn a_task_that_is_spawned_past_the_limit_is_cancelled_at_once() {
    // Whether the kernel polls before it idles depends on how many switches came before.
    for switches in 0..40 {
        let end = sim::run_for(SECOND, || {
            assert_eq!(sleep(SECOND * 2), Err(Error::Cancelled));
            (0..switches).for_each(|_| cokern::yield_now());
            let late = spawn(&STACKS, || (sleep(HOUR), Instant::now())).unwrap();
            cokern::shield(|| late.join())
        });
        assert_eq!(end, Ok((Err(Error::Cancelled), Instant::ZERO + SECOND)));
    }
}

#[test]
fn a_block_on_inside_a_poll_does_not_make_the_outer_one_spin() {
    let mut polls = 0;
    let never = poll_fn(|_| {
        polls += 1;
        block_on(ready(())).unwrap();
        Poll::<()>::Pending
    });
    assert_eq!(sim::run(|| timeout(SECOND, || block_on(never))), Err(Error::TimedOut));
    assert_eq!(polls, 1);
}

#[test]
fn tasks_that_wait_for_a_stack_are_served_in_turn() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    for (waiters, joins) in (2..=6).flat_map(|waiters| [(waiters, false), (waiters, true)]) {
        let mut served = vec![0; waiters];
        sim::run(|| {
            cokern::scope(|tasks| {
                for count in &mut served {
                    let job = || sleep(SECOND);
                    tasks.spawn(&STACKS, move || {
                        while let Ok(stack) = timeout(HOUR, || ONE.reserve()) {
                            let job = stack.spawn(job)?;
                            *count += 1;
                            if joins {
                                job.join()??;
                            }
                        }
                        Ok(())
                    })?;
                }
                sleep(SECOND * 59 + SECOND / 2).map(|()| tasks.cancel())
            })
        })
        .unwrap();
        assert!(served.iter().all(|&count| count >= 60 / waiters - 1), "{served:?}");
    }
}

#[test]
fn an_alarm_that_rings_during_a_look_at_the_descriptors_is_not_lost() {
    let (near, far) = UnixStream::pair().unwrap();
    let (progress, reports) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        let near = &near;
        // Ends a sleep that would otherwise last for ever.
        threads.spawn(move || {
            while reports.recv_timeout(SECOND * 30).is_ok() {}
            near.shutdown(Shutdown::Both)
        });
        let deadline = Cell::new(Instant::ZERO);
        // Stays busy until just before the deadline, and then has the port polled.
        let reader = || {
            for lead in (0..4).cycle() {
                if (&far).read(&mut [0]).unwrap_or(0) == 0 {
                    break;
                }
                while Instant::now() + Duration::from_micros(lead) < deadline.get() {}
                cokern::port::alarm();
            }
            Ok::<_, Error>(())
        };
        let outcome = cokern::run(|| {
            cokern::scope(|tasks| {
                tasks.spawn(&STACKS, reader)?;
                for _ in 0..300 {
                    sleep(Duration::from_micros(10))?;
                    deadline.set(Instant::now() + Duration::from_micros(700));
                    (&mut { near }).write_all(b"!").unwrap();
                    cokern::sleep_until(deadline.get())?;
                    progress.send(()).expect("a sleep went on until it was rescued");
                }
                tasks.cancel();
                Ok(())
            })
        });
        drop(progress);
        assert_eq!(outcome, Ok(()));
    });
}

#[test]
fn a_call_for_a_timeout_may_outlast_the_run() {
    let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
    far.set_nonblocking(true).unwrap();
    let body = |out: &Suspender<(), ()>, ()| {
        let watch = Watch::new(far.as_fd());
        let read = || (&far).read(&mut [0]);
        while watch.may_be_ready(Interest::Read) {
            assert!(watch.perform(Interest::Read, || Some(SECOND / 1000), read).is_err());
        }
        watch.perform(Interest::Read, || out.suspend(()).ok().map(|()| SECOND * 20), read).ok()
    };
    let step = Coroutine::scoped(&STACKS, body, |call| {
        assert_eq!(cokern::run(|| call.next()), Some(()));
        (&near).write_all(b"!").unwrap();
        call.resume(())
    });
    assert_eq!(step, Ok(Step::Returned(Some(1))));
}

#[test]
fn in_a_simulation_a_tasks_pool_is_the_one_that_it_runs_on() {
    let look = || {
        let pool = cokern::current().unwrap().pool().unwrap();
        (pool.count() - pool.available(), pool.stack_used() > 0)
    };
    assert_eq!(sim::run(|| spawn(&STACKS, look)?.join()), Ok((1, true)));
}
