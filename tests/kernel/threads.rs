//! Pools, signals and channels between threads.

use cokern::remote::{Channel, Signal};
use cokern::{Duration, Error, Result, block_on, run, scope, select, spawn, timeout, yield_now};
use std::thread;

#[test]
fn one_pool_serves_several_threads() {
    cokern::stack_pool!(SHARED, count = 3, size = 32 * 1024);
    let worker = |take: fn() -> Result<cokern::Builder>| {
        run(|| {
            (0..5000).try_fold(0, |sum, number| {
                Ok::<u64, Error>(sum + take()?.spawn(move || number)?.join()?)
            })
        })
    };
    // With a stack for each thread, none is ever refused; with fewer, `reserve` waits its turn.
    let takes: [(usize, fn() -> _); 2] = [(3, || SHARED.try_reserve()), (7, || SHARED.reserve())];
    for (count, take) in takes {
        thread::scope(|threads| {
            for _ in 0..count {
                threads.spawn(|| assert_eq!(worker(take), Ok(4999 * 5000 / 2)));
            }
        });
    }
    assert_eq!(SHARED.available(), 3);
}

#[test]
fn a_stack_that_a_busy_thread_gave_back_is_free_for_others() {
    cokern::stack_pool!(ONE, count = 1, size = 32 * 1024);
    run(|| {
        spawn(&ONE, || ()).unwrap().detach();
        yield_now();
        let elsewhere = thread::spawn(|| run(|| spawn(&ONE, || 1)?.join()));
        assert_eq!(elsewhere.join().unwrap(), Ok(1));
    });
}

#[test]
fn no_wake_is_lost_between_two_schedulers() {
    let (ping, pong) = (Signal::new(), Signal::new());
    let rally = |own: &Signal, other: &Signal| {
        run(|| (0..3000).try_for_each(|_| own.wait().map(|()| other.raise())))
    };
    ping.raise();
    thread::scope(|threads| {
        threads.spawn(|| assert_eq!(rally(&ping, &pong), Ok(())));
        assert_eq!(rally(&pong, &ping), Ok(()));
    });
    assert!(ping.try_wait() && !pong.try_wait());
}

#[test]
fn every_message_crosses_threads_once_among_deadlines_and_selects() {
    const EACH: u32 = 4000;
    let (channel, never) = (&Channel::<u32, 3>::new(), &Signal::new());
    let brief = Duration::from_micros(20);
    let send_all = |first| {
        for mut message in first..first + EACH {
            while let Err(failure) = timeout(brief, || channel.send(message)) {
                message = failure.value;
            }
        }
    };
    let receive_all = || {
        let received = std::cell::RefCell::new(Vec::new());
        let receive = || loop {
            let next = || select! { message = channel.on_recv() => message, () = never.on_raise() => panic!() };
            match timeout(brief, next) {
                Ok(Ok(message)) => received.borrow_mut().push(message),
                Ok(Err(error)) => return Ok(assert_eq!(error, Error::Closed)),
                Err(error) => assert_eq!(error, Error::TimedOut),
            }
        };
        scope(|tasks| (0..3).try_for_each(|_| tasks.spawn(&crate::STACKS, receive))).unwrap();
        received.into_inner()
    };
    let mut received = thread::scope(|threads| {
        let receivers = [(); 2].map(|()| threads.spawn(|| run(receive_all)));
        let senders = [0, EACH].map(|first| threads.spawn(move || run(|| send_all(first))));
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        channel.close();
        receivers.map(|receiver| receiver.join().unwrap()).concat()
    });
    received.sort_unstable();
    assert!(received.into_iter().eq(0..2 * EACH));
}

#[test]
fn a_waker_outlives_its_thread() {
    let own_waker =
        || std::future::poll_fn(|context| std::task::Poll::Ready(context.waker().clone()));
    let stale = thread::spawn(move || run(|| block_on(own_waker()))).join().unwrap().unwrap();
    stale.wake_by_ref();
    let pending = || timeout(Duration::from_millis(1), || block_on(std::future::pending::<()>()));
    assert_eq!(run(pending), Err(Error::TimedOut));
}

#[test]
fn embassy_sync_works_from_blocking_code() {
    use embassy_sync::blocking_mutex::raw::NoopRawMutex;
    let channel = embassy_sync::channel::Channel::<NoopRawMutex, u32, 2>::new();
    let sum = run(|| {
        scope(|tasks| {
            tasks.spawn(&crate::STACKS, || {
                (1..=100).try_for_each(|number| block_on(channel.send(number)))
            })?;
            // Nested in another future's poll, as a blocking driver under an async one would be.
            (0..100).map(|_| block_on(async { block_on(channel.receive()) })?).sum::<Result<u32>>()
        })
    });
    assert_eq!(sum, Ok(5050));
}
