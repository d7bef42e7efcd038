//! Work that must grow in proportion to the number of tasks, counted in steps along lists.

use crate::sync::{Barrier, EventFlags};
use crate::{Duration, Error, Result, StackPool, scope, sim, sleep, spawn, timeout, yield_now};
use core::cell::Cell;
use std::vec::Vec;

std::thread_local!(static STEPS: Cell<usize> = const { Cell::new(0) });

pub fn count_step() {
    STEPS.set(STEPS.get() + 1);
}

#[track_caller]
fn assert_linear(work: impl Fn(&'static StackPool, usize) -> Result<()>) {
    let pool = StackPool::map("many", 800, 64 * 1024).unwrap();
    let [few, many] = [100, 800].map(|tasks| {
        STEPS.set(0);
        assert_eq!(sim::run(|| work(pool, tasks)), Ok(()));
        STEPS.get()
    });
    assert!(many < few * 12, "{few} steps for 100 tasks, and {many} for 800");
}

#[test]
fn setting_flags_for_takers_is_linear() {
    assert_linear(|pool, count| {
        let flags = EventFlags::new();
        scope(|tasks| {
            (0..count).try_for_each(|_| tasks.spawn(pool, || flags.take_any(1).map(drop)))?;
            yield_now();
            (0..count).for_each(|_| flags.set(1));
            Ok(())
        })
    });
}

#[test]
fn a_barrier_whose_waiters_time_out_and_retry_is_linear() {
    assert_linear(|pool, count| {
        let barrier = &Barrier::new(count + 1);
        scope(|tasks| {
            for index in 0..count as u64 {
                tasks.spawn(pool, move || {
                    sleep(Duration::from_micros(index))?;
                    for _ in 0..5 {
                        let outcome = timeout(Duration::from_secs(1), || barrier.wait());
                        assert_eq!(outcome, Err(Error::TimedOut));
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    });
}

#[test]
fn listing_tasks_while_they_end_is_linear() {
    assert_linear(|pool, count| {
        let start = |_| spawn(pool, || sleep(Duration::from_secs(60)));
        let handles = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        let mut listed = 0;
        for (task, handle) in crate::tasks().skip(1).zip(&handles) {
            assert_eq!(task.id, handle.id());
            listed += 1;
            if listed % 2 == 0 {
                handle.cancel();
                handle.wait()?;
            }
        }
        assert_eq!(listed, count);
        Ok(())
    });
}
