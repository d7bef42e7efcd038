//! Children that borrow.

use crate::{Board, FOR_EVER, Log, STACKS, millis};
use cokern::{Error, Result, checkpoint, scope, shield, sleep, spawn, timeout, yield_now};

/// Sleeps until it is cancelled, and then takes its time to clean up.
fn linger(log: &Log) -> Result<()> {
    let outcome = sleep(FOR_EVER);
    shield(|| sleep(millis(1)))?;
    log.note(if outcome == Err(Error::Cancelled) { 'c' } else { '?' });
    outcome
}

pub fn children_borrow_and_are_awaited(_: &dyn Board) -> Result<()> {
    let (mut child, mut grandchild) = (0, 0);
    let value = scope(|tasks| {
        tasks.spawn(&STACKS, || {
            child = 1;
            tasks.spawn(&STACKS, || sleep(millis(1)).map(|()| grandchild = 2))
        })?;
        Ok::<_, Error>(3)
    })?;
    assert_eq!((child, grandchild, value), (1, 2, 3));
    Ok(())
}

pub fn a_childs_error_cancels_the_rest_and_the_body(_: &dyn Board) -> Result<()> {
    let log = Log::new();
    let outcome = scope(|tasks| {
        tasks.spawn(&STACKS, || linger(&log))?;
        tasks.spawn(&STACKS, || Err(Error::Closed))?;
        linger(&log)
    });
    assert_eq!(outcome, Err(Error::Closed));
    log.expect("cc");
    // The body's cancellation ended with the scope.
    checkpoint()
}

pub fn the_bodys_error_cancels_the_children(_: &dyn Board) -> Result<()> {
    let log = Log::new();
    let outcome: Result<()> = scope(|tasks| {
        tasks.spawn(&STACKS, || linger(&log).or(Err(Error::NoMemory)))?;
        Err(Error::Closed)
    });
    assert_eq!(outcome, Err(Error::Closed));
    log.expect("c");
    Ok(())
}

pub fn a_scopes_own_cancellation_is_not_an_error(_: &dyn Board) -> Result<()> {
    let log = Log::new();
    let outcome = scope(|tasks| {
        tasks.spawn(&STACKS, || linger(&log))?;
        yield_now();
        tasks.cancel();
        tasks.spawn(&STACKS, || linger(&log))?;
        tasks.wait()?;
        log.expect("cc");
        Ok::<_, Error>(7)
    });
    assert_eq!(outcome, Ok(7));
    Ok(())
}

pub fn a_real_error_after_cancellation_is_kept(_: &dyn Board) -> Result<()> {
    #[derive(Debug, PartialEq)]
    enum Failure {
        Kernel(Error),
        Flush,
    }
    impl From<Error> for Failure {
        fn from(error: Error) -> Self {
            Self::Kernel(error)
        }
    }
    let outcome = scope(|tasks| {
        tasks.spawn(&STACKS, || Ok(sleep(FOR_EVER)?))?;
        tasks.spawn(&STACKS, || sleep(FOR_EVER).or(Err(Failure::Flush)))?;
        Ok(tasks.cancel())
    });
    assert_eq!(outcome, Err(Failure::Flush));
    let outcome = scope(|tasks| {
        tasks.spawn(&STACKS, || sleep(FOR_EVER).or(Err(Failure::Kernel(Error::Closed))))?;
        Ok(tasks.cancel())
    });
    assert_eq!(outcome, Err(Failure::Kernel(Error::Closed)));
    Ok(())
}

pub fn a_cancellation_from_outside_hides_no_real_error(_: &dyn Board) -> Result<()> {
    for body_waits in [false, true] {
        let inner = || {
            scope(|tasks| {
                tasks.spawn(&STACKS, || linger(&Log::new()).or(Err(Error::Closed)))?;
                if body_waits { sleep(FOR_EVER) } else { Ok(()) }
            })
        };
        let outcome = scope(|tasks| {
            tasks.spawn(&STACKS, inner)?;
            sleep(millis(1)).map(|()| tasks.cancel())
        });
        assert_eq!(outcome, Err(Error::Closed));
    }
    Ok(())
}

pub fn a_parents_deadline_or_cancellation_reaches_its_children(_: &dyn Board) -> Result<()> {
    fn parent() -> Result<()> {
        let log = Log::new();
        let outcome = scope(|tasks| tasks.spawn(&STACKS, || linger(&log)));
        log.expect("c");
        outcome
    }
    assert_eq!(timeout(millis(1), parent), Err(Error::TimedOut));
    let task = spawn(&STACKS, parent)?;
    sleep(millis(1))?;
    task.cancel();
    assert_eq!(task.join()?, Err(Error::Cancelled));
    Ok(())
}

pub fn one_child_can_be_cancelled(_: &dyn Board) -> Result<()> {
    let log = &Log::new();
    let outcome = scope(|tasks| {
        let chosen = tasks.spawn_child(&STACKS, || linger(log))?;
        yield_now();
        chosen.cancel();
        tasks.wait()?;
        // This one has the same stack, and the old handle must not reach it.
        let other = tasks.spawn_child(&STACKS, || sleep(millis(1)).map(|()| log.note('o')))?;
        chosen.cancel();
        assert!(chosen.is_finished() && !other.is_finished());
        tasks.wait()?;
        tasks.spawn_child(&STACKS, || sleep(FOR_EVER).or(Err(Error::Closed)))?.cancel();
        Ok(())
    });
    log.expect("co");
    assert_eq!(outcome, Err(Error::Closed), "only the cancellation itself is not an error");
    Ok(())
}
