//! Virtual time, seeds and simulated interrupts.

use crate::{FOR_EVER, STACKS, assert_panics, panic_of};
use cokern::{
    Duration, Error, Instant, Result, Ticker, checkpoint, remote, scope, shield, sim, sleep, spawn,
    yield_now,
};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

const SECOND: Duration = Duration::from_secs(1);

fn order_of_three() -> String {
    let order = &RefCell::new(String::new());
    let note = |letter| move || Ok(order.borrow_mut().push(letter));
    scope(|tasks| "abc".chars().try_for_each(|letter| tasks.spawn(&STACKS, note(letter)))).unwrap();
    order.take()
}

#[test]
fn seeds_reach_every_order_and_each_repeats() {
    let orders = || (0..100).map(|seed| sim::run_seeded(seed, order_of_three)).collect::<Vec<_>>();
    assert_eq!(orders(), orders());
    assert_eq!(BTreeSet::from_iter(orders()).len(), 6);
    assert_eq!(sim::run(order_of_three), "abc");
}

#[test]
fn neighbouring_seeds_make_unrelated_first_choices() {
    let a_leads = |seed| sim::run_seeded(seed, order_of_three).starts_with('a');
    let changes = (0..300).filter(|&seed| a_leads(seed) != a_leads(seed + 1)).count();
    // Chance gives four in nine.
    assert!((100..170).contains(&changes), "{changes}");
}

#[test]
fn a_search_names_the_seed_whichever_way_the_test_fails() {
    let seed = (0..).find(|&seed| sim::run_seeded(seed, order_of_three) == "cba").unwrap();
    let expected = format!("failed under seed {seed}:");
    let check = || assert_ne!(order_of_three(), "cba");
    assert_panics(&expected, || sim::explore(0..100, check));
    assert_panics(&expected, || {
        sim::explore(0..100, || if order_of_three() == "cba" { Err("cba") } else { Ok(()) })
    });
    assert_panics("failed under seed", || sim::explore(0..100, || spawn(&STACKS, check).map(drop)));
    sim::explore(0..100, || assert_eq!(order_of_three().len(), 3));
}

#[test]
fn a_panic_that_nobody_joins_fails_any_simulation() {
    let start = || STACKS.reserve().unwrap().name("careless").spawn(|| panic!("planned")).unwrap();
    let expected = r#"panicked: task 1 "careless""#;
    assert_panics(expected, || sim::run(|| start().detach()));
    assert_panics(expected, || sim::run(|| std::mem::forget(start())));
    assert_panics(expected, || sim::run_seeded(1, || start().wait()));
    assert_panics(expected, || sim::run_for(SECOND, || start().detach()));
    assert_eq!(sim::run(|| start().join()), Err::<(), _>(Error::Panicked));
    // Nor does the error of a scope hide one.
    assert_panics("panicked: task 1", || {
        sim::run(|| {
            scope(|tasks| {
                tasks.spawn(&STACKS, || panic!("planned")).and(Err::<(), _>(Error::Closed))
            })
        })
    });
}

#[test]
fn interrupts_fire_at_their_virtual_times() {
    static TIMES: remote::Channel<Instant, 4> = remote::Channel::new();
    fn every_second() {
        TIMES.try_send(Instant::now()).unwrap();
        sim::interrupt_at(Instant::now() + SECOND, every_second);
    }
    sim::run(|| {
        sim::interrupt_at(Instant::ZERO, every_second);
        for seconds in 0..5 {
            let due = Instant::ZERO + SECOND * seconds;
            assert_eq!((TIMES.recv(), Instant::now()), (Ok(due), due));
        }
    });
}

#[test]
fn a_limit_ends_tasks_that_loop_for_ever() {
    let ticks = Cell::new(0);
    let ended = sim::run_for(SECOND * 10, || {
        let outcome: Result<()> = scope(|tasks| {
            tasks.spawn(&STACKS, || remote::Signal::new().wait())?;
            tasks.spawn(&STACKS, || {
                loop {
                    checkpoint()?;
                }
            })?;
            let mut ticker = Ticker::new(SECOND);
            loop {
                ticks.set(ticks.get() + 1 + ticker.tick()?);
            }
        });
        (outcome, Instant::now())
    });
    assert_eq!((ended, ticks.get()), ((Err(Error::Cancelled), Instant::ZERO + SECOND * 10), 10));
}

#[test]
fn a_limit_names_the_tasks_that_will_not_stop() {
    let message = panic_of(|| {
        sim::run_for(SECOND, || {
            scope(|tasks| {
                let start = |name, body: fn() -> Result<()>| {
                    STACKS.reserve()?.name(name).spawn_scoped(tasks, body)
                };
                start("polite", || sleep(FOR_EVER))?;
                start("deaf", || {
                    loop {
                        let _ = sleep(SECOND);
                    }
                })?;
                start("shielded", || {
                    shield(|| {
                        loop {
                            sleep(FOR_EVER)?;
                        }
                    })
                })
            })
        })
    });
    assert!(message.contains(r#"cancelled: task 2 "deaf", task 3 "shielded"."#), "{message}");
    assert_panics(r#"task 0 "main""#, || {
        sim::run_for(SECOND, || {
            loop {
                yield_now();
            }
        })
    });
}

#[test]
fn each_simulation_has_its_own_roomy_copy_of_an_mcu_pool() {
    cokern::stack_pool!(TINY, count = 2, size = 256);
    let all_hold_theirs = std::sync::Barrier::new(4);
    let firmware = || {
        let deep = || std::hint::black_box([1u8; 50_000])[0];
        let tasks = [spawn(&TINY, deep)?, spawn(&TINY, deep)?];
        all_hold_theirs.wait();
        assert_eq!((TINY.available(), spawn(&TINY, deep).err()), (0, Some(Error::NoStack)));
        tasks.into_iter().map(|task| task.join()).sum::<Result<u8>>()
    };
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| assert_eq!(sim::run(firmware), Ok(2)));
        }
    });
}

#[test]
fn a_ticker_keeps_a_period_that_is_not_whole_microseconds() {
    sim::run(|| {
        let mut ticker = Ticker::new(Duration::from_nanos(62_500));
        assert_eq!((0..16_000).map(|_| ticker.tick()).sum::<Result<u32>>(), Ok(0));
        assert_eq!(Instant::now(), Instant::ZERO + SECOND);
    });
}

#[test]
fn waiting_for_a_stack_that_nobody_will_free_is_a_deadlock() {
    cokern::stack_pool!(ONE, count = 1, size = 256);
    sim::run(|| {
        let _held = ONE.reserve();
        assert_eq!(ONE.reserve().err(), Some(Error::Deadlock));
    });
}
