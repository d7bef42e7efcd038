//! Spawning, joining, and the order in which tasks run.

use crate::{Board, Counter, FOR_EVER, Log, OnDrop, STACK_COUNT, STACK_SIZE, STACKS, millis, start};
use cokern::Priority::{High, Low, Normal, Urgent};
use cokern::sync::Semaphore;
use cokern::{
    Error, Instant, Result, StackPool, TaskLocal, TaskState, WaitReason, WakePolicy, scope,
    set_wake_policy, sleep, spawn, yield_now,
};
use core::cell::Cell;
use core::hint::black_box;
use core::mem::MaybeUninit;

pub fn a_spawned_task_waits_its_turn_and_returns_its_result(_: &dyn Board) -> Result<()> {
    let task = spawn(&STACKS, || 42)?;
    assert!(!task.is_finished());
    task.wait()?;
    assert!(task.is_finished());
    assert_eq!(STACKS.available(), STACK_COUNT - 1);
    assert_eq!(task.join(), Ok(42));
    Ok(())
}

pub fn yielding_tasks_take_turns(_: &dyn Board) -> Result<()> {
    let log = &Log::new();
    scope(|tasks| {
        ['a', 'b', 'c'].into_iter().try_for_each(|letter| {
            tasks.spawn(&STACKS, move || {
                for _ in 0..3 {
                    log.note(letter);
                    yield_now();
                }
                Ok(())
            })
        })
    })?;
    log.expect("abcabcabc");
    Ok(())
}

pub fn a_higher_priority_runs_first(_: &dyn Board) -> Result<()> {
    let log = &Log::new();
    scope(|tasks| {
        for (priority, letter) in [(Low, 'l'), (Normal, 'n'), (High, 'h'), (Urgent, 'u')] {
            STACKS.try_reserve()?.priority(priority).spawn_scoped(tasks, move || {
                log.note(letter);
                yield_now();
                log.note(letter);
                Ok(())
            })?;
        }
        Ok::<_, Error>(())
    })?;
    log.expect("uuhhnnll");
    Ok(())
}

pub fn a_task_can_start_at_once(_: &dyn Board) -> Result<()> {
    for (priority, expected) in [(Normal, "1pq2"), (Low, "1pq2"), (High, "12pq")] {
        let log = Log::new();
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(log.note('q')))?;
            start(tasks, priority, || {
                log.note('1');
                yield_now();
                Ok(log.note('2'))
            })?;
            Ok::<_, Error>(log.note('p'))
        })?;
        log.expect(expected);
    }
    Ok(())
}

pub fn woken_tasks_go_to_the_back_or_first(_: &dyn Board) -> Result<()> {
    for (policy, expected) in [(WakePolicy::Back, "r12"), (WakePolicy::First, "12r")] {
        set_wake_policy(policy);
        let (log, gate) = (&Log::new(), &Semaphore::new(0));
        scope(|tasks| {
            for letter in ['1', '2'] {
                start(tasks, Normal, move || gate.acquire().map(|()| log.note(letter)))?;
            }
            tasks.spawn(&STACKS, || Ok(log.note('r')))?;
            gate.release();
            Ok::<_, Error>(gate.release())
        })?;
        log.expect(expected);
    }
    Ok(())
}

pub fn tasks_woken_first_do_not_starve_the_rest(_: &dyn Board) -> Result<()> {
    set_wake_policy(WakePolicy::First);
    let (ping, pong, rallies) = (&Semaphore::new(1), &Semaphore::new(0), &Cell::new(0));
    scope(|tasks| {
        for (own, other) in [(pong, ping), (ping, pong)] {
            start(tasks, Normal, move || {
                while rallies.get() < 1000 {
                    own.acquire()?;
                    rallies.set(rallies.get() + 1);
                    other.release();
                }
                Ok(())
            })?;
        }
        assert!((1..40).contains(&rallies.get()));
        Ok(())
    })
}

pub fn a_task_has_an_id_a_name_a_state_and_a_birth(_: &dyn Board) -> Result<()> {
    sleep(millis(1))?;
    let before = Instant::now();
    let task = STACKS.try_reserve()?.name("napper").spawn(|| sleep(FOR_EVER))?;
    let (own, info) = (cokern::current().unwrap(), task.info());
    assert_eq!((usize::from(own.id), own.name, own.state), (0, "main", TaskState::Running));
    assert_eq!((usize::from(info.id), info.name, info.state), (1, "napper", TaskState::Ready));
    assert!(before <= info.birth && info.birth <= Instant::now());
    yield_now();
    assert_eq!(task.info().state, TaskState::Waiting(WaitReason::Sleep));
    assert!(cokern::tasks().map(|task| task.name).eq(["main", "napper"]));
    task.cancel();
    task.wait()?;
    assert_eq!(task.info().state, TaskState::Finished);
    assert_eq!(task.join(), Ok(Err(Error::Cancelled)));
    Ok(())
}

pub fn an_empty_pool_is_an_error_and_reserve_waits(_: &dyn Board) -> Result<()> {
    for _ in 0..STACK_COUNT {
        spawn(&STACKS, || ())?.detach();
    }
    assert_eq!(spawn(&STACKS, || ()).err(), Some(Error::NoStack));
    assert_eq!(STACKS.reserve()?.spawn(|| 5)?.join(), Ok(5));
    Ok(())
}

