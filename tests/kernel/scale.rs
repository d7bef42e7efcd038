//! Many tasks, little memory, and no spinning.

use crate::alone;
use cokern::sync::Semaphore;
use cokern::{Duration, Error, Instant, StackPool, run, scope, sleep, sleep_until};
use std::cell::Cell;

fn status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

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
