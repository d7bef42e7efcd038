//! Sleeping, deadlines and cancellation.

use crate::{Board, FOR_EVER, Log, STACKS, millis, start};
use cokern::Priority::Normal;
use cokern::{
    Duration, Error, Instant, Result, Ticker, checkpoint, poll_until, scope, shield, sleep,
    sleep_until, spawn, timeout, yield_now,
};
use core::cell::Cell;

/// Has a task sleep until each of `offsets`, and checks the order in which they wake.
fn expect_wakes(offsets: [u64; 4], expected: &str) -> Result<()> {
    // On a slow machine a deadline can pass before all are armed; then it tries with more time.
    for lead in (0..12).map(|doublings| millis(4 << doublings)) {
        let (log, base) = (&Log::new(), Instant::now() + lead);
        let were_in_time = scope(|tasks| {
            for (offset, letter) in offsets.into_iter().zip('a'..) {
                let deadline = base + Duration::from_micros(offset);
                start(tasks, Normal, move || {
                    sleep_until(deadline)?;
                    assert!(Instant::now() >= deadline);
                    Ok(log.note(letter))
                })?;
            }
            Ok::<_, Error>(Instant::now() < base)
        })?;
        if were_in_time {
            log.expect(expected);
            return Ok(());
        }
    }
    Err(Error::TimedOut)
}

pub fn sleepers_wake_in_order_and_never_early(_: &dyn Board) -> Result<()> {
    expect_wakes([5000, 1, 0, 700], "cbda")
}

pub fn equal_deadlines_wake_in_the_order_armed(_: &dyn Board) -> Result<()> {
    expect_wakes([900, 900, 0, 900], "cabd")
}

pub fn zero_tiny_and_enormous_durations_work(_: &dyn Board) -> Result<()> {
    let before = Instant::now();
    sleep(Duration::ZERO)?;
    sleep_until(Instant::ZERO)?;
    sleep(Duration::from_nanos(1))?;
    assert!(Instant::now() > before);
    assert_eq!(before + Duration::MAX, Instant::MAX);
    assert_eq!((before - Duration::MAX, before - Instant::MAX), (Instant::ZERO, Duration::ZERO));
    assert_eq!(timeout(Duration::MAX, || sleep(millis(1))), Ok(()));
    assert_eq!(timeout(millis(1), || sleep(Duration::MAX)), Err(Error::TimedOut));
    assert_eq!(timeout(Duration::ZERO, || sleep(FOR_EVER)), Err(Error::TimedOut));
    Ok(())
}

pub fn busy_tasks_do_not_hold_up_timers(_: &dyn Board) -> Result<()> {
    let has_woken = Cell::new(false);
    scope(|tasks| {
        tasks.spawn(&STACKS, || sleep(millis(2)).map(|()| has_woken.set(true)))?;
        tasks.spawn(&STACKS, || poll_until(|| has_woken.get()))?;
        while !has_woken.get() {
            yield_now();
        }
        Ok::<_, Error>(())
    })?;
    assert_eq!(timeout(millis(1), || poll_until(|| false)), Err(Error::TimedOut));
    Ok(())
}

pub fn a_ticker_does_not_drift_and_counts_missed_ticks(_: &dyn Board) -> Result<()> {
    let mut ticker = Ticker::new(millis(2));
    let first = ticker.deadline();
    let mut periods = 0;
    for _ in 0..3 {
        let due = ticker.deadline();
        periods += 1 + ticker.tick()?;
        assert!(Instant::now() >= due);
    }
    sleep_until(ticker.deadline() + millis(5))?;
    let missed = ticker.tick()?;
    assert!(missed >= 2);
    assert_eq!(ticker.deadline(), first + millis(2) * (periods + missed + 1));
    Ok(())
}

pub fn the_earliest_of_nested_deadlines_holds(_: &dyn Board) -> Result<()> {
    let nap = || sleep(FOR_EVER);
    let own = timeout(FOR_EVER / 2, || (timeout(millis(1), nap), checkpoint()));
    assert_eq!(own, (Err(Error::TimedOut), Ok(())));
    let outer = timeout(millis(1), || (timeout(FOR_EVER / 2, nap), checkpoint(), nap()));
    assert_eq!(outer, (Err(Error::TimedOut), Err(Error::TimedOut), Err(Error::TimedOut)));
    sleep(millis(1))
}

pub fn a_shield_holds_off_deadlines_and_cancellation(_: &dyn Board) -> Result<()> {
    let clean_up = || {
        let inside = shield(|| (sleep(millis(3)), timeout(millis(1), || sleep(FOR_EVER))));
        (inside, sleep(FOR_EVER))
    };
    let shielded = (Ok(()), Err(Error::TimedOut));
    assert_eq!(timeout(millis(1), clean_up), (shielded, Err(Error::TimedOut)));
    let task = STACKS.try_reserve()?.at_once().spawn(clean_up)?;
    task.cancel();
    assert_eq!(task.join()?, (shielded, Err(Error::Cancelled)));
    Ok(())
}

pub fn cancellation_is_sticky_and_still_yields(_: &dyn Board) -> Result<()> {
    let stubborn = spawn(&STACKS, || {
        let child = spawn(&STACKS, checkpoint).unwrap();
        while !child.is_finished() {
            assert_eq!(sleep(FOR_EVER), Err(Error::Cancelled));
        }
        (checkpoint(), child.join())
    })?;
    stubborn.cancel();
    assert_eq!(stubborn.join()?, (Err(Error::Cancelled), Ok(Ok(()))));
    Ok(())
}
