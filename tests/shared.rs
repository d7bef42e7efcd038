//! The suite that runs on every target, here on Linux and in virtual time.

use cokern::{Duration, Instant, sim};
use cokern_suite::{Board, TESTS};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// The suite's signals and channels are statics.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn run_all(run: impl Fn(fn(&dyn Board))) {
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    for test in TESTS {
        println!("{}", test.name);
        run(test.run);
    }
}

#[test]
fn on_linux_with_threads_for_interrupts() {
    struct Threads;
    impl Board for Threads {
        fn interrupt_after(&self, delay: Duration, handler: fn()) {
            thread::spawn(move || {
                thread::sleep(delay);
                handler();
            });
        }
    }
    run_all(|test| cokern::run(|| test(&Threads)));
}

#[test]
fn in_virtual_time() {
    struct Simulated;
    impl Board for Simulated {
        fn interrupt_after(&self, delay: Duration, handler: fn()) {
            sim::interrupt_at(Instant::now() + delay, handler);
        }
    }
    run_all(|test| sim::run(|| test(&Simulated)));
}

/// `COKERN_SEEDS=first..end` searches further than a quick run can.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("COKERN_SEEDS").unwrap_or("0..300".into());
    let (first, end) = range.trim().split_once("..").expect("COKERN_SEEDS is first..end");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_task_trees_end_cleanly_in_any_order() {
    for seed in seeds() {
        sim::explore([seed], || cokern_suite::task_tree(seed as u32));
    }
}

#[test]
fn random_programs_lose_nothing_in_any_order() {
    for seed in seeds() {
        sim::explore([seed], || cokern_suite::messaging_program(seed as u32));
        // The default order takes the fast paths, which a seeded one does not.
        assert_eq!(sim::run(|| cokern_suite::messaging_program(seed as u32)), Ok(()), "{seed}");
    }
}
