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

use crate::pool::host::with_stand_ins;
use crate::run::run_on;
use crate::sched::scheduler;
use crate::time::Instant;
use core::time::Duration;
use port::Simulation;
use std::boxed::Box;
use std::process::{ExitCode, Termination};

/// Like [`cokern::run`](crate::run), in virtual time.
///
/// # Panics
///
/// If a task panics and no join or scope returns that, so that no failed assertion goes unseen.
pub fn run<T>(body: impl FnOnce() -> T) -> T {
    scheduler().assert_stopped();
    let simulation = Simulation::new();
    simulation.install(|| with_stand_ins(|| run_on(&simulation, body)))
}

/// Like [`run`], but at each switch `seed` decides which of the ready tasks of the highest
/// priority goes next. The same seed gives the same run.
pub fn run_seeded<T>(seed: u64, body: impl FnOnce() -> T) -> T {
    run(|| {
        scheduler().shuffle(seed);
        body()
    })
}

/// Like [`run`], for tasks that loop for ever: see [`stop_at`].
pub fn run_for<T>(limit: Duration, body: impl FnOnce() -> T) -> T {
    run(|| {
        stop_at(Instant::ZERO + limit);
        body()
    })
}

/// Runs `test` under each of `seeds`, as [`run_seeded`] does.
///
/// # Panics
///
/// At the first seed under which `test` panics, returns an `Err`, or leaves the panic of another
/// task unjoined. The message gives the seed.
#[track_caller]
pub fn explore<T: Termination>(seeds: impl IntoIterator<Item = u64>, test: impl Fn() -> T) {
    for seed in seeds {
        let passed = crate::env::catch(|| run_seeded(seed, &test).report() == ExitCode::SUCCESS);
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
/// # Panics
///
/// Outside a simulation.
pub fn interrupt_at(time: Instant, handler: impl FnOnce() + Send + 'static) {
    Simulation::with_current(|simulation| simulation.interrupt_at(time, Box::new(handler)));
}
