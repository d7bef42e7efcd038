//! cokern, through its public API, with every default check and guard page on.

extern crate alloc;

#[path = "../../../workloads/cokern.rs"]
mod workloads;

use std::hint::black_box;

use cokern::port::Port;
use cokern::sync::{Channel, Mutex};
use cokern::{Coroutine, Instant, Result, StackPool, Step, Suspender};
use cokern::{remote, sleep, spawn, timeout, yield_now};
use harness::{Arrivals, FAR, NAP, PENDING_TIMERS};
use harness::{add_ticks, eight_deep, finish, mark, rounds, tick, with_kind};
use workloads::*;

const STACK_SIZE: usize = 16 * 1024;

cokern::stack_pool!(STACKS, count = 20_000, size = STACK_SIZE);

fn main() -> Result<()> {
    let (row, load) = harness::start();
    let clock = std::env::var(harness::CLOCK).unwrap_or_default();
    let workload: fn(usize) -> Result<()> = match row.name {
        "yield" => |tasks| yielding(tasks, 1),
        "yield_mixed" => |tasks| yielding(tasks, 8),
        "yield_timers" => |tasks| add_sleepers(PENDING_TIMERS).and_then(|()| yielding(tasks, 1)),
        "yield_deep" => yield_deep,
        "spawn_join" => spawn_join,
        "ping_pong" => |_| ping_pong::<false>(),
        "timed_receive" => |sleepers| add_sleepers(sleepers).and_then(|()| ping_pong::<true>()),
        "stream" => stream,
        "mutex" => mutex,
        "hand_off" => hand_off,
        "coroutine" => coroutine,
        "lateness" => lateness,
        "resident" => resident,
        "pipeline" => pipeline,
        "tree" => tree,
        "select" => fan_in,
        "lock_timeouts" => lock_timeouts,
        "timer_churn" => timer_churn,
        "cancel" => cancel,
        "block_deep" => block_deep,
        "cross_thread" if clock != "virtual" => cross_thread,
        "million" => million,
        _ => harness::unsupported(),
    };
    let first_task = || workload(load).map(|()| finish());
    match clock.as_str() {
        "virtual" => cokern::sim::run(first_task),
        "stopped" => cokern::run_on(&StoppedClock, first_task),
        _ => cokern::run(first_task),
    }
}

/// Makes instruction counts exact: on a real clock, how often the kernel polls depends on the machine's speed.
struct StoppedClock;

// SAFETY: no method blocks in cokern or unwinds.
unsafe impl Port for StoppedClock {
    fn now(&self) -> Instant {
        Instant::ZERO
    }

    fn set_alarm(&self, _deadline: Instant) {}

    fn idle(&self, _deadline: Instant) {
        eprintln!("this workload waits for a clock that is stopped");
        std::process::abort();
    }
}

/// The static pool if it is large enough, or else one that is mapped.
fn pool_for(tasks: usize) -> Result<&'static StackPool> {
    if tasks <= STACKS.count() { Ok(&STACKS) } else { StackPool::map("many", tasks, STACK_SIZE) }
}

fn add_sleepers(count: usize) -> Result<()> {
    let pool = pool_for(count)?;
    for _ in 0..count {
        spawn(pool, || sleep(harness::far_timeout()))?.detach();
    }
    yield_now();
    Ok(())
}

fn yielding(tasks: usize, kinds: usize) -> Result<()> {
    fn yielder<const KIND: usize>() {
        loop {
            tick();
            yield_now();
            mark::<KIND>();
        }
    }
    for index in 1..tasks {
        with_kind!(KIND = index % kinds, spawn(&STACKS, yielder::<KIND>)?.detach());
    }
    for _ in rounds() {
        tick();
        yield_now();
    }
    Ok(())
}

fn yield_deep(_: usize) -> Result<()> {
    let step = || {
        tick();
        eight_deep!(0, yield_now());
        Ok(())
    };
    repeat(step)?;
    rounds().try_for_each(|_| step())
}

fn spawn_join(_: usize) -> Result<()> {
    for round in rounds() {
        assert!(spawn(&STACKS, move || round)?.join()? == round);
        tick();
    }
    Ok(())
}

fn ping_pong<const TIMED: bool>() -> Result<()> {
    let (ping, pong) = (leak(Channel::<u64, 1>::new()), leak(Channel::<u64, 1>::new()));
    repeat(|| Ok(pong.send(ping.recv()? + 1)?))?;
    for round in rounds() {
        ping.send(round)?;
        let reply = if TIMED { timeout(FAR, || pong.recv())? } else { pong.recv()? };
        assert!(reply == round + 1);
        tick();
    }
    Ok(())
}

fn stream(_: usize) -> Result<()> {
    let channel = leak(Channel::<u64, 64>::new());
    spawn(&STACKS, || (0..).try_for_each(|message| channel.send(message)))?.detach();
    let mut received = 0;
    for round in rounds() {
        assert!(channel.recv()? == round);
        received = round + 1;
    }
    add_ticks(received);
    Ok(())
}

fn mutex(_: usize) -> Result<()> {
    let mutex = Mutex::new(0);
    for _ in rounds() {
        *black_box(&mutex).lock()? += 1;
    }
    add_ticks(mutex.into_inner());
    Ok(())
}

fn hand_off(_: usize) -> Result<()> {
    #[inline(always)]
    fn turn(mutex: &Mutex<u8>, me: u8) -> Result<()> {
        let mut owner = mutex.lock()?;
        assert!(std::mem::replace(&mut *owner, me) != me);
        tick();
        yield_now();
        Ok(())
    }
    let mutex = leak(Mutex::new(0));
    repeat(|| turn(mutex, 1))?;
    for _ in rounds() {
        turn(mutex, 2)?;
    }
    Ok(())
}

fn coroutine(_: usize) -> Result<()> {
    let body = |suspender: &Suspender<u64, u64>, mut input| -> Result<()> {
        loop {
            input = suspender.suspend(input + 1)?;
        }
    };
    let mut coroutine = Coroutine::new(&STACKS, body)?;
    let mut value = 0;
    for _ in rounds() {
        let Step::Suspended(output) = coroutine.resume(value) else { unreachable!() };
        value = output;
    }
    add_ticks(value);
    Ok(())
}

fn lateness(_: usize) -> Result<()> {
    rounds().try_for_each(|_| sleep(NAP).map(|()| tick()))
}

fn resident(tasks: usize) -> Result<()> {
    let silent = leak(Channel::<(), 1>::new());
    for _ in rounds() {
        for _ in 0..tasks {
            repeat(|| {
                tick();
                silent.recv()
            })?;
        }
        until_ticks(tasks as u64);
    }
    Ok(())
}

fn cross_thread(threads: usize) -> Result<()> {
    static CHANNEL: remote::Channel<u64, 64> = remote::Channel::new();
    for index in 0..threads {
        harness::feed_from_thread(index, |message| CHANNEL.try_send(message).is_ok());
    }
    let mut arrivals = Arrivals::default();
    rounds().try_for_each(|_| CHANNEL.recv().map(|message| arrivals.check(message)))
}

fn million(count: usize) -> Result<()> {
    let pool = pool_for(count)?;
    let start = |index| {
        spawn(pool, move || {
            tick();
            until_ticks(count as u64);
            index
        })
    };
    for _ in rounds() {
        let tasks = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        for (index, task) in tasks.into_iter().enumerate() {
            assert!(task.join()? == index);
        }
    }
    Ok(())
}
