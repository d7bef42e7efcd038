//! No wake and no message is lost, wherever an interrupt lands.

use crate::STACKS;
use crate::storm::{self, SLOWDOWN, count, random};
use cokern::remote::{Channel, Signal};
use cokern::{Duration, Error, Instant, checkpoint, sleep, spawn, timeout};
use cokern_boards::interrupt_after;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const ROUNDS: u32 = 6400 / SLOWDOWN;
/// Far longer than any wake takes, and shorter than the counter's period, whose end would
/// bring a lost one back.
const PATIENCE: Duration = Duration::from_millis(10 * SLOWDOWN as u64);

fn moment() -> Duration {
    Duration::from_micros(random(200 * SLOWDOWN).into())
}

/// Retries `wait` under timeouts short enough to race with the wake, and fails if none comes.
fn impatiently<T>(mut wait: impl FnMut() -> Result<T, Error>) -> T {
    let start = Instant::now();
    loop {
        match timeout(moment(), &mut wait) {
            Err(Error::TimedOut) => assert!(start.elapsed() < PATIENCE, "nothing came"),
            result => return result.unwrap(),
        }
    }
}

pub fn a_storm_loses_no_message() {
    static UP: Channel<u32, 2> = Channel::new();
    static DOWN: Channel<u32, 2> = Channel::new();
    static SENT: AtomicU32 = AtomicU32::new(0);
    static RETURNED: AtomicU32 = AtomicU32::new(0);

    let exchange = || {
        if SENT.load(Relaxed) < ROUNDS && UP.try_send(SENT.load(Relaxed)).is_ok() {
            count(&SENT);
        }
        if let Ok(number) = DOWN.try_recv() {
            assert_eq!(number, RETURNED.load(Relaxed));
            count(&RETURNED);
        }
    };
    storm::during(exchange, || {
        let echo = spawn(&STACKS, || {
            for expected in 0..ROUNDS {
                assert_eq!(impatiently(|| UP.recv()), expected);
                impatiently(|| Ok(DOWN.send(expected)?));
            }
        });
        echo.unwrap().join().unwrap();
        sleep(PATIENCE).unwrap();
    });
    assert_eq!(RETURNED.load(Relaxed), ROUNDS);
}

pub fn a_storm_loses_no_signal() {
    static SIGNALS: [Signal; 2] = [const { Signal::new() }; 2];
    static RAISED: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    static TAKEN: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

    // Each raise waits for the last to be taken, so no later one can cover for a loss.
    let raise = || {
        let which = random(2) as usize;
        let raised = RAISED[which].load(Relaxed);
        if raised < ROUNDS / 2 && raised == TAKEN[which].load(Relaxed) {
            count(&RAISED[which]);
            SIGNALS[which].raise();
        }
    };
    let take = |which: usize| {
        for round in 1..=ROUNDS / 2 {
            let wait = || SIGNALS[which].wait();
            if which == 0 {
                impatiently(wait)
            } else {
                timeout(PATIENCE, wait).unwrap()
            }
            assert_eq!(RAISED[which].load(Relaxed), round);
            count(&TAKEN[which]);
        }
    };
    storm::during(raise, || {
        let busy = spawn(&STACKS, || while checkpoint().is_ok() {}).unwrap();
        let takers = [0, 1].map(|which| spawn(&STACKS, move || take(which)).unwrap());
        // First with a task that is always ready, then without.
        sleep(PATIENCE).unwrap();
        busy.cancel();
        busy.join().unwrap();
        takers.into_iter().for_each(|taker| taker.join().unwrap());
    });
    assert!(!SIGNALS.iter().any(Signal::try_wait));
}

pub fn a_storm_wakes_no_sleeper_early_or_late() {
    static LATEST: AtomicU32 = AtomicU32::new(0);

    let read_the_clock = || {
        let now = Instant::now().as_micros() as u32;
        assert!(now >= LATEST.load(Relaxed), "the clock fell");
        LATEST.store(now, Relaxed);
    };
    let nap = || {
        for _ in 0..ROUNDS / 10 {
            let (start, length) = (Instant::now(), moment() * 8);
            sleep(length).unwrap();
            assert!((length..length + PATIENCE).contains(&start.elapsed()));
        }
    };
    let interrupts = storm::during(read_the_clock, || {
        let sleepers = [(); 3].map(|()| spawn(&STACKS, nap).unwrap());
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
    assert!(interrupts > ROUNDS / 10);
}

/// One interrupt at a time, a little later in each round, so no other can wake the processor.
pub fn an_interrupt_just_before_idle_is_not_lost() {
    static SIGNAL: Signal = Signal::new();

    let sweep = || {
        for step in 0..ROUNDS / 4 {
            let start = Instant::now();
            let nanos = (step * SLOWDOWN * 50 + random(50)) * SLOWDOWN;
            interrupt_after(Duration::new(0, nanos), || SIGNAL.raise());
            SIGNAL.wait().unwrap();
            assert!(start.elapsed() < PATIENCE, "the wake waited for another interrupt");
        }
    };
    spawn(&STACKS, sweep).unwrap().join().unwrap();
}
