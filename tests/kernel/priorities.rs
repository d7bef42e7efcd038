//! Priorities that change while a task waits.

use cokern::Priority::{self, High, Low, Normal, Urgent};
use cokern::sync::{EventFlags, Mutex, Semaphore};
use cokern::{Duration, JoinHandle, set_priority, sim, sleep, spawn, timeout};
use std::cell::RefCell;

const MOMENT: Duration = Duration::from_millis(1);

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Starts a task, and lets it run until it waits.
fn start<T: 'static>(priority: Priority, body: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    let task = crate::STACKS.try_reserve().unwrap().priority(priority).spawn(body).unwrap();
    sleep(MOMENT).unwrap();
    task
}

#[test]
fn a_waiter_that_is_alone_keeps_its_place_like_any_other() {
    let (gate, log) = (leak(Semaphore::new(0)), leak(RefCell::new(String::new())));
    sim::run(|| {
        let pass =
            |letter| start(Normal, move || gate.acquire().map(|()| log.borrow_mut().push(letter)));
        pass('a').set_priority(Low);
        pass('b').detach();
        (0..2).for_each(|_| (gate.release(), sleep(MOMENT).unwrap()).0);
    });
    assert_eq!(*log.borrow(), "ab");
}

#[test]
fn one_waiters_priority_does_not_move_others_that_want_the_same_flags() {
    let (flags, log) = (leak(EventFlags::new()), leak(RefCell::new(String::new())));
    sim::run(|| {
        let take = |(priority, mask, letter)| {
            start(priority, move || flags.take_any(mask).map(|_| log.borrow_mut().push(letter)))
        };
        [(Urgent, 1, 'a'), (Urgent, 1, 'b'), (Normal, 3, 'c')].map(take)[0].set_priority(Low);
        (0..3).for_each(|_| (flags.set(1), sleep(MOMENT).unwrap()).0);
    });
    assert_eq!(*log.borrow(), "abc");
}

#[test]
fn a_priority_that_comes_back_to_a_task_as_it_parks_drops_no_other_waiter() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    let (wanted, orphaned) = (leak(Mutex::new(())), leak(Mutex::new(())));
    sim::run(|| {
        // The next task on this stack will seem to hold this guard.
        let guard = spawn(&ONE, || orphaned.lock()).unwrap().join();
        start(High, || orphaned.lock().map(drop)).detach();
        let holder = start(Low, || {
            let _guard = wanted.lock();
            let _ = timeout(50 * MOMENT, || orphaned.lock());
            set_priority(High);
        });
        let bystander = start(Low, || timeout(500 * MOMENT, || wanted.lock().map(drop)));
        let latecomer = spawn(&ONE, || wanted.lock().map(drop)).unwrap();
        assert_eq!(
            (holder.join(), latecomer.join(), bystander.join()),
            (Ok(()), Ok(Ok(())), Ok(Ok(())))
        );
        drop(guard);
    });
}
