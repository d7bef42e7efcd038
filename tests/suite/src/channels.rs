//! Channels and `select!`.

use crate::{Board, FOR_EVER, STACKS, millis, start};
use cokern::Priority::Normal;
use cokern::select::{after, at};
use cokern::sync::{Channel, Semaphore};
use cokern::{Error, Instant, Result, SendError, scope, select, sleep, spawn};

pub fn values_arrive_in_order_at_any_capacity(_: &dyn Board) -> Result<()> {
    fn stream<const N: usize>() -> Result<()> {
        let channel = Channel::<u32, N>::new();
        scope(|tasks| {
            tasks.spawn(&STACKS, || {
                (0..20).try_for_each(|value| channel.send(value))?;
                Ok(channel.close())
            })?;
            Ok(assert!(channel.iter().eq((0..20).map(Ok))))
        })
    }
    stream::<0>()?;
    stream::<1>()?;
    stream::<3>()
}

pub fn closing_hands_values_back_and_lets_receivers_drain(_: &dyn Board) -> Result<()> {
    let channel = Channel::<u32, 1>::new();
    let refused = |error, value| Err(SendError { error, value });
    assert_eq!(channel.try_recv(), Err(Error::WouldBlock));
    channel.try_send(1)?;
    assert_eq!(channel.try_send(2), refused(Error::WouldBlock, 2));
    scope(|tasks| {
        start(tasks, Normal, || Ok(assert_eq!(channel.send(3), refused(Error::Closed, 3))))?;
        Ok::<_, Error>(channel.close())
    })?;
    assert_eq!((channel.recv(), channel.recv()), (Ok(1), Err(Error::Closed)));
    assert_eq!(channel.send(4), refused(Error::Closed, 4));
    Ok(())
}

pub fn exactly_one_arm_of_a_select_takes_effect(_: &dyn Board) -> Result<()> {
    let (input, output) = (Channel::<u32, 1>::new(), Channel::<u32, 0>::new());
    let permits = Semaphore::new(0);
    let mut outgoing = Some(9);
    scope(|tasks| {
        start(tasks, Normal, || {
            let chosen = select! {
                () = permits.on_acquire() => 0,
                _ = output.on_send(&mut outgoing) => 1,
                value = input.on_recv() => value?,
                value = input.on_recv() => value?,
            }?;
            Ok(assert_eq!(chosen, 5))
        })?;
        // Every source fires before the task runs again.
        input.try_send(5)?;
        input.try_send(6)?;
        permits.release();
        Ok::<_, Error>(assert_eq!(output.try_recv(), Err(Error::WouldBlock)))
    })?;
    assert_eq!((outgoing, input.try_recv(), permits.available()), (Some(9), Ok(6), 1));
    Ok(())
}

pub fn a_ready_arm_does_not_starve_the_others(_: &dyn Board) -> Result<()> {
    let (left, right) = (Semaphore::new(100), Semaphore::new(100));
    for _ in 0..100 {
        select! { () = left.on_acquire() => {}, () = right.on_acquire() => {} }?;
    }
    assert_eq!(left.available() + right.available(), 100);
    assert!((25..=75).contains(&left.available()));
    Ok(())
}

#[track_caller]
fn assert_shares<const N: usize>(mut choose: impl FnMut() -> Result<usize>) {
    let mut wins = [0; N];
    (0..100 * N).for_each(|_| wins[choose().unwrap()] += 1);
    assert!(wins.iter().all(|count| (80..=120).contains(count)), "{wins:?}");
}

pub fn ready_arms_get_equal_shares_beside_idle_ones(_: &dyn Board) -> Result<()> {
    let (ready, idle) = (Semaphore::new(usize::MAX), Semaphore::new(0));
    assert_shares::<3>(|| {
        select! {
            () = ready.on_acquire() => 0,
            () = ready.on_acquire() => 1,
            () = idle.on_acquire() => 9,
            () = ready.on_acquire() => 2,
            () = idle.on_acquire() => 9,
            () = idle.on_acquire() => 9,
        }
    });
    Ok(())
}

pub fn arms_that_wake_together_get_equal_shares(_: &dyn Board) -> Result<()> {
    let (permits, idle) = (Semaphore::new(0), Semaphore::new(0));
    assert_shares::<2>(|| {
        let time = Instant::now() + cokern::Duration::from_micros(200);
        select! { () = at(time) => 0, () = at(time) => 1, () = idle.on_acquire() => 9 }
    });
    assert_shares::<2>(|| {
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(permits.release()))?;
            select! { () = permits.on_acquire() => 0, () = permits.on_acquire() => 1 }
        })
    });
    Ok(())
}

pub fn select_waits_for_joins_and_deadlines(_: &dyn Board) -> Result<()> {
    let task = spawn(&STACKS, || sleep(FOR_EVER))?;
    let deadline = Instant::now() + millis(1);
    assert!(select! { () = task.on_finish() => false, () = at(deadline) => true }?);
    assert!(Instant::now() >= deadline);
    task.cancel();
    assert!(select! { () = after(FOR_EVER) => false, () = task.on_finish() => true }?);
    assert_eq!(task.join()?, Err(Error::Cancelled));
    Ok(())
}
