//! Locks, flags, barriers and deadlock.

use crate::{Board, Log, STACKS, millis, start};
use cokern::Priority::{High, Low, Normal, Urgent};
use cokern::sync::{Barrier, EventFlags, Mutex, RwLock, Semaphore};
use cokern::{Error, Priority, Result, scope, sleep, spawn, timeout, yield_now};
use core::cell::Cell;

fn priority() -> Priority {
    cokern::current().unwrap().priority
}

pub fn a_mutex_serves_waiters_by_priority_then_arrival(_: &dyn Board) -> Result<()> {
    let (log, mutex) = (&Log::new(), &Mutex::new(()));
    scope(|tasks| {
        let guard = mutex.lock()?;
        for (priority, letter) in [(Low, 'l'), (Normal, '1'), (High, 'h'), (Normal, '2')] {
            start(tasks, priority, move || mutex.lock().map(|_guard| log.note(letter)))?;
        }
        drop(guard);
        assert_eq!(mutex.try_lock().err(), Some(Error::WouldBlock), "nobody jumps the queue");
        Ok::<_, Error>(())
    })?;
    log.expect("h12l");
    Ok(())
}

pub fn a_priority_is_inherited_along_a_chain(_: &dyn Board) -> Result<()> {
    let (log, inner, outer) = (Log::new(), Mutex::new(()), Mutex::new(()));
    scope(|tasks| {
        start(tasks, Low, || {
            let guard = inner.lock()?;
            yield_now();
            assert_eq!(priority(), Urgent);
            drop(guard);
            assert_eq!(priority(), Low);
            Ok(log.note('1'))
        })?;
        start(tasks, Low, || {
            let _guards = (outer.lock()?, inner.lock()?);
            Ok(log.note('2'))
        })?;
        STACKS.try_reserve()?.priority(High).spawn_scoped(tasks, || Ok(log.note('m')))?;
        start(tasks, Urgent, || outer.lock().map(|_guard| log.note('u')))
    })?;
    log.expect("12um");
    Ok(())
}

pub fn a_waiter_that_inherits_does_not_disorder_its_queue(_: &dyn Board) -> Result<()> {
    let (log, mutex, gate) = (&Log::new(), &Mutex::new(()), &Semaphore::new(0));
    let pass = |letter| gate.acquire().map(|()| log.note(letter));
    scope(|tasks| {
        start(tasks, Low, || pass('1'))?;
        start(tasks, Low, || mutex.lock().and_then(|_guard| pass('2')))?;
        start(tasks, High, || mutex.lock().map(drop))?;
        start(tasks, Normal, || pass('n'))?;
        (1..=3).try_for_each(|count| {
            gate.release();
            while log.1.get() < count {
                sleep(millis(1))?;
            }
            Ok::<_, Error>(())
        })
    })?;
    log.expect("n12");
    Ok(())
}

pub fn an_inherited_priority_ends_with_its_waiter(_: &dyn Board) -> Result<()> {
    let (inner, outer, gate) = (Mutex::new(()), Mutex::new(()), Semaphore::new(0));
    let holders = || {
        let mut priorities = cokern::tasks().skip(1).map(|task| task.priority);
        [priorities.next(), priorities.next()].map(Option::unwrap)
    };
    scope(|tasks| {
        start(tasks, Low, || inner.lock().and_then(|_guard| gate.acquire()))?;
        start(tasks, Low, || outer.lock().and_then(|_guard| inner.lock().map(drop)))?;
        assert_eq!(timeout(millis(1), || outer.lock()).err(), Some(Error::TimedOut));
        assert_eq!(holders(), [Low, Low]);
        scope(|waiters| {
            start(waiters, Urgent, || outer.lock().map(drop))?;
            assert_eq!(holders(), [Urgent, Urgent]);
            waiters.cancel();
            Ok::<_, Error>(assert_eq!(holders(), [Low, Low]))
        })?;
        Ok(gate.release())
    })
}

pub fn a_holder_keeps_only_the_priority_that_is_still_waited_for(_: &dyn Board) -> Result<()> {
    let (first, second) = (Mutex::new(()), Mutex::new(()));
    scope(|tasks| {
        let guards = (first.lock()?, second.lock()?);
        start(tasks, High, || first.lock().map(drop))?;
        start(tasks, Urgent, || second.lock().map(drop))?;
        assert_eq!(priority(), Urgent);
        drop(guards.1);
        assert_eq!(priority(), High);
        drop(guards.0);
        Ok(assert_eq!(priority(), Normal))
    })
}

pub fn neither_readers_nor_writers_starve_the_other_kind(_: &dyn Board) -> Result<()> {
    for crowd_reads in [true, false] {
        let (lock, rounds, is_served) = (RwLock::new(()), Cell::new(0), Cell::new(false));
        let hold = |reads| match reads {
            true => lock.read().map(|_guard| yield_now()),
            false => lock.write().map(|_guard| yield_now()),
        };
        let crowd = || {
            while !is_served.get() {
                assert!(rounds.replace(rounds.get() + 1) < 20, "one kind starves");
                hold(crowd_reads)?;
            }
            Ok(())
        };
        scope(|tasks| {
            // Each begins only once the one of low priority is in line.
            let first = lock.write()?;
            start(tasks, Low, || hold(!crowd_reads).map(|()| is_served.set(true)))?;
            start(tasks, High, crowd)?;
            start(tasks, High, crowd)?;
            Ok::<_, Error>(drop(first))
        })?;
    }
    Ok(())
}

