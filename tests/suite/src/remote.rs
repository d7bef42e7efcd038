//! From interrupts to tasks.

use crate::{Board, Counter, Log, STACKS, millis, start};
use cokern::Priority::{High, Low, Normal};
use cokern::remote::{Channel, Signal};
use cokern::{Duration, Error, Result, block_on, poll_until, scope, select, spawn, timeout};
use cokern::{sleep, yield_now};
use core::cell::Cell;
use core::future::poll_fn;
use core::task::{Poll, Waker};

static SIGNAL: Signal = Signal::new();

pub fn an_interrupt_wakes_an_idle_scheduler(board: &dyn Board) -> Result<()> {
    // With short delays, some interrupts land between the last look and the sleep.
    for micros in 0..100 {
        board.interrupt_after(Duration::from_micros(micros * 3), || SIGNAL.raise());
        SIGNAL.wait()?;
        assert!(!SIGNAL.try_wait());
    }
    Ok(())
}

pub fn an_interrupt_reaches_a_task_among_busy_ones(board: &dyn Board) -> Result<()> {
    let (is_done, other) = (Cell::new(false), Signal::new());
    scope(|tasks| {
        tasks.spawn(&STACKS, || poll_until(|| is_done.get()))?;
        board.interrupt_after(millis(1), || SIGNAL.raise());
        assert!(select! { () = other.on_raise() => false, () = SIGNAL.on_raise() => true }?);
        Ok(is_done.set(true))
    })
}

pub fn no_message_from_an_interrupt_is_lost(board: &dyn Board) -> Result<()> {
    const BURSTS: u32 = 30;
    static MESSAGES: Channel<u32, 4> = Channel::new();
    static SENT: Counter = Counter::new();
    SENT.set(0);
    let received = &Cell::new(0);
    scope(|tasks| {
        for _ in 0..3 {
            // Receivers whose deadlines race the interrupts.
            tasks.spawn(&STACKS, move || {
                loop {
                    match timeout(Duration::from_micros(150), || MESSAGES.recv()) {
                        Ok(message) => assert_eq!(message, received.replace(message + 1)),
                        Err(Error::TimedOut) => {}
                        Err(error) => return Err(error),
                    }
                }
            })?;
        }
        for burst in 0..BURSTS {
            board.interrupt_after(Duration::from_micros(u64::from(burst) * 13), || {
                for _ in 0..3 {
                    if MESSAGES.try_send(SENT.get()).is_ok() {
                        SENT.add_one();
                    }
                }
                SIGNAL.raise();
            });
            SIGNAL.wait()?;
        }
        poll_until(|| received.get() == SENT.get())?;
        Ok::<_, Error>(tasks.cancel())
    })?;
    assert!(received.get() >= 4 && MESSAGES.is_empty());
    Ok(())
}

pub fn closing_a_remote_channel_wakes_every_waiter(_: &dyn Board) -> Result<()> {
    let (channel, sum) = (Channel::<u32, 2>::new(), Cell::new(0));
    scope(|tasks| {
        for _ in 0..4 {
            start(tasks, Normal, || Ok(sum.set(channel.recv().unwrap_or(100) + sum.get())))?;
        }
        channel.try_send(1)?;
        channel.try_send(2)?;
        Ok::<_, Error>(channel.close())
    })?;
    assert_eq!(sum.get(), 203);
    assert_eq!(
        channel.send(3).map_err(|failure| (failure.error, failure.value)),
        Err((Error::Closed, 3))
    );
    Ok(())
}

pub fn a_future_is_woken_by_an_interrupt_and_its_waker_outlives_it(
    board: &dyn Board,
) -> Result<()> {
    static WAKERS: Channel<Waker, 1> = Channel::new();
    static FIRED: Counter = Counter::new();
    FIRED.set(0);
    let mut is_registered = false;
    let future = poll_fn(move |context| {
        if !core::mem::replace(&mut is_registered, true) {
            WAKERS.try_send(context.waker().clone()).unwrap();
        }
        if FIRED.get() == 1 { Poll::Ready(context.waker().clone()) } else { Poll::Pending }
    });
    let task = STACKS.try_reserve()?.at_once().spawn(|| block_on(future))?;
    board.interrupt_after(millis(1), || {
        FIRED.set(1);
        WAKERS.try_recv().unwrap().wake();
    });
    let stale = task.join()??;
    // The next task has the same control block.
    let next = spawn(&STACKS, || timeout(millis(2), || block_on(core::future::pending::<()>())))?;
    stale.wake_by_ref();
    cokern::yield_now();
    stale.wake();
    assert_eq!(next.join()?, Err(Error::TimedOut));
    Ok(())
}

pub fn a_future_that_wakes_itself_can_time_out(_: &dyn Board) -> Result<()> {
    let restless = poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::<()>::Pending
    });
    assert_eq!(timeout(millis(1), || block_on(restless)), Err(Error::TimedOut));
    Ok(())
}

