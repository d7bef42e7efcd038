//! Each blocking call, interrupted before, during and just after its grant.

use crate::{Board, FOR_EVER, STACK_COUNT, STACKS, millis, start};
use cokern::Priority::{High, Low};
use cokern::sync::{Barrier, Channel, Condvar, EventFlags, Mutex, RwLock, Semaphore};
use cokern::{
    Duration, Error, Instant, Result, TaskState, block_on, checkpoint, poll_until, remote, scope,
    select, sleep, timeout,
};
use core::cell::Cell;
use core::task::{Poll, Waker};

/// A blocking call, set up so that it waits until `grant` is called.
struct Call<'a> {
    call: &'a dyn Fn() -> Result<()>,
    grant: &'a dyn Fn(),
    /// Whether the call has used the grant up.
    took_effect: &'a dyn Fn() -> bool,
    /// Whether the call looks again after an interruption, and so may take a grant that came later.
    looks_again: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Before,
    During,
    AfterGrant,
}

type Setup = fn(&mut dyn FnMut(Call<'_>));

fn exercise(setup: Setup) -> Result<()> {
    for error in [Error::Cancelled, Error::TimedOut] {
        for moment in [Moment::Before, Moment::During, Moment::AfterGrant] {
            // On a slow machine the deadline can come before the grant; then it allows more time.
            let mut limits = (0..12).map(|doublings| millis(1 << doublings));
            assert!(limits.any(|limit| {
                let mut was_in_time = false;
                setup(&mut |call| was_in_time = interrupt(&call, error, moment, limit).unwrap());
                was_in_time
            }));
        }
    }
    Ok(())
}

fn interrupt(call: &Call<'_>, error: Error, moment: Moment, limit: Duration) -> Result<bool> {
    let (outcome, id) = (Cell::new(None), Cell::new(None));
    let is_parked = || {
        let mut tasks = cokern::tasks();
        tasks.any(|task| Some(task.id) == id.get() && matches!(task.state, TaskState::Waiting(_)))
    };
    let is_cancel = error == Error::Cancelled;
    let started = Instant::now();
    let was_in_time = scope(|tasks| {
        if moment == Moment::Before && is_cancel {
            tasks.cancel();
        }
        // Of low priority, so that once woken it does not run until this task waits.
        start(tasks, Low, || {
            id.set(cokern::current().map(|task| task.id));
            timeout(if is_cancel { FOR_EVER } else { limit }, || {
                while moment == Moment::Before && checkpoint().is_ok() {}
                Ok(outcome.set(Some((call.call)())))
            })
        })?;
        let mut was_in_time = moment == Moment::Before || is_parked();
        let deadline = Instant::now() + limit;
        match moment {
            Moment::Before => tasks.wait()?,
            Moment::During if is_cancel => tasks.cancel(),
            Moment::During => poll_until(|| !is_parked())?,
            Moment::AfterGrant => {}
        }
        (call.grant)();
        // A grant that takes a switch may have let the deadline in first.
        was_in_time &= moment != Moment::AfterGrant || Instant::now() < started + limit;
        match moment {
            Moment::AfterGrant if is_cancel => tasks.cancel(),
            Moment::AfterGrant => poll_until(|| Instant::now() > deadline)?,
            _ => {}
        }
        Ok::<_, Error>(was_in_time)
    })?;
    let outcome = outcome.get().unwrap();
    assert_eq!(outcome.is_ok(), (call.took_effect)(), "a grant was lost, or used twice");
    if was_in_time && !(moment == Moment::During && call.looks_again && outcome.is_ok()) {
        assert_eq!(outcome, if moment == Moment::AfterGrant { Ok(()) } else { Err(error) });
    }
    Ok(was_in_time)
}

/// Writes a test from its set-up, and the three closures of a `Call`.
macro_rules! calls {
    ($($name:ident($looks_again:literal) { $(let $pattern:pat = $value:expr;)* => $call:expr, $grant:expr, $took_effect:expr $(,)? })+) => {$(
        pub fn $name(_: &dyn Board) -> Result<()> {
            exercise(|test| {
                $(let $pattern = $value;)*
                test(Call { call: &$call, grant: &$grant, took_effect: &$took_effect, looks_again: $looks_again });
            })
        }
    )+};
}

/// Keeps the guard, so that the lock shows that it was taken.
fn keep<T>(guard: Result<T>) -> Result<()> {
    guard.map(core::mem::forget)
}

calls! {
    semaphore_acquire(false) {
        let permits = Semaphore::new(0);
        => || permits.acquire(), || permits.release(), || permits.available() == 0
    }
    mutex_lock(false) {
        let mutex = Mutex::new(());
        let held = Cell::new(mutex.try_lock().ok());
        => || keep(mutex.lock()), || drop(held.take()), || mutex.try_lock().is_err()
    }
    rwlock_read(false) {
        let lock = RwLock::new(());
        let held = Cell::new(lock.try_write().ok());
        => || keep(lock.read()), || drop(held.take()), || lock.try_write().is_err()
    }
    rwlock_write(false) {
        let lock = RwLock::new(());
        let held = Cell::new(lock.try_read().ok());
        => || keep(lock.write()), || drop(held.take()), || lock.try_read().is_err()
    }
    condvar_wait(false) {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        => || keep(condvar.wait(mutex.lock()?)), || condvar.notify_one(), || mutex.try_lock().is_err()
    }
    event_flags_take(false) {
        let flags = EventFlags::new();
        => || flags.take_all(0b11).map(drop), || flags.set(0b11), || flags.get() == 0
    }
    barrier_wait(false) {
        let (barrier, met) = (Barrier::new(2), Cell::new(false));
        // Alone, the granting task waits for nobody, so it gives up at once.
        let meet = || met.set(timeout(Duration::ZERO, || barrier.wait()) == Ok(true));
        => || barrier.wait().map(drop), meet, || met.get()
    }
    channel_send(false) {
        let channel = Channel::<u8, 1>::new();
        let _ = channel.try_send(1);
        => || channel.send(2).map_err(|failure| { assert_eq!(failure.value, 2); failure.error }),
        || assert_eq!(channel.try_recv(), Ok(1)),
        || channel.try_recv() == Ok(2)
    }
    channel_recv(false) {
        let channel = Channel::<u8, 1>::new();
        => || channel.recv().map(|value| assert_eq!(value, 7)), || channel.try_send(7).unwrap(), || channel.is_empty()
    }
    select_arms(false) {
        let (channel, signal) = (Channel::<u8, 1>::new(), remote::Signal::new());
        => || select! { () = signal.on_raise() => panic!(), value = channel.on_recv() => value.map(drop) }?,
        || channel.try_send(7).unwrap(),
        || channel.is_empty()
    }
    signal_wait(true) {
        let signal = remote::Signal::new();
        => || signal.wait(), || signal.raise(), || !signal.try_wait()
    }
    remote_send(true) {
        let channel = remote::Channel::<u8, 1>::new();
        let _ = channel.try_send(1);
        => || Ok(channel.send(2)?), || assert_eq!(channel.try_recv(), Ok(1)), || channel.try_recv() == Ok(2)
    }
    remote_recv(true) {
        let channel = remote::Channel::<u8, 1>::new();
        => || channel.recv().map(drop), || channel.try_send(7).unwrap(), || channel.is_empty()
    }
    future(true) {
        let (is_ready, waker) = (Cell::new(false), Cell::new(None::<Waker>));
        let poll = |context: &mut core::task::Context<'_>| {
            waker.set(Some(context.waker().clone()));
            if is_ready.take() { Poll::Ready(()) } else { Poll::Pending }
        };
        => || block_on(core::future::poll_fn(poll)),
        || { is_ready.set(true); waker.take().unwrap().wake() },
        || !is_ready.get()
    }
    reserve(true) {
        let _others = [(); STACK_COUNT - 2].map(|()| STACKS.try_reserve().unwrap());
        let (last, taken) = (Cell::new(STACKS.try_reserve().ok()), Cell::new(None));
        => || STACKS.reserve().map(|builder| taken.set(Some(builder))), || drop(last.take()), || taken.take().is_some()
    }
}

pub fn join(_: &dyn Board) -> Result<()> {
    exercise(|test| {
        let nap = || sleep(FOR_EVER);
        let task = STACKS.try_reserve().unwrap().priority(High).at_once().spawn(nap).unwrap();
        let has_seen_end = Cell::new(false);
        // The cancelled task ends within the yield, being of higher priority.
        let grant = || {
            task.cancel();
            cokern::yield_now();
        };
        let call = || task.wait().map(|()| has_seen_end.set(task.is_finished()));
        test(Call { call: &call, grant: &grant, took_effect: &|| has_seen_end.get(), looks_again: false });
        assert_eq!(task.join(), Ok(Err(Error::Cancelled)));
    })
}
