//! Random programs, checked against what must hold for any program.

use crate::{Board, STACKS};
use cokern::sync::{Channel, Mutex, Semaphore};
use cokern::{
    Duration, Error, Priority, Result, WakePolicy, checkpoint, remote, scope, select, shield,
    sleep, timeout,
};
use core::cell::Cell;

pub fn random_task_trees_end_cleanly(_: &dyn Board) -> Result<()> {
    (0..12).try_for_each(task_tree)
}

pub fn random_programs_lose_nothing(_: &dyn Board) -> Result<()> {
    (0..6).try_for_each(messaging_program)
}

/// Xorshift.
#[derive(Clone, Copy)]
struct Random(u32);

impl Random {
    fn new(seed: u32) -> Self {
        Self(seed.wrapping_mul(0x9E37_79B9) | 1)
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        (self.0 >> 4) % bound
    }

    fn fork(&mut self) -> Self {
        Self::new(self.below(u32::MAX))
    }

    fn delay(&mut self) -> Duration {
        Duration::from_micros(u64::from(self.below(5) * 60))
    }

    fn builder(&mut self) -> Result<cokern::Builder> {
        let priority = [Priority::Low, Priority::Normal, Priority::Normal, Priority::High];
        let builder = STACKS.try_reserve()?.priority(priority[self.below(4) as usize]);
        Ok(if self.below(4) == 0 { builder.at_once() } else { builder })
    }
}

/// Spawns, joins, cancels, detaches and times out at random. Each join gets its own task's result,
/// no sleep is short, and every task ends.
pub fn task_tree(seed: u32) -> Result<()> {
    fn node(mut random: Random, depth: u32) {
        for _ in 0..6 {
            let (token, child) = (random.below(1000), random.fork());
            let body = move || {
                node(child, depth + 1);
                token
            };
            let (nap, before) = (random.delay(), cokern::Instant::now());
            let Some(task) = (depth < 3).then(|| random.builder()?.spawn(body)).and_then(Result::ok)
            else {
                assert!(sleep(nap).is_err() || before.elapsed() >= nap);
                continue;
            };
            if random.below(3) == 0 {
                task.cancel();
            }
            match random.below(4) {
                0 => task.detach(),
                1 => assert_eq!(shield(|| task.join()), Ok(token)),
                _ => match timeout(nap, || task.join()) {
                    Err(Error::TimedOut) => assert!(before.elapsed() >= nap),
                    Err(error) => assert_eq!((error, checkpoint()), (Error::Cancelled, Err(error))),
                    Ok(result) => assert_eq!(result, token),
                },
            }
        }
    }
    node(Random::new(seed), 0);
    while cokern::tasks().count() > 1 {
        sleep(Duration::from_micros(200))?;
    }
    Ok(())
}

const PERMITS: usize = 2;

struct World {
    buffered: Channel<u32, 2>,
    direct: Channel<u32, 0>,
    remote: remote::Channel<u32, 1>,
    permits: Semaphore,
    holders: Cell<usize>,
    locks: [Mutex<bool>; 2],
    /// A bit for each message that has been made, and not yet received or handed back.
    in_flight: Cell<u32>,
}

impl World {
    fn make(&self) -> u32 {
        let message = self.in_flight.get().trailing_ones();
        self.in_flight.set(self.in_flight.get() | 1 << message);
        message
    }

    fn account_for(&self, message: u32) {
        assert_ne!(self.in_flight.get() & 1 << message, 0, "a message arrived twice");
        self.in_flight.set(self.in_flight.get() & !(1 << message));
    }

    fn use_permit(&self, nap: Duration) -> Result<()> {
        assert!(self.holders.replace(self.holders.get() + 1) < PERMITS);
        let outcome = sleep(nap);
        self.holders.set(self.holders.get() - 1);
        self.permits.release();
        outcome
    }

    fn hold_locks(&self, first: usize, nap: Duration) -> Result<()> {
        let mut outer = self.locks[first].lock()?;
        assert!(!core::mem::replace(&mut *outer, true), "two tasks hold one lock");
        let outcome = sleep(nap).and_then(|()| self.locks[1 - first].lock().map(drop));
        *outer = false;
        outcome
    }

    #[inline(never)]
    fn select(&self, nap: Duration) -> Result<()> {
        let mut outgoing = Some(self.make());
        let receive = |message: Result<u32>| message.map(|message| self.account_for(message));
        let outcome = select! {
            sent = self.direct.on_send(&mut outgoing) => sent,
            message = self.buffered.on_recv() => receive(message),
            message = self.remote.on_recv() => receive(message),
            () = self.permits.on_acquire() => self.use_permit(nap),
        };
        outgoing.into_iter().for_each(|message| self.account_for(message));
        outcome?
    }

    fn step(&self, random: &mut Random) -> Result<()> {
        let handed_back = |failure: cokern::SendError<u32>| {
            self.account_for(failure.value);
            failure.error
        };
        let (choice, nap) = (random.below(11) as usize, random.delay());
        // A table, so that a debug build's frame holds one call and not all of them.
        let steps: [&dyn Fn() -> Result<()>; 11] = [
            &|| self.buffered.send(self.make()).map_err(handed_back),
            &|| self.direct.send(self.make()).map_err(handed_back),
            &|| self.remote.send(self.make()).map_err(handed_back),
            &|| self.buffered.recv().map(|message| self.account_for(message)),
            &|| self.direct.recv().map(|message| self.account_for(message)),
            &|| self.remote.recv().map(|message| self.account_for(message)),
            &|| self.permits.acquire().and_then(|()| self.use_permit(nap)),
            &|| self.hold_locks(0, nap),
            &|| self.hold_locks(1, nap),
            &|| self.select(nap),
            &checkpoint,
        ];
        timeout(random.delay() * 2, steps[choice])
    }
}

/// Sends, receives, locks and selects at random, under deadlines and a cancellation. Each message
/// is received once or handed back, and each permit, lock and borrowed priority is returned.
pub fn messaging_program(seed: u32) -> Result<()> {
    let mut random = Random::new(seed);
    cokern::set_wake_policy([WakePolicy::Back, WakePolicy::First][random.below(2) as usize]);
    let world = &World {
        buffered: Channel::new(),
        direct: Channel::new(),
        remote: remote::Channel::new(),
        permits: Semaphore::new(PERMITS),
        holders: Cell::new(0),
        locks: [Mutex::new(false), Mutex::new(false)],
        in_flight: Cell::new(0),
    };
    scope(|tasks| {
        for _ in 0..crate::STACK_COUNT {
            let mut own = random.fork();
            random.builder()?.spawn_scoped(tasks, move || {
                let priority = || cokern::current().map(|task| task.priority);
                let own_priority = priority();
                for _ in 0..40 {
                    let expected = [Error::TimedOut, Error::Cancelled, Error::Closed];
                    assert!(world.step(&mut own).err().is_none_or(|error| expected.contains(&error)));
                    assert_eq!(priority(), own_priority);
                }
                Ok(())
            })?;
        }
        sleep(random.delay() * 20)?;
        match random.below(3) {
            0 => tasks.cancel(),
            1 => {world.buffered.close(); world.direct.close(); world.remote.close();}
            _ => {}
        }
        Ok::<_, Error>(())
    })?;
    while let Ok(message) = world.buffered.try_recv().or_else(|_| world.remote.try_recv()) {
        world.account_for(message);
    }
    assert_eq!((world.in_flight.get(), world.permits.available()), (0, PERMITS));
    assert!(world.locks.iter().all(|lock| lock.try_lock().is_ok()));
    Ok(())
}
