//! Virtual time, for tests.
//!
//! The clock starts at [`Instant::ZERO`], and jumps to the next deadline whenever every task is
//! waiting. A run is the same each time, and a day of sleeps takes milliseconds.
//!
//! Each simulation has stacks of its own: as many as each pool declares, of at least 256 KiB. So
//! pools sized for an MCU work in a debug build, and in tests that run in parallel.
//!
//! Tasks that never all wait would stop the clock. So after 10,000 switches with no wait, each
//! further one takes a microsecond, and that cost doubles every quarter of a million.

mod port;

use super::hosted::stand_ins::with_stand_ins;
use super::hosted::{assert_stopped, catch, run_supervised};
use crate::time::Instant;
use core::time::Duration;
use port::Simulation;
use std::boxed::Box;
use std::process::{ExitCode, Termination};

/// Like [`cokern::run`](crate::run), in virtual time.
///
/// ```
/// use cokern::{Duration, Instant, sim, sleep};
///
/// let day = Duration::from_secs(24 * 60 * 60);
/// assert_eq!(sim::run(|| sleep(day).map(|()| Instant::now())), Ok(Instant::ZERO + day));
/// ```
///
/// # Panics
///
/// If a task panics and no join or scope returns that, so that no failed assertion goes unseen.
pub fn run<T>(body: impl FnOnce() -> T) -> T {
    assert_stopped();
    let simulation = &Simulation::new();
    simulation.install(|| with_stand_ins(|| run_supervised(simulation, Some(simulation), body)))
}

/// Like [`run`], but at each switch `seed` decides which of the ready tasks of the highest
/// priority goes next. The same seed gives the same run. It panics as [`run`] does.
///
/// ```
/// assert_eq!(cokern::sim::run_seeded(7, cokern::checkpoint), Ok(()));
/// ```
pub fn run_seeded<T>(seed: u64, body: impl FnOnce() -> T) -> T {
    run(|| {
        Simulation::with_current(|simulation| simulation.shuffle(seed));
        body()
    })
}

/// Like [`run`], for tasks that loop for ever: see [`stop_at`], which says how it fails.
///
/// ```
/// use cokern::{Duration, Error, sim, sleep};
///
/// let outcome = sim::run_for(Duration::from_secs(1), || sleep(Duration::MAX));
/// assert_eq!(outcome, Err(Error::Cancelled));
/// ```
pub fn run_for<T>(limit: Duration, body: impl FnOnce() -> T) -> T {
    run(|| {
        stop_at(Instant::ZERO + limit);
        body()
    })
}

/// Runs `test` under each of `seeds`, as [`run_seeded`] does.
///
/// ```
/// cokern::sim::explore(0..100, || cokern::checkpoint());
/// ```
///
/// # Panics
///
/// At the first seed under which `test` panics, returns an `Err`, or leaves the panic of another
/// task unjoined. The message gives the seed.
#[track_caller]
pub fn explore<T: Termination>(seeds: impl IntoIterator<Item = u64>, test: impl Fn() -> T) {
    for seed in seeds {
        let passed = catch(|| run_seeded(seed, &test).report() == ExitCode::SUCCESS);
        assert!(
            matches!(passed, Ok(true)),
            "failed under seed {seed}: repeat it with `sim::run_seeded({seed}, ..)`"
        );
    }
}

/// Ends this simulation at `limit`: once what is due then has run, every task is cancelled.
///
/// Tasks that are still there a virtual minute later are unwound, and the simulation then panics
/// with their names.
///
/// ```
/// use cokern::{Duration, Error, Instant, sim, sleep};
///
/// sim::run(|| {
///     sim::stop_at(Instant::now() + Duration::from_secs(1));
///     assert_eq!(sleep(Duration::MAX), Err(Error::Cancelled));
/// });
/// ```
///
/// # Panics
///
/// Outside a simulation.
pub fn stop_at(limit: Instant) {
    Simulation::with_current(|simulation| simulation.stop_at(limit));
}

/// Calls `handler` at `time`, as an interrupt: between turns, and with blocking calls forbidden.
///
/// A handler may ask for another interrupt. Those still to come when the last task ends are
/// dropped. If one panics, the tasks are cancelled and the simulation panics.
///
/// ```
/// use cokern::{Instant, remote::Signal, sim};
///
/// static BUTTON: Signal = Signal::new();
///
/// sim::run(|| {
///     sim::interrupt_at(Instant::from_micros(500), || BUTTON.raise());
///     assert_eq!((BUTTON.wait(), Instant::now().as_micros()), (Ok(()), 500));
/// });
/// ```
///
/// # Panics
///
/// Outside a simulation.
pub fn interrupt_at(time: Instant, handler: impl FnOnce() + Send + 'static) {
    Simulation::with_current(|simulation| simulation.interrupt_at(time, Box::new(handler)));
}
