//! `Coroutine`, inside a task.

use crate::{Board, FOR_EVER, Log, OnDrop, STACK_COUNT, STACKS, millis};
use cokern::{Coroutine, Error, Result, Step, Suspender, sleep, spawn, timeout};

pub fn values_go_both_ways(_: &dyn Board) -> Result<()> {
    let mut adder = Coroutine::new(&STACKS, |out: &Suspender<u32, u32>, first| {
        let sum = first + out.suspend(first)?;
        Ok::<_, Error>(sum + out.suspend(sum)?)
    })?;
    assert_eq!(adder.resume(1), Step::Suspended(1));
    assert_eq!(adder.resume(10), Step::Suspended(11));
    assert_eq!(adder.resume(100), Step::Returned(Ok(111)));
    assert!(adder.is_finished() && STACKS.available() == STACK_COUNT);
    Ok(())
}

pub fn generators_nest_and_borrow(_: &dyn Board) -> Result<()> {
    let words = ["ab", "", "c"];
    let letters = |out: &Suspender<(), char>, ()| {
        words.iter().flat_map(|word| word.chars()).try_for_each(|letter| out.suspend(letter))
    };
    let capitals = |out: &Suspender<(), char>, ()| {
        Coroutine::scoped(&STACKS, letters, |inner| {
            inner.try_for_each(|letter| out.suspend(letter.to_ascii_uppercase()))
        })
    };
    Coroutine::scoped(&STACKS, capitals, |outer| {
        assert!(outer.by_ref().eq("ABC".chars()));
        assert_eq!((outer.next(), outer.take_result()), (None, Some(Ok(Ok(())))));
    })
}

pub fn dropping_a_coroutine_runs_its_destructors(_: &dyn Board) -> Result<()> {
    let log = &Log::new();
    for (resumes, expected) in [(0, "d"), (1, "cd")] {
        let captured = OnDrop(|| log.note('d'));
        let body = move |out: &Suspender<(), ()>, ()| {
            let _held = captured;
            assert_eq!([out.suspend(()), out.suspend(())], [Err(Error::Cancelled); 2]);
            log.note('c');
        };
        assert_eq!(Coroutine::scoped(&STACKS, body, |steps| steps.take(resumes).count())?, resumes);
        log.expect(expected);
    }
    Ok(())
}

pub fn a_body_may_block_and_time_out(_: &dyn Board) -> Result<()> {
    let mut naps = Coroutine::new(&STACKS, |out: &Suspender<_, _>, mut nap| {
        while let Ok(next) = out.suspend(sleep(nap)) {
            nap = next;
        }
    })?;
    assert_eq!(naps.resume(millis(1)), Step::Suspended(Ok(())));
    // Another task takes it over, and that task's deadline applies.
    let task = spawn(&STACKS, move || timeout(millis(1), || naps.resume(FOR_EVER)))?;
    assert_eq!(task.join()?, Step::Suspended(Err(Error::TimedOut)));
    Ok(())
}