pub fn a_source_that_is_always_ready_starves_nothing(_: &dyn Board) -> Result<()> {
    let (channel, signal) = (Channel::<u8, 2>::new(), Signal::new());
    let refill = || _ = (channel.try_send(0), signal.raise());
    let calls: [&dyn Fn() -> Result<()>; 4] = [
        &|| channel.recv().map(drop),
        &|| channel.try_recv().and_then(|value| Ok(channel.send(value)?)),
        &|| signal.wait(),
        &|| select! { value = channel.on_recv() => value.map(drop) }?,
    ];
    for call in calls {
        let (has_run, start) = (Cell::new(false), cokern::Instant::now());
        let repeat = || -> Result<()> {
            for _ in 0..100_000_000 {
                refill();
                call()?;
                assert!(start.elapsed() < Duration::from_secs(20), "the timeout was starved");
            }
            panic!("the clock was starved")
        };
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(has_run.set(true)))?;
            assert_eq!(timeout(millis(2), repeat), Err(Error::TimedOut));
            Ok::<_, Error>(assert!(has_run.get()))
        })?;
    }
    Ok(())
}

pub fn a_cancelled_task_can_drain_a_channel_but_not_for_ever(_: &dyn Board) -> Result<()> {
    let (channel, mut received) = (Channel::<u8, 100>::new(), 0);
    while channel.try_send(0).is_ok() {}
    scope(|tasks| {
        tasks.cancel();
        tasks.spawn(&STACKS, || {
            while received < 1000 {
                channel.try_send(channel.recv()?)?;
                received += 1;
            }
            Ok::<_, Error>(())
        })
    })?;
    assert!((100..1000).contains(&received), "{received}");
    Ok(())
}

pub fn a_raise_that_its_waiter_does_not_take_is_kept(_: &dyn Board) -> Result<()> {
    for raises_first in [false, true] {
        let mut signal = Signal::new();
        let mut has_taken = false;
        scope(|tasks| -> Result<()> {
            tasks.spawn(&STACKS, || Ok(has_taken = signal.wait().is_ok()))?;
            yield_now();
            if raises_first {
                signal.raise();
            }
            tasks.cancel();
            if !raises_first {
                signal.raise();
            }
            Ok(())
        })?;
        assert!(has_taken != signal.try_wait());
        // Nothing may still point at the old one.
        signal = Signal::new();
        assert!(timeout(millis(1), || signal.wait()) == Err(Error::TimedOut));
    }
    Ok(())
}

pub fn raises_of_several_signals_each_wake_one_waiter(_: &dyn Board) -> Result<()> {
    let (signals, woken) = (&[Signal::new(), Signal::new()], &[Cell::new(0), Cell::new(0)]);
    scope(|tasks| {
        for index in [0, 1, 0] {
            tasks.spawn(&STACKS, move || {
                signals[index].wait().map(|()| woken[index].set(woken[index].get() + 1))
            })?;
        }
        yield_now();
        for expected in [[1, 1], [2, 1]] {
            signals.iter().for_each(Signal::raise);
            sleep(millis(1))?;
            assert!(woken.each_ref().map(Cell::get) == expected);
        }
        assert!(!signals[0].try_wait() && signals[1].try_wait());
        Ok(())
    })
}

/// Has two tasks wait in `wait`, of which the first is woken but is kept from running.
fn the_second_waiter_is_served(
    comes_late: bool,
    wait: &dyn Fn() -> Result<()>,
    allow: &dyn Fn() -> bool,
    undo: &dyn Fn() -> bool,
) -> Result<()> {
    let is_served = Cell::new(false);
    scope(|tasks| {
        let second = || start(tasks, High, || wait().map(|()| is_served.set(true)));
        start(tasks, Low, wait)?;
        if comes_late {
            assert!(allow() && undo());
            yield_now();
            second()?;
        } else {
            second()?;
            assert!(allow());
        }
        assert!(allow());
        (0..3).for_each(|_| yield_now());
        assert!(is_served.get());
        Ok(tasks.cancel())
    })
}

pub fn a_woken_task_that_cannot_run_holds_up_no_other(_: &dyn Board) -> Result<()> {
    for comes_late in [false, true] {
        for selects in [false, true] {
            let channel = Channel::<u8, 2>::new();
            let (add, take) = (|| channel.try_send(0).is_ok(), || channel.try_recv().is_ok());
            let receive = || match selects {
                true => select! { value = channel.on_recv() => value.map(drop) }?,
                false => channel.recv().map(drop),
            };
            let send = || match selects {
                true => {
                    let mut value = Some(0);
                    select! { sent = channel.on_send(&mut value) => sent }?
                }
                false => Ok(channel.send(0)?),
            };
            the_second_waiter_is_served(comes_late, &receive, &add, &take)?;
            while add() {}
            the_second_waiter_is_served(comes_late, &send, &take, &add)?;
        }
    }
    Ok(())
}

pub fn remote_waiters_are_served_by_priority_then_arrival(_: &dyn Board) -> Result<()> {
    let (channel, signal, log) = (&Channel::<(), 1>::new(), &Signal::new(), &Log::new());
    let serve = |wait: &dyn Fn() -> Result<()>, allow: &dyn Fn()| {
        scope(|tasks| {
            for (priority, letter) in [(Low, 'd'), (Normal, 'b'), (High, 'a'), (Normal, 'c')] {
                start(tasks, priority, move || wait().map(|()| log.note(letter)))?;
            }
            (1..=4).try_for_each(|count| {
                allow();
                while log.1.get() < count {
                    sleep(millis(1))?;
                }
                Ok(())
            })
        })
        .map(|()| log.expect("abcd"))
    };
    serve(&|| signal.wait(), &|| signal.raise())?;
    serve(&|| channel.recv(), &|| assert!(channel.try_send(()).is_ok()))?;
    channel.try_send(())?;
    serve(&|| Ok(channel.send(())?), &|| assert!(channel.try_recv().is_ok()))
}
