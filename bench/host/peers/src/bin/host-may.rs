//! may: one worker, no work stealing, pooled stacks. Its channels are all unbounded.

use std::hint::black_box;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use harness::{
    BURST, FAN_OUT, FAR, NAP, PENDING_TIMERS, add_ticks, eight_deep, mark, rounds, tick, ticks,
    with_kind,
};
use may::coroutine::{Builder, JoinHandle, sleep, yield_now};
use may::sync::{Mutex, mpsc, spsc};

fn main() {
    let (row, load) = harness::start();
    let workload: fn(usize) = match row.name {
        "yield" => |tasks| yielding(tasks, 1),
        "yield_mixed" => |tasks| yielding(tasks, 8),
        "yield_timers" => |tasks| {
            add_sleepers(PENDING_TIMERS);
            yielding(tasks, 1)
        },
        "yield_deep" => yield_deep,
        "spawn_join" => spawn_join,
        "ping_pong" => |_| ring::<false>(2),
        "stream" => stream,
        "mutex" => mutex,
        "hand_off" => hand_off,
        // Its guard pages run into `vm.max_map_count` at about 32,000 stacks.
        "timed_receive" if load <= 10_000 => timed_receive,
        "lateness" => lateness,
        "resident" => resident,
        "pipeline" => pipeline,
        "tree" => tree,
        "block_deep" => ring::<true>,
        _ => harness::unsupported(),
    };
    let pooled = if row.name == "tree" { 2 * load } else { 16 };
    may::config().set_workers(1).set_pool_capacity(pooled);
    let first = move || {
        workload(load);
        harness::finish()
    };
    // SAFETY: as in `spawn`. Unlike that, this call starts the task on the worker thread.
    let _ = unsafe { Builder::new().stack_size(0x10000).spawn::<_, ()>(first) }.unwrap().join();
    panic!("the workload failed");
}

fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    // SAFETY: no task uses a thread-local across a switch or comes near the end of its stack.
    unsafe { Builder::new().spawn_local(body) }.unwrap()
}

/// Spawns a task that repeats `step` for ever.
fn repeat(mut step: impl FnMut() + Send + 'static) {
    spawn(move || {
        loop {
            step();
        }
    });
}

fn add_sleepers(count: usize) {
    for _ in 0..count {
        // may keeps a list for each distinct duration, so one duration suits it best.
        spawn(|| sleep(FAR));
    }
    yield_now();
}

fn yielding(tasks: usize, kinds: usize) {
    fn step<const KIND: usize>() {
        tick();
        yield_now();
        mark::<KIND>();
    }
    (1..tasks).for_each(|index| with_kind!(KIND = index % kinds, repeat(step::<KIND>)));
    rounds().for_each(|_| step::<0>());
}

fn yield_deep(_: usize) {
    let step = || {
        tick();
        eight_deep!(0, yield_now());
    };
    repeat(step);
    rounds().for_each(|_| step());
}

fn spawn_join(_: usize) {
    for round in rounds() {
        assert!(spawn(move || round).join().unwrap() == round);
        tick();
    }
}

/// Passes a number round a ring of tasks. If `DEEP`, each hop blocks eight calls down and counts.
fn ring<const DEEP: bool>(tasks: usize) {
    fn receive<const DEEP: bool, const KIND: usize>(input: &spsc::Receiver<u64>) -> u64 {
        if DEEP { eight_deep!(KIND, input.recv().unwrap()) } else { input.recv().unwrap() }
    }
    let (head, mut tail) = spsc::channel();
    for index in 1..tasks {
        let (output, next) = spsc::channel();
        let input = std::mem::replace(&mut tail, next);
        with_kind!(
            KIND = index,
            repeat(move || {
                output.send(receive::<DEEP, KIND>(&input) + 1).unwrap();
                add_ticks(DEEP.into());
            })
        );
    }
    for _ in rounds() {
        head.send(1).unwrap();
        assert!(receive::<DEEP, 0>(&tail) == tasks as u64);
        tick();
    }
}

fn stream(_: usize) {
    let (sender, receiver) = spsc::channel();
    spawn(move || {
        for message in 0_u64.. {
            sender.send(message).unwrap();
            if message % 64 == 63 {
                yield_now();
            }
        }
    });
    add_ticks(rounds().inspect(|&round| assert!(receiver.recv() == Ok(round))).count() as u64);
}

fn mutex(_: usize) {
    let mutex = Mutex::new(0);
    rounds().for_each(|_| *black_box(&mutex).lock().unwrap() += 1);
    add_ticks(mutex.into_inner().unwrap());
}

fn hand_off(_: usize) {
    static OWNER: AtomicU8 = AtomicU8::new(0);
    let mutex = &*Box::leak(Box::new(Mutex::new(())));
    let turn = move |me| {
        let guard = mutex.lock().unwrap();
        assert!(OWNER.load(Relaxed) != me);
        OWNER.store(me, Relaxed);
        tick();
        yield_now();
        drop(guard);
        // The mutex changes hands only if its last owner stands back.
        while OWNER.load(Relaxed) == me {
            yield_now();
        }
    };
    repeat(move || turn(1));
    rounds().for_each(|_| turn(2));
}

fn timed_receive(sleepers: usize) {
    add_sleepers(sleepers);
    let ((ping, pinged), (pong, ponged)) = (spsc::channel::<u64>(), mpsc::channel());
    repeat(move || pong.send(pinged.recv().unwrap() + 1).unwrap());
    for round in rounds() {
        ping.send(round).unwrap();
        assert!(ponged.recv_timeout(FAR) == Ok(round + 1));
        tick();
    }
    // The timer thread may be running a task, and must not find the channels closed.
    harness::finish()
}

fn lateness(_: usize) {
    for _ in rounds() {
        sleep(NAP);
        tick();
    }
}

fn resident(tasks: usize) {
    for _ in rounds() {
        for _ in 0..tasks {
            std::mem::forget(spawn(|| {
                tick();
                may::coroutine::park();
            }));
        }
        while ticks() < tasks as u64 {
            yield_now();
        }
    }
}

fn pipeline(stages: usize) {
    let (head, mut tail) = spsc::channel::<usize>();
    for _ in 0..stages {
        let (output, next) = spsc::channel();
        let input = std::mem::replace(&mut tail, next);
        repeat(move || {
            output.send(input.recv().unwrap() + 1).unwrap();
            tick();
        });
    }
    for _ in rounds() {
        (0..BURST).for_each(|message| head.send(message).unwrap());
        (0..BURST).for_each(|message| assert!(tail.recv() == Ok(message + stages)));
    }
}

fn tree(leaves: usize) {
    fn subtree(leaves: usize) -> JoinHandle<usize> {
        spawn(move || {
            tick();
            if leaves == 1 {
                return 1;
            }
            [leaves / FAN_OUT; FAN_OUT]
                .map(subtree)
                .into_iter()
                .map(|child| child.join().unwrap())
                .sum()
        })
    }
    rounds().for_each(|_| assert!(subtree(leaves).join().unwrap() == leaves));
}
