//! Many tasks, little memory, and no spinning.

use crate::{alone, status};
use cokern::Priority::{High, Low, Normal, Urgent};
use cokern::remote::Signal;
use cokern::sync::{Channel, Semaphore};
use cokern::{Duration, Error, Instant, Result, StackPool, run, scope, sleep, sleep_until};
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;

/// Before Linux 6.13 each guard splits a mapping, and a process has only so many.
fn guards_are_limited() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> =
        release.split('.').take(2).map_while(|part| part.parse().ok()).collect();
    version < vec![6, 13]
}

#[test]
fn a_hundred_thousand_guarded_tasks_sleep_at_once_on_a_page_each() {
    const TASKS: usize = 100_000;
    alone(|| {
        let pool = StackPool::map("many", TASKS, 16 * 1024).unwrap();
        let (before, woken) = (status("RssAnon:"), Cell::new(0));
        let outcome = cokern::run(|| {
            scope(|tasks| {
                let nap = || sleep(crate::FOR_EVER).inspect_err(|_| woken.set(woken.get() + 1));
                (0..TASKS).try_for_each(|_| tasks.spawn(pool, nap))?;
                cokern::yield_now();
                let bytes_each = (status("RssAnon:") - before) * 1024 / TASKS;
                // A debug build's frames, below the stagger, may reach a second page.
                let pages = if cfg!(debug_assertions) { 2 } else { 1 };
                assert!(bytes_each <= pages * 4096 + 256, "{bytes_each} bytes for each task");
                Ok(tasks.cancel())
            })
        });
        if outcome == Err(Error::NoGuard) {
            assert!(guards_are_limited() && woken.get() > 10_000);
        } else {
            assert_eq!((outcome, woken.get()), (Ok(()), TASKS));
        }
        assert_eq!(pool.available(), TASKS);
    });
}

#[test]
fn tasks_that_are_all_woken_at_once_all_run_in_order() {
    let pool = StackPool::map("crowd", 3000, 16 * 1024).unwrap();
    let (turn, gate) = (&Cell::new(0), &Semaphore::new(0));
    let outcome = cokern::sim::run(|| {
        let deadline = Instant::now() + Duration::from_secs(1);
        scope(|tasks| {
            for index in 0..pool.count() {
                tasks.spawn(pool, move || {
                    sleep_until(deadline)?;
                    assert_eq!(turn.replace(index + 1), index);
                    gate.acquire()
                })?;
            }
            sleep(Duration::from_secs(2))?;
            Ok::<_, Error>((0..pool.count()).for_each(|_| gate.release()))
        })
    });
    assert_eq!((outcome, turn.get()), (Ok(()), 3000));
}

#[test]
fn a_line_of_mixed_priorities_keeps_its_order_as_waiters_come_and_go() {
    const TICK: Duration = Duration::from_millis(1);
    let pool = StackPool::map("line", 400, 32 * 1024).unwrap();
    let check = |wait: &dyn Fn() -> Result<()>, allow: &dyn Fn()| {
        let (line, served, mut random) =
            (&RefCell::new(Vec::new()), &Cell::new(0), fastrand::Rng::with_seed(1));
        let outcome = cokern::sim::run(|| {
            scope(|tasks| {
                for arrival in 0..3000 {
                    let priority = random.choice([Low, Normal, High, Urgent]).unwrap();
                    // Odd half ticks, so that no wait times out just as it is served.
                    let limit = TICK * random.u32(..300) + TICK / 2;
                    let place = (Reverse(priority), arrival);
                    pool.try_reserve()?.priority(priority).at_once().spawn_scoped(
                        tasks,
                        move || {
                            line.borrow_mut().push(place);
                            if cokern::timeout(limit, wait).is_ok() {
                                assert_eq!(line.borrow().iter().min(), Some(&place));
                                served.set(served.get() + 1);
                            }
                            Ok(line.borrow_mut().retain(|other| *other != place))
                        },
                    )?;
                    if arrival % 5 == 0 {
                        allow();
                    }
                    sleep(TICK)?;
                }
                Ok::<_, Error>(())
            })
        });
        assert_eq!((outcome, served.get()), (Ok(()), 600));
    };

    let (gate, signal) = (Semaphore::new(0), Signal::new());
    check(&|| gate.acquire(), &|| gate.release());
    check(&|| signal.wait(), &|| signal.raise());
    let (busy, quiet) = (Channel::<(), 1>::new(), Channel::<(), 1>::new());
    let either = || {
        cokern::select! {
            message = quiet.on_recv() => message?,
            message = busy.on_recv() => message?,
        }
    };
    check(&either, &|| busy.try_send(()).unwrap());
}

#[test]
fn an_idle_scheduler_sleeps_in_the_os() {
    let before = status("voluntary_ctxt_switches:");
    let started = std::time::Instant::now();
    run(|| sleep(Duration::from_millis(300))).unwrap();
    assert!(started.elapsed() >= Duration::from_millis(300));
    // Spinning would never give the processor up, and a periodic tick would do so often.
    assert!((1..30).contains(&(status("voluntary_ctxt_switches:") - before)));
}

#[test]
fn a_sleep_is_never_short_by_the_hosts_clock_either() {
    let is_done = Cell::new(false);
    let outcome = run(|| {
        scope(|tasks| {
            tasks.spawn(&crate::STACKS, || cokern::poll_until(|| is_done.get()))?;
            for nanos in (0..50_000).step_by(137) {
                let (nap, started) = (Duration::from_nanos(nanos), std::time::Instant::now());
                sleep(nap)?;
                assert!(started.elapsed() >= nap);
            }
            Ok::<_, Error>(is_done.set(true))
        })
    });
    assert_eq!(outcome, Ok(()));
}