pub fn an_oversized_closure_or_result_is_an_error(_: &dyn Board) -> Result<()> {
    // A simulation's stacks are larger than declared.
    const LARGE: usize = if cfg!(target_os = "none") { STACK_SIZE } else { 256 * 1024 } / 3;
    let ballast = [1u8; LARGE];
    assert_eq!(spawn(&STACKS, move || ballast[0]).err(), Some(Error::TooLarge));
    assert_eq!(spawn(&STACKS, || [0u8; LARGE]).err(), Some(Error::TooLarge));
    Ok(())
}

pub fn an_over_aligned_closure_and_result_are_aligned(_: &dyn Board) -> Result<()> {
    #[repr(align(64))]
    struct Aligned(u8);
    let value = Aligned(9);
    let task = spawn(&STACKS, move || {
        assert_eq!(black_box(&raw const value).addr() % 64, 0);
        value
    })?;
    assert_eq!(task.join()?.0, 9);
    Ok(())
}

pub fn a_result_is_dropped_once_whoever_owns_it(_: &dyn Board) -> Result<()> {
    static DROPS: Counter = Counter::new();
    DROPS.set(0);
    let body = || OnDrop(|| DROPS.add_one());
    drop(spawn(&STACKS, body)?.join()?);
    assert_eq!(DROPS.get(), 1);
    let finished = spawn(&STACKS, body)?;
    finished.wait()?;
    drop(finished);
    assert_eq!(DROPS.get(), 2);
    spawn(&STACKS, body)?.detach();
    yield_now();
    assert_eq!(DROPS.get(), 3);
    Ok(())
}

pub fn live_values_survive_switches(_: &dyn Board) -> Result<()> {
    /// Keeps more values live than any CPU has callee-saved registers.
    #[inline(never)]
    fn churn(seed: u32, pause: fn()) -> (u32, f32) {
        let mut integers: [u32; 14] = core::array::from_fn(|index| black_box(seed + index as u32));
        let mut floats = [black_box(seed as f32); 18];
        for _ in 0..20 {
            pause();
            for index in 0..14 {
                integers[index] = integers[index].rotate_left(5) ^ integers[(index + 1) % 14];
            }
            for index in 0..18 {
                floats[index] = floats[index] * 0.5 + floats[(index + 1) % 18] * 0.25 + 1.0;
            }
        }
        (integers.iter().fold(0, |sum, value| sum.rotate_left(1) ^ value), floats.iter().sum())
    }
    let first = spawn(&STACKS, || churn(1000, yield_now))?;
    let second = spawn(&STACKS, || churn(77, yield_now))?;
    assert_eq!(churn(3, yield_now), churn(3, || ()));
    assert_eq!((first.join()?, second.join()?), (churn(1000, || ()), churn(77, || ())));
    Ok(())
}

pub fn a_pool_can_be_made_from_given_memory(_: &dyn Board) -> Result<()> {
    // No task runs on it, so that the test fits the smallest board.
    const BYTES: usize = StackPool::memory_needed(2, 64);
    static mut MEMORY: [MaybeUninit<u8>; BYTES] = [MaybeUninit::uninit(); BYTES];
    static mut POOL: Option<&StackPool> = None;
    assert_eq!(StackPool::from_memory("none", &mut [], 64).err(), Some(Error::NoMemory));
    // SAFETY: tests run one at a time, and the memory is given away only once.
    let pool = unsafe {
        let pool = match POOL {
            Some(pool) => pool,
            None => StackPool::from_memory("given", (&raw mut MEMORY).as_mut().unwrap(), 64)?,
        };
        POOL = Some(pool);
        pool
    };
    let held = (pool.try_reserve()?, pool.try_reserve()?);
    assert_eq!((pool.count(), pool.try_reserve().err()), (2, Some(Error::NoStack)));
    drop(held);
    let _again = (pool.try_reserve()?, pool.try_reserve()?);
    assert_eq!(pool.available(), 0);
    Ok(())
}

pub fn task_locals_belong_to_one_task_and_may_block_in_drop(_: &dyn Board) -> Result<()> {
    static NUMBER: TaskLocal<u32> = TaskLocal::new();
    static SLOW: TaskLocal<OnDrop<fn()>> = TaskLocal::new();
    NUMBER.set(1, || {
        let other = spawn(&STACKS, || {
            let inherited = NUMBER.get();
            NUMBER.set(2, || {
                yield_now();
                (inherited, NUMBER.get())
            })
        })?;
        yield_now();
        NUMBER.set(3, || assert_eq!(NUMBER.get(), Some(3)));
        assert_eq!((NUMBER.get(), other.join()?), (Some(1), (None, Some(2))));
        Ok::<_, Error>(())
    })?;
    let before = Instant::now();
    SLOW.set(OnDrop(|| sleep(millis(2)).unwrap()), || assert_eq!(NUMBER.get(), None));
    assert!(before.elapsed() >= millis(2));
    Ok(())
}

pub fn a_priority_can_be_changed_in_any_state(_: &dyn Board) -> Result<()> {
    let (log, gate) = (&Log::new(), &Semaphore::new(0));
    scope(|tasks| {
        let parked = tasks.spawn_child(&STACKS, || gate.acquire().map(|()| log.note('p')))?;
        yield_now();
        let [first, second] = ['1', '2'].map(|it| tasks.spawn_child(&STACKS, move || Ok(log.note(it))));
        first?.set_priority(Low);
        second?.set_priority(High);
        parked.set_priority(Urgent);
        gate.release();
        cokern::set_priority(Low);
        yield_now();
        Ok::<_, Error>(log.note('m'))
    })?;
    log.expect("p21m");

    let task = spawn(&STACKS, || cokern::current().map(|task| task.priority))?;
    task.set_priority(High);
    task.wait()?;
    task.set_priority(Low);
    assert_eq!(task.join(), Ok(Some(High)));
    Ok(())
}
