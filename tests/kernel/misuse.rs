//! Mistakes get a clear error or panic, and harm nothing.

use crate::{FOR_EVER, STACKS, assert_panics};
use cokern::sync::{Mutex, Semaphore};
use cokern::{
    Coroutine, Duration, Error, Instant, Result, StackPool, Step, Suspender, TaskLocal, remote,
    run, scope, shield, sim, sleep, spawn, timeout, yield_now,
};
use std::rc::Rc;

#[test]
fn blocking_outside_a_task_panics_and_says_so() {
    let (permits, mutex) = (Semaphore::new(0), Mutex::new(()));
    let _held = mutex.lock();
    let calls: [&dyn Fn(); 7] = [
        &yield_now,
        &|| _ = sleep(FOR_EVER),
        &|| _ = permits.acquire(),
        &|| _ = mutex.lock(),
        &|| _ = remote::Signal::new().wait(),
        &|| _ = spawn(&STACKS, || ()),
        &|| timeout(FOR_EVER, || ()),
    ];
    for _before_and_after in 0..2 {
        calls.iter().for_each(|call| assert_panics("start one with `run`", call));
        run(yield_now);
    }
    permits.release();
    assert_eq!(permits.available(), 1, "a refused wait stayed in line");
}

#[test]
fn run_inside_run_panics_and_the_outer_one_goes_on() {
    run(|| {
        assert_panics("already running", || run(|| ()));
        assert_panics("already running", || sim::run(|| ()));
        assert_eq!(spawn(&STACKS, || 3).unwrap().join(), Ok(3));
    });
}

#[test]
fn handles_and_builders_outlive_their_run() {
    cokern::stack_pool!(TWO, count = 2, size = 32 * 1024);
    let (task, builder) = run(|| (spawn(&TWO, || 5).unwrap(), TWO.reserve().unwrap()));
    task.cancel();
    assert_eq!(task.join(), Ok(5));
    assert_eq!(run(|| builder.spawn(|| 6)?.join()), Ok(6));
    assert_eq!(TWO.available(), 2);
}

#[test]
fn a_forgotten_stack_is_never_reused() {
    cokern::stack_pool!(TWO, count = 2, size = 32 * 1024);
    run(|| {
        let mut steps =
            Coroutine::new(&TWO, |out: &Suspender<(), ()>, ()| out.suspend(())).unwrap();
        steps.next();
        std::mem::forget(steps);
    });
    run(|| std::mem::forget(spawn(&TWO, || ())));
    assert_eq!(TWO.try_reserve().err(), Some(Error::NoStack));
}

#[test]
fn impossible_pools_are_errors() {
    for (count, size) in [(0, 4096), (usize::MAX, 4096), (1, usize::MAX), (1 << 40, 1 << 20)] {
        assert_eq!(StackPool::map("bad", count, size).err(), Some(Error::NoMemory));
    }
    let empty = StackPool::map("empty", 3, 0).unwrap();
    assert_eq!(run(|| spawn(empty, || ()).err()), Some(Error::TooLarge));
    assert_eq!(empty.available(), 3);
}

#[test]
fn the_largest_closure_that_is_accepted_runs() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    fn fits<const N: usize>() -> bool {
        let ballast = [7u8; N];
        let body = move || ballast;
        let spawned = run(|| spawn(&ONE, body)?.join()).map(|result| result[N - 1]);
        let scoped =
            run(|| scope(|tasks| tasks.spawn(&ONE, move || Ok(assert_eq!(ballast[0], 7)))));
        let first = move |_: &Suspender<(), ()>, ()| ballast[0];
        let resumed = Coroutine::scoped(&ONE, first, |coroutine| coroutine.resume(()));
        assert!(matches!(spawned, Ok(7) | Err(Error::TooLarge)));
        assert!(matches!(scoped, Ok(()) | Err(Error::TooLarge)));
        assert!(matches!(resumed, Ok(Step::Returned(7)) | Err(Error::TooLarge)));
        spawned.is_ok()
    }
    assert!(fits::<8_000>());
    let _ =
        [fits::<10_000>(), fits::<12_000>(), fits::<15_000>(), fits::<18_000>(), fits::<21_000>()];
    assert!(!fits::<30_000>());
}

#[test]
fn a_coroutine_needs_no_scheduler_and_cannot_be_resumed_past_its_end() {
    let outcome = Coroutine::scoped(
        &STACKS,
        |_: &Suspender<u8, ()>, input| input + 1,
        |once| {
            assert_eq!(once.resume(1), Step::Returned(2));
            assert_panics("has ended", || once.resume(1));
        },
    );
    assert_eq!(outcome, Ok(()));
}