pub fn a_guard_that_outlives_its_task_harms_no_other(_: &dyn Board) -> Result<()> {
    let (mutex, kept) = (Mutex::new(5), Cell::new(None));
    let take = |priority| {
        scope(|tasks| start(tasks, priority, || mutex.lock().map(|guard| kept.set(Some(guard)))))
    };
    take(Low)?;
    assert_eq!(timeout(millis(1), || mutex.lock()).err(), Some(Error::TimedOut));
    // The next task has the dead holder's control block.
    scope(|tasks| {
        start(tasks, Low, || {
            yield_now();
            drop(kept.take());
            Ok(assert_eq!(priority(), Low))
        })?;
        mutex.lock().map(|guard| assert_eq!(*guard, 5))
    })
}

pub fn readers_share_and_a_waiting_writer_holds_off_new_ones(_: &dyn Board) -> Result<()> {
    let (log, lock) = (Log::new(), RwLock::new('a'));
    scope(|tasks| {
        let readers = (lock.read()?, lock.try_read()?);
        start(tasks, Normal, || lock.write().map(|mut letter| *letter = 'b'))?;
        assert_eq!(lock.try_read().err(), Some(Error::WouldBlock));
        for priority in [Normal, Normal, High] {
            start(tasks, priority, || lock.read().map(|letter| log.note(*letter)))?;
        }
        Ok::<_, Error>(drop(readers))
    })?;
    log.expect("abb");
    Ok(())
}

pub fn a_writer_that_gives_up_lets_readers_in(_: &dyn Board) -> Result<()> {
    let lock = RwLock::new(1);
    let _reader = lock.read()?;
    scope(|tasks| {
        let give_up = || timeout(millis(2), || lock.write()).err();
        start(tasks, Normal, move || Ok(assert_eq!(give_up(), Some(Error::TimedOut))))?;
        lock.read().map(|value| assert_eq!(*value, 1))
    })
}

pub fn event_flags_wake_those_they_satisfy(_: &dyn Board) -> Result<()> {
    let (log, flags) = (Log::new(), EventFlags::new());
    let note = |letter, found, expected| {
        assert_eq!(found, expected);
        log.note(letter);
    };
    scope(|tasks| {
        start(tasks, Normal, || flags.wait_all(0b011).map(|found| note('a', found, 0b011)))?;
        start(tasks, Normal, || flags.wait_any(0b110).map(|found| note('b', found, 0b010)))?;
        start(tasks, Normal, || flags.take_any(0b101).map(|found| note('c', found, 0b001)))?;
        start(tasks, Normal, || flags.take_all(0b011).map(|found| note('d', found, 0b011)))?;
        flags.set(0b010);
        flags.set(0b001);
        assert_eq!(flags.get(), 0b010);
        Ok::<_, Error>(flags.set(0b001))
    })?;
    log.expect("bacd");
    assert_eq!(flags.get(), 0);
    Ok(())
}

pub fn a_barrier_does_not_count_one_who_left(_: &dyn Board) -> Result<()> {
    let (barrier, leaders) = (Barrier::new(3), Cell::new(0));
    let meet = || barrier.wait().map(|is_leader| leaders.set(leaders.get() + u32::from(is_leader)));
    for _ in 0..3 {
        assert_eq!(timeout(millis(1), meet), Err(Error::TimedOut));
    }
    scope(|tasks| (0..3).try_for_each(|_| tasks.spawn(&STACKS, || meet().and_then(|()| meet()))))?;
    assert_eq!(leaders.get(), 2);
    Ok(())
}

pub fn a_deadlock_fails_the_waits_and_spares_the_joins(_: &dyn Board) -> Result<()> {
    let stuck = spawn(&STACKS, || Semaphore::new(0).acquire())?;
    assert_eq!(stuck.join(), Ok(Err(Error::Deadlock)));
    // A timer that was cancelled does not hide one.
    timeout(crate::FOR_EVER, || cokern::sleep(millis(1)))?;
    let mutex = Mutex::new(());
    let _held = mutex.lock()?;
    assert_eq!(mutex.lock().err(), Some(Error::Deadlock));
    Ok(())
}

pub fn event_flags_work_in_a_select(_: &dyn Board) -> Result<()> {
    let flags = &EventFlags::new();
    scope(|tasks| {
        tasks.spawn(&STACKS, || Ok([0b0001, 0b1110].into_iter().for_each(|it| flags.set(it))))?;
        let found = cokern::select! {
            bits = flags.on_take_all(0b0011) => bits,
            bits = flags.on_take_all(0b1_0100) => bits,
        }?;
        assert_eq!((found, flags.get()), (0b0011, 0b1100), "the loser took nothing");
        Ok(())
    })
}

pub fn a_changed_priority_reaches_a_mutexs_queue_and_holder(_: &dyn Board) -> Result<()> {
    let (log, mutex) = (&Log::new(), &Mutex::new(()));
    scope(|tasks| {
        let guard = mutex.lock()?;
        let lock = |it| tasks.spawn_child(&STACKS, move || mutex.lock().map(|_guard| log.note(it)));
        let (_first, second) = (lock('1')?, lock('2')?);
        yield_now();
        second.set_priority(Urgent);
        cokern::set_priority(Low);
        assert_eq!(priority(), Urgent);
        second.set_priority(High);
        assert_eq!(priority(), High);
        drop(guard);
        assert_eq!(priority(), Low);
        Ok::<_, Error>(())
    })?;
    log.expect("21");
    Ok(())
}
