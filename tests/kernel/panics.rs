//! A panic stays in its task.

use crate::{FOR_EVER, OnDrop, STACKS, alone, assert_panics};
use cokern::sync::Mutex;
use cokern::{
    Coroutine, Duration, Error, Result, Suspender, run, scope, shield, sim, sleep, spawn, yield_now,
};
use std::cell::Cell;
use std::rc::Rc;
use std::thread::panicking;

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn a_panic_releases_locks_and_reaches_join() {
    run(|| {
        let mutex = Rc::new(Mutex::new(0));
        let shared = mutex.clone();
        let task = spawn(&STACKS, move || {
            let mut guard = shared.lock().unwrap();
            *guard = 1;
            yield_now();
            panic!("planned");
        });
        yield_now();
        assert_eq!(mutex.lock().map(|value| *value), Ok(1));
        assert_eq!(task.unwrap().join(), Err::<(), _>(Error::Panicked));
    });
}

#[test]
fn a_backtrace_does_not_overflow_a_small_stack() {
    cokern::stack_pool!(SMALL, count = 1, size = 16 * 1024);
    fn doomed() {
        panic!("planned");
    }
    let output = alone(|| assert_eq!(run(|| spawn(&SMALL, doomed)?.join()), Err(Error::Panicked)));
    assert!(output.as_ref().is_none_or(|text| text.contains("stack backtrace")), "{output:?}");
}

#[test]
fn a_panic_whose_payload_panics_stays_in_its_task() {
    let task = || std::panic::panic_any(OnDrop(|| panic!("again")));
    assert_eq!(run(|| spawn(&STACKS, task)?.join()), Err::<(), _>(Error::Panicked));
}

#[test]
fn a_childs_panic_fails_its_scope() {
    let outcome = sim::run(|| {
        scope(|tasks| {
            tasks.spawn(&STACKS, || sleep(FOR_EVER))?;
            tasks.spawn(&STACKS, || panic!("planned"))?;
            sleep(FOR_EVER)
        })
    });
    assert_eq!(outcome, Err(Error::Panicked));
}

#[test]
fn a_panic_cancels_and_awaits_children_before_it_goes_on() {
    let cleaned = Rc::new(Cell::new(0));
    let linger = || {
        let cleaned = cleaned.clone();
        move || {
            assert_eq!(sleep(FOR_EVER), Err(Error::Cancelled));
            shield(|| sleep(MOMENT))?;
            Ok(cleaned.set(cleaned.get() + u32::from(!panicking())))
        }
    };
    assert_panics("planned", || {
        run(|| {
            spawn(&STACKS, linger())?.detach();
            scope(|tasks| -> Result<()> {
                tasks.spawn(&STACKS, linger())?;
                panic!("planned");
            })
        })
    });
    assert_eq!(cleaned.get(), 2);
    assert_eq!(run(|| sleep(MOMENT)), Ok(()));
}

#[test]
fn a_wait_in_a_destructor_fails_while_unwinding_unless_shielded() {
    sim::run(|| {
        let seen = Rc::new(Cell::new(None));
        let report = seen.clone();
        let bystander = spawn(&STACKS, || (0..10).try_for_each(|_| sleep(MOMENT))).unwrap();
        let task = spawn(&STACKS, move || {
            let _waits = OnDrop(|| {
                let plain = sleep(MOMENT);
                yield_now();
                report.set(Some((plain, shield(|| sleep(MOMENT * 3)))));
            });
            panic!("planned");
        });
        assert_eq!(task.unwrap().join(), Err::<(), _>(Error::Panicked));
        assert_eq!(seen.get(), Some((Err(Error::Panicked), Ok(()))));
        assert_eq!(bystander.join(), Ok(Ok(())));
    });
}

#[test]
fn other_tasks_run_and_see_no_panic_while_one_waits_in_its_unwinding() {
    let pauses: [fn(); 3] = [
        yield_now,
        || shield(|| sleep(MOMENT * 5)).unwrap(),
        || shield(|| spawn(&STACKS, || assert!(!panicking()))?.join()).unwrap(),
    ];
    for pause in pauses {
        let (counter, turns) = (Rc::new(std::sync::Mutex::new(())), Rc::new(Cell::new(0)));
        let (held, seen) = (counter.clone(), turns.clone());
        sim::run(|| {
            let doomed = move || {
                let _goodbye = OnDrop(|| {
                    let before = seen.get();
                    pause();
                    seen.set(if panicking() && seen.get() > before { 1000 } else { -1000 });
                });
                panic!("planned");
            };
            let mut guard = held.lock();
            let task = spawn(&STACKS, doomed).unwrap();
            while !task.is_finished() {
                yield_now();
                assert!(!panicking());
                turns.set(turns.get() + 1);
                drop(guard);
                guard = held.lock();
            }
            assert_eq!(task.join(), Err::<(), _>(Error::Panicked));
        });
        assert!(turns.get() >= 1000 && !counter.is_poisoned() && !panicking());
    }
}

#[test]
fn a_run_inside_a_destructor_works_while_unwinding() {
    let outcome = Cell::new(None);
    assert_panics("planned", || {
        let _runs = OnDrop(|| outcome.set(Some(run(|| spawn(&STACKS, || sleep(MOMENT))?.join()))));
        panic!("planned");
    });
    assert_eq!(outcome.get(), Some(Ok(Ok(()))));
}

#[test]
fn a_coroutines_panic_reaches_its_resumer_and_frees_its_stack() {
    cokern::stack_pool!(ONE, count = 1, size = 64 * 1024);
    run(|| {
        let mut doomed =
            Coroutine::new(&ONE, |_: &Suspender<(), ()>, ()| panic!("planned")).unwrap();
        assert_panics("planned", || doomed.next());
        assert!(doomed.is_finished() && ONE.available() == 1);
    });

    let was_dropped = Cell::new(false);
    let body = |out: &Suspender<(), ()>, ()| {
        let _guard = OnDrop(|| was_dropped.set(true));
        out.suspend(())
    };
    assert_panics("planned", || {
        Coroutine::scoped(&ONE, body, |steps| assert!(steps.next().is_none(), "planned"))
    });
    assert!(was_dropped.get() && ONE.available() == 1);
}