#[test]
fn only_a_coroutines_own_body_may_suspend_it() {
    let body = |out: &Suspender<(), ()>, ()| {
        let from_a_child = || Ok(assert_panics("own body", || out.suspend(())));
        scope(|tasks| tasks.spawn(&STACKS, from_a_child))?;
        let from_within = |_: &Suspender<(), ()>, ()| out.suspend(());
        Coroutine::scoped(&STACKS, from_within, |inner| assert_panics("own body", || inner.next()))
    };
    assert_eq!(run(|| Coroutine::new(&STACKS, body).unwrap().resume(())), Step::Returned(Ok(())));
}

#[test]
fn a_suspend_carries_nothing_out_to_the_resumer() {
    static LOCAL: TaskLocal<u8> = TaskLocal::new();
    type Wrapper = fn(&dyn Fn());
    let wrappers: [Wrapper; 5] = [
        |inside| timeout(FOR_EVER, inside),
        |inside| shield(inside),
        |inside| scope(|_| Ok::<_, Error>(inside())).unwrap(),
        |inside| LOCAL.set(2, inside),
        |inside| LOCAL.with(|_| inside()),
    ];
    let attempt = |wrapper: Wrapper| {
        let body = move |out: &Suspender<(), ()>, ()| wrapper(&|| _ = out.suspend(()));
        assert_panics("cannot suspend inside", || Coroutine::scoped(&STACKS, body, |it| it.next()));
    };
    run(|| LOCAL.set(1, || wrappers.into_iter().for_each(attempt)));
    attempt(|inside| run(inside));
}

#[test]
fn a_simulated_interrupt_cannot_block_or_spawn() {
    let handlers: [fn(); 3] =
        [yield_now, || _ = Semaphore::new(0).acquire(), || _ = spawn(&STACKS, || ())];
    for handler in handlers {
        assert_panics("not in an interrupt handler", || {
            sim::run(|| {
                sim::interrupt_at(Instant::now() + Duration::from_secs(1), handler);
                sleep(FOR_EVER)
            })
        });
    }
}

#[test]
fn a_deadlock_report_names_each_task_and_its_wait() {
    let report = crate::alone(|| {
        let outcomes = run(|| -> Result<_> {
            let locks = Rc::new([Mutex::new(()), Mutex::new(())]);
            let cross = |name, first: usize| {
                let locks = locks.clone();
                STACKS.reserve()?.name(name).spawn(move || {
                    let _first = locks[first].lock()?;
                    yield_now();
                    locks[1 - first].lock().map(drop)
                })
            };
            let (left, right) = (cross("left", 0)?, cross("right\n\"", 1)?);
            Ok((left.join()?, right.join()?))
        });
        assert_eq!(outcomes, Ok((Err(Error::Deadlock), Err(Error::Deadlock))));
    });
    let expected = "  task 0 \"main\" waits for Join\n  task 1 \"left\" waits for Mutex\n  \
                    task 2 \"right\\n\\\"\" waits for Mutex\n";
    assert!(report.as_ref().is_none_or(|report| report.contains(expected)), "{report:?}");
}

#[test]
fn a_read_guard_can_shorten_its_lifetimes() {
    use cokern::sync::{RwLock, RwLockReadGuard};
    fn shorten<'a>(guard: RwLockReadGuard<'a, &'static str>) -> RwLockReadGuard<'a, &'a str> {
        guard
    }
    assert_eq!(*shorten(RwLock::new("text").read().unwrap()), "text");
}

#[test]
fn errors_keep_their_meaning_as_io_errors() {
    use std::io::{self, ErrorKind};
    assert_eq!(io::Error::from(Error::TimedOut).kind(), ErrorKind::TimedOut);
    let cancelled = io::Error::from(Error::Cancelled);
    assert_ne!(cancelled.kind(), ErrorKind::Interrupted);
    assert_eq!(cancelled.downcast::<Error>().ok(), Some(Error::Cancelled));
}

#[test]
fn a_run_that_should_never_end_says_why_it_did() {
    struct Stopped;
    // SAFETY: no method does anything.
    unsafe impl cokern::port::Port for Stopped {
        fn now(&self) -> cokern::Instant {
            cokern::Instant::ZERO
        }
        fn set_alarm(&self, _deadline: cokern::Instant) {}
        fn idle(&self, _deadline: cokern::Instant) {}
    }
    let has_run = std::rc::Rc::new(std::cell::Cell::new(false));
    let flag = has_run.clone();
    let start = || cokern::spawn(&crate::STACKS, move || flag.set(true)).map(drop);
    assert_panics("every task has ended", || cokern::run_forever(&Stopped, start));
    assert!(has_run.get());
    let fail = || Err(cokern::Error::NoStack);
    assert_panics("the first task failed: every stack", || cokern::run_forever(&Stopped, fail));
}
