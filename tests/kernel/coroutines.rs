//! No coroutine is left suspended, where it could outlive a thread-local that it has borrowed.

use crate::{OnDrop, STACKS, assert_panics};
use cokern::net::UnixStream;
use cokern::{Coroutine, Duration, Error, Result, Step, Suspender, run, sim, sleep, spawn};
use std::cell::{Cell, RefCell};
use std::io::{ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

type Owned = Coroutine<'static, (), (), ()>;

/// A coroutine that has suspended, and that calls `at_end` when it goes on.
fn suspended(pool: &'static cokern::StackPool, at_end: impl FnOnce(Result<()>) + 'static) -> Owned {
    let mut coroutine = Owned::new(pool, |out, ()| at_end(out.suspend(()))).unwrap();
    assert_eq!(coroutine.resume(()), Step::Suspended(()));
    coroutine
}

#[test]
fn an_owned_coroutine_needs_a_task() {
    assert_panics("use `Coroutine::scoped`", || Owned::new(&STACKS, |_, ()| ()));
}

#[test]
fn a_run_ends_a_coroutine_that_was_forgotten() {
    let seen = Rc::new(Cell::new(None));
    let report = seen.clone();
    // Its clean-up may still block, and start tasks.
    let at_end = move |outcome| {
        let task = spawn(&STACKS, move || sleep(Duration::from_millis(1)).and(outcome));
        report.set(task.and_then(|task| task.join()).ok());
    };
    run(|| std::mem::forget(suspended(&STACKS, at_end)));
    assert_eq!(seen.get(), Some(Err(Error::Cancelled)));
}

#[test]
fn a_coroutine_that_leaves_its_run_has_ended() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    let mut kept = run(|| suspended(&ONE, |outcome| assert_eq!(outcome, Err(Error::Cancelled))));
    assert!(kept.is_finished() && kept.next().is_none());
    assert_panics("has ended", || kept.resume(()));
    drop(kept);
    assert_eq!(ONE.available(), 1);
}

#[test]
fn a_coroutine_that_holds_its_own_handle_gives_its_stack_back() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    run(|| {
        let place = Rc::new(RefCell::new(None::<Owned>));
        let cycle = place.clone();
        place.replace(Some(suspended(&ONE, move |_| assert!(cycle.take().unwrap().is_finished()))));
    });
    assert_eq!(ONE.available(), 1);
}

#[test]
fn a_panic_in_a_coroutine_that_its_run_ends_reaches_the_caller() {
    let has_ended = Rc::new(Cell::new(false));
    let report = has_ended.clone();
    assert_panics("planned", || {
        sim::run(|| {
            std::mem::forget(suspended(&STACKS, |_| panic!("planned")));
            std::mem::forget(suspended(&STACKS, move |_| report.set(true)));
        })
    });
    assert!(has_ended.get());
}

#[test]
fn a_refused_run_in_a_coroutine_leaves_nothing_behind() {
    let (near, _far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
    let read = || assert_eq!((&near).read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    let body = |out: &Suspender<(), ()>, ()| {
        let pause = OnDrop(|| assert_eq!(out.suspend(()), Err(Error::Panicked)));
        catch_unwind(AssertUnwindSafe(|| run(move || drop(pause)))).is_err()
    };
    let outcome = Coroutine::scoped(&STACKS, body, |nested| run(|| (read(), nested.resume(())).1));
    assert_eq!(outcome, Ok(Step::Returned(true)));
    read();
}
