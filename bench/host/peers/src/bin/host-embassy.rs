//! Embassy: the raw executor with `NoopRawMutex`, and a pender that does nothing unless the row sleeps.
//!
//! Embassy has neither join nor cancel, so those rows use a `Signal`, as its users do.

#[path = "../futures/common.rs"]
mod common;

use std::cell::{Cell, OnceCell};
use std::thread::{self, Thread};
use std::time::Duration;

use common::{leak, until_ticks};
use embassy_executor::Spawner;
use embassy_executor::raw::{Executor, TaskStorage};
use embassy_sync::blocking_mutex::raw::{CriticalSectionRawMutex, NoopRawMutex};
use embassy_sync::channel::Channel;
use harness::{FAN_OUT, Needs, Row, TickOnDrop, rounds, tick};

type Mutex<T> = embassy_sync::mutex::Mutex<NoopRawMutex, T>;
type Signal<T> = embassy_sync::signal::Signal<NoopRawMutex, T>;

const FAIR_MUTEX: bool = false;

thread_local! {
    static SPAWNER: Cell<Option<Spawner>> = const { Cell::new(None) };
}

fn main() {
    let (row, load) = harness::start();
    match row.name {
        "spawn_join" => run(row, spawn_join()),
        "tree" => run(row, tree(load, (row.operations)(load))),
        "cancel" => run(row, cancel(load)),
        "million" => run(row, million(load)),
        // Each new timer walks the whole list of timers, so these would take minutes.
        "lock_timeouts" => harness::unsupported(),
        "timed_receive" if load > 10_000 => harness::unsupported(),
        _ => common::dispatch(row, load),
    }
}

#[unsafe(export_name = "__pender")]
fn pender(context: *mut ()) {
    // SAFETY: `run` passes either null or a leaked `Thread`.
    if let Some(thread) = unsafe { context.cast::<Thread>().as_ref() } {
        thread.unpark();
    }
}

fn run(row: &Row, workload: impl Future<Output = ()> + 'static) -> ! {
    let sleeps = row.needs == Needs::Wakes;
    let context =
        if sleeps { Box::into_raw(Box::new(thread::current())) } else { std::ptr::null_mut() };
    let executor = leak(Executor::new(context.cast()));
    SPAWNER.set(Some(executor.spawner()));
    detach(common::then_finish(workload));
    loop {
        // SAFETY: only this loop polls, and the pender does not.
        unsafe { executor.poll() };
        if sleeps {
            thread::park();
        }
    }
}

fn spawn<F: Future>(storage: &'static TaskStorage<F>, future: F) {
    SPAWNER.get().unwrap().spawn(storage.spawn(|| future).unwrap());
}

fn detach(future: impl Future<Output = ()> + 'static) {
    spawn(leak(TaskStorage::new()), future);
}

/// What a static array would be, at a size that the row chooses.
fn array<T>(length: usize, new: fn() -> T) -> &'static [T] {
    Vec::leak((0..length).map(|_| new()).collect())
}

fn convert(duration: Duration) -> embassy_time::Duration {
    embassy_time::Duration::from_micros(duration.as_micros() as u64)
}

fn sleep(duration: Duration) -> impl Future<Output = ()> {
    embassy_time::Timer::after(convert(duration))
}

async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    embassy_time::with_timeout(convert(limit), future).await.ok()
}

type Sender<const N: usize> = &'static Channel<NoopRawMutex, u64, N>;
struct Receiver<const N: usize>(Sender<N>);

fn channel<const N: usize>() -> (Sender<N>, Receiver<N>) {
    let channel = leak(Channel::new());
    (channel, Receiver(channel))
}

impl<const N: usize> Receiver<N> {
    fn recv(&mut self) -> impl Future<Output = u64> {
        self.0.receive()
    }
}

fn remote_channel() -> (impl Fn(u64) -> bool + Clone + Send, impl AsyncFnMut() -> u64) {
    static CHANNEL: Channel<CriticalSectionRawMutex, u64, 64> = Channel::new();
    (|message| CHANNEL.try_send(message).is_ok(), async || CHANNEL.receive().await)
}

async fn spawn_join() {
    let (storage, result) = (leak(TaskStorage::new()), leak(Signal::new()));
    for round in rounds() {
        spawn(storage, async move { result.signal(round) });
        assert!(result.wait().await == round);
        tick();
    }
}

/// Starts the task of a node, given its number and its leaves. Being `dyn` lets a task spawn its own type.
type StartNode = OnceCell<Box<dyn Fn(usize, usize)>>;

async fn tree(leaves: usize, nodes: usize) {
    let (storage, results) = (array(nodes, TaskStorage::new), array(nodes, Signal::new));
    let start = leak(StartNode::new());
    let start_root = start.get_or_init(|| {
        Box::new(move |node, leaves| {
            spawn(&storage[node], async move {
                tick();
                let children =
                    node * FAN_OUT + 1..node * FAN_OUT + 1 + if leaves > 1 { FAN_OUT } else { 0 };
                children.clone().for_each(|child| start.get().unwrap()(child, leaves / FAN_OUT));
                let mut total = usize::from(leaves == 1);
                for child in children {
                    total += results[child].wait().await;
                }
                results[node].signal(total);
            })
        })
    });
    for _ in rounds() {
        start_root(0, leaves);
        assert!(results[0].wait().await == leaves);
    }
}

async fn cancel(children: usize) {
    let (storage, stops) = (array(children, TaskStorage::new), array(children, Signal::new));
    let parked = leak(Cell::new(0));
    for round in rounds() {
        for (storage, stop) in storage.iter().zip(stops) {
            spawn(storage, async move {
                let _proof = TickOnDrop;
                parked.set(parked.get() + 1);
                stop.wait().await
            });
        }
        while parked.get() < children {
            embassy_futures::yield_now().await;
        }
        parked.set(0);
        stops.iter().for_each(|stop| stop.signal(()));
        until_ticks((round + 1) * children as u64).await;
    }
}

async fn million(count: usize) {
    let (storage, results) = (array(count, TaskStorage::new), array(count, Signal::new));
    for _ in rounds() {
        for (index, storage) in storage.iter().enumerate() {
            spawn(storage, async move {
                tick();
                until_ticks(count as u64).await;
                results[index].signal(index);
            });
        }
        for (index, result) in results.iter().enumerate() {
            assert!(result.wait().await == index);
        }
    }
}
