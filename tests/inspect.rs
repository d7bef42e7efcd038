//! The task list, high-water marks and the times of turns.

use cokern::sync::Semaphore;
use cokern::{Duration, Priority, Result, StackPool, run, sim, sleep, spawn, tasks, yield_now};
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::rc::Rc;

const KIB: usize = 1024;
/// What the frames around a test's own may take, in a debug build.
const OVERHEAD: usize = 12 * KIB;

#[inline(never)]
fn use_stack<const BYTES: usize>() {
    let mut bytes = [1u8; BYTES];
    black_box(&mut bytes);
}

#[track_caller]
fn assert_about(used: usize, expected: usize) {
    assert!((expected..expected + OVERHEAD).contains(&used), "{used} for {expected}");
}

/// Runs `body` as a task, and returns its mark.
fn mark_of(pool: &'static StackPool, body: fn()) -> usize {
    let task = spawn(pool, body).unwrap();
    task.wait().unwrap();
    task.info().stack_used().unwrap()
}

#[test]
fn the_list_shows_each_task_on_a_row_of_its_own() -> Result<()> {
    cokern::stack_pool!(STACKS, count = 2, size = 256 * KIB);
    sim::run(|| {
        let permits = Rc::new(Semaphore::new(0));
        let theirs = permits.clone();
        let waiter = STACKS.reserve()?.priority(Priority::High).spawn(move || theirs.acquire())?;
        sleep(Duration::from_millis(1500))?;
        let odd = STACKS.reserve()?.name("\"a\"\n\x1b[2J<b>\u{202e}").spawn(|| ())?;

        let table = tasks().to_string();
        let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
        let stack = format!("{}/262144", waiter.info().stack_used().unwrap());
        assert_eq!(rows.len(), 4, "{table}");
        assert_eq!(rows[0][..5], ["ID", "PRIORITY", "STATE", "AGE", "STACK"]);
        assert_eq!(rows[1][..5], ["0", "Normal", "running", "1.5s", "-"]);
        assert_eq!(rows[2][..6], ["1", "High", "waiting:", "Semaphore", "1.5s", &stack]);
        assert_eq!(rows[3][..4], ["2", "Normal", "ready", "0.0ns"]);
        let names: Vec<_> = rows.iter().map(|row| row[row.len() - 1]).collect();
        assert_eq!(names, ["NAME", "\"main\"", "\"STACKS\"", r#""\"a\"\n\u{1b}[2J<b>\u{202e}""#]);

        let line = format!("task 1 \"STACKS\": High, waiting: Semaphore, age 1.5s, stack {stack}");
        assert!(waiter.info().to_string().starts_with(&line), "{}", waiter.info());
        permits.release();
        waiter.join()?.and(odd.join())
    })
}

#[test]
fn marks_show_the_deepest_point_of_each_task_and_of_the_pool() -> Result<()> {
    cokern::stack_pool!(STACKS, count = 2, size = 256 * KIB);
    assert_eq!(STACKS.stack_used(), 0);
    run(|| {
        assert_eq!(cokern::current().unwrap().stack_used(), None);
        let deep = spawn(&STACKS, use_stack::<{ 100 * KIB }>)?;
        assert_about(mark_of(&STACKS, use_stack::<{ 20 * KIB }>), 20 * KIB);
        assert_about(deep.info().stack_used().unwrap(), 100 * KIB);
        deep.join()
    })?;
    assert_about(STACKS.stack_used(), 100 * KIB);
    Ok(())
}

#[test]
fn a_reused_stack_has_a_mark_of_its_own_only_with_trace_and_the_pool_forgets_nothing() {
    cokern::stack_pool!(STACKS, count = 1, size = 256 * KIB);
    run(|| {
        assert_about(mark_of(&STACKS, use_stack::<{ 100 * KIB }>), 100 * KIB);
        let expected = if cfg!(feature = "trace") { 20 * KIB } else { 100 * KIB };
        assert_about(mark_of(&STACKS, use_stack::<{ 20 * KIB }>), expected);
    });
    assert_about(STACKS.stack_used(), 100 * KIB);
}

#[test]
fn marks_are_right_in_given_memory_that_was_dirty() -> Result<()> {
    let memory = vec![MaybeUninit::new(0xEE); StackPool::memory_needed(1, 256 * KIB)];
    let pool = StackPool::from_memory("dirty", memory.leak(), 256 * KIB)?;
    run(|| assert_about(mark_of(pool, use_stack::<{ 20 * KIB }>), 20 * KIB));
    Ok(())
}

#[test]
fn measuring_makes_no_page_resident() -> Result<()> {
    const SIZE: usize = 1024 * KIB;
    let pool = StackPool::map("roomy", 1, SIZE)?;
    let task = || {
        // SAFETY: it has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = ((&raw const page).addr() - SIZE + 128 * KIB) / page * page;
        let resident = || {
            let (length, mut pages) = (SIZE - 256 * KIB, [0u8; 256]);
            // SAFETY: there is a byte for each page.
            assert_eq!(unsafe { libc::mincore(start as _, length, pages.as_mut_ptr()) }, 0);
            pages.iter().filter(|&page| page & 1 != 0).count()
        };
        let before = resident();
        assert_about(pool.stack_used(), 1);
        yield_now();
        assert_eq!(resident(), before);
    };
    run(|| spawn(pool, task)?.join())
}

#[cfg(feature = "trace")]
#[test]
fn turns_are_timed_and_waits_are_not() -> Result<()> {
    use cokern::Instant;
    use std::cell::Cell;

    /// Time passes only when a task says so, or when all wait.
    struct Manual(Cell<Instant>);
    // SAFETY: no method blocks in cokern or unwinds.
    unsafe impl cokern::port::Port for Manual {
        fn now(&self) -> Instant {
            self.0.get()
        }
        fn set_alarm(&self, _deadline: Instant) {}
        fn idle(&self, deadline: Instant) {
            self.0.set(deadline);
        }
    }

    cokern::stack_pool!(STACKS, count = 1, size = 64 * KIB);
    let clock = Rc::new(Manual(Cell::new(Instant::ZERO)));
    let theirs = clock.clone();
    let work = move |millis| theirs.0.set(theirs.0.get() + Duration::from_millis(millis));
    let times =
        |info: cokern::TaskInfo| (info.total_time.as_millis(), info.longest_turn.as_millis());
    cokern::run_on(&*clock, || {
        for _reuse in 0..2 {
            let work = work.clone();
            let hog = spawn(&STACKS, move || {
                work(2);
                yield_now();
                work(30);
                sleep(Duration::from_secs(1)).map(|()| work(5))
            })?;
            hog.wait()?;
            assert_eq!(times(hog.info()), (37, 30));
        }
        work(4);
        assert_eq!(times(cokern::current().unwrap()), (4, 4), "the turn that is on counts");
        Ok(())
    })
}

/// With `trace` and `COKERN_TRACE`, this has the buffer fill at each kind of record.
#[test]
fn tasks_that_end_in_any_rhythm_leave_the_list() -> Result<()> {
    cokern::stack_pool!(STACKS, count = 8, size = 64 * KIB);
    run(|| {
        for round in 0..2000 {
            for _ in 0..=round % 7 {
                spawn(&STACKS, move || (0..round % 3).for_each(|_| yield_now()))?.detach();
            }
            (0..3).for_each(|_| yield_now());
            assert_eq!(tasks().count(), 1);
        }
        Ok(())
    })
}
