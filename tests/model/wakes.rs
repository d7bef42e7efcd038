//! The latch and the remote channel, with the schedulers that sleep on them, under shuttle. It
//! chooses which thread goes on at each atomic operation and lock, and reports a lost wake as a
//! deadlock. It takes every operation to be sequentially consistent.

use modelled::port::Port;
use modelled::remote::{Channel, Signal};
use modelled::{Error, Instant, select};
use shuttle::scheduler::{DfsScheduler, PctScheduler, RandomScheduler};
use shuttle::sync::{Condvar, Mutex};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner};
use std::sync::Arc;
use std::task::{Wake, Waker};

const SCHEDULES: usize = 10_000;

/// A port with no timers, which sleeps as one of shuttle's threads, and never wakes by itself.
struct Parking(Arc<Doorbell>);

#[derive(Default)]
struct Doorbell(Mutex<bool>, Condvar);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }
}

// SAFETY: no method blocks in cokern or unwinds.
unsafe impl Port for Parking {
    fn now(&self) -> Instant {
        Instant::ZERO
    }

    fn set_alarm(&self, _deadline: Instant) {}

    fn idle(&self, _deadline: Instant) {
        let Doorbell(has_rung, bell) = &*self.0;
        *bell.wait_while(has_rung.lock().unwrap(), |has_rung| !*has_rung).unwrap() = false;
    }

    fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

fn config() -> Config {
    let mut config = Config::new();
    (config.stack_size, config.silence_warnings) = (512 * 1024, true);
    config
}

/// Runs `model` under seeded schedules: random ones, and ones with a few preemptions.
fn check(model: fn()) {
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config()).run(model);
    Runner::new(PctScheduler::new_from_seed(1, 4, SCHEDULES), config()).run(model);
}

/// Starts a scheduler on another thread.
fn task<S, T>(shared: &Arc<S>, body: fn(&S) -> T) -> JoinHandle<T>
where
    S: Send + Sync + 'static,
    T: Send + 'static,
{
    let shared = shared.clone();
    thread::spawn(move || modelled::run_on(&Parking(Arc::default()), || body(&shared)))
}

#[test]
fn a_raise_wakes_its_waiter_under_every_schedule() {
    const MOST: usize = 1_000_000;
    let schedules = Runner::new(DfsScheduler::new(Some(MOST), false), config()).run(|| {
        let signal = Arc::new(Signal::new());
        let waiter = task(&signal, Signal::wait);
        signal.raise();
        assert_eq!(waiter.join().unwrap(), Ok(()));
        assert!(!signal.try_wait());
    });
    assert!((100..MOST).contains(&schedules), "{schedules} schedules were tried");
}

#[test]
fn a_raise_that_loses_a_select_goes_to_another_waiter() {
    check(|| {
        let signals = Arc::new([Signal::new(), Signal::new()]);
        let chooser = task(&signals, |[contested, own]| {
            select! { () = contested.on_raise() => contested.raise(), () = own.on_raise() => () }
        });
        let other = task(&signals, |[contested, _]| contested.wait());
        signals.iter().for_each(Signal::raise);
        assert_eq!([chooser, other].map(|it| it.join().unwrap()), [Ok(()); 2]);
    });
}

#[test]
fn every_value_arrives_once_and_in_its_senders_order() {
    fn send(channel: &Channel<u8, 1>, values: [u8; 2]) {
        values.into_iter().for_each(|value| channel.send(value).unwrap());
    }
    fn drain(channel: &Channel<u8, 1>) -> Vec<u8> {
        std::iter::from_fn(|| channel.recv().ok()).collect()
    }
    check(|| {
        let channel = Arc::new(Channel::new());
        let senders =
            [task(&channel, |it| send(it, [0, 1])), task(&channel, |it| send(it, [2, 3]))];
        let receivers = [task(&channel, drain), task(&channel, drain)];
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        channel.close();
        let shares = receivers.map(|receiver| receiver.join().unwrap());
        for (share, sender) in shares.iter().flat_map(|share| [(share, 0), (share, 1)]) {
            assert!(share.iter().filter(|&value| value / 2 == sender).is_sorted(), "{share:?}");
        }
        let mut all = shares.concat();
        all.sort_unstable();
        assert_eq!(all, [0, 1, 2, 3]);
    });
}

#[test]
fn a_value_whose_wake_loses_a_select_goes_to_another_receiver() {
    check(|| {
        let shared = Arc::new((Channel::<u8, 2>::new(), Signal::new()));
        let chooser = task(&shared, |(channel, stop)| {
            select! {
                value = channel.on_recv() => channel.try_send(value.unwrap()).unwrap(),
                () = stop.on_raise() => (),
            }
        });
        let other = task(&shared, |(channel, _)| channel.recv());
        shared.1.raise();
        shared.0.try_send(7).unwrap();
        assert_eq!((chooser.join().unwrap(), other.join().unwrap()), (Ok(()), Ok(7)));
    });
}

#[test]
fn a_send_that_races_a_close_is_either_received_or_refused() {
    check(|| {
        let channel = Arc::new(Channel::<u8, 1>::new());
        let sender =
            task(&channel, |it| (0..2).take_while(|&value| it.send(value).is_ok()).count());
        let receiver = task(&channel, |it| std::iter::from_fn(|| it.recv().ok()).count());
        channel.close();
        assert_eq!(sender.join().unwrap(), receiver.join().unwrap());
        assert_eq!(channel.try_recv(), Err(Error::Closed));
    });
}
