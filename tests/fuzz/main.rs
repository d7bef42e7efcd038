//! Seeded random programs over the whole kernel, each checked as it runs.
//!
//! `COKERN_FUZZ_SEEDS=7..8` picks the seeds. `COKERN_FUZZ_SECONDS=600` goes on from there for that
//! long; add `--nocapture` to see how far it has come.

mod actor;
mod drivers;
mod sockets;
mod streams;
mod threads;
mod waits;
mod world;

use actor::{Actor, Planned};
use cokern::{Instant, sim};
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;
use world::World;

const BATCH: u64 = 5_000;
/// How `explore` begins to say that a program failed, as a random one may.
const VERDICT: &str = "failed under seed";
/// How any simulation does, when a task has panicked.
const UNJOINED: &str = "nobody joined";

thread_local! {
    /// A failed assertion would stay in its task, so the hook counts them. `Planned` skips it.
    static FAILURES: Cell<usize> = const { Cell::new(0) };
}

fn seeds() -> Range<u64> {
    let text = std::env::var("COKERN_FUZZ_SEEDS").unwrap_or("0..300".into());
    let number = |text: &str| text.trim().parse().ok();
    let range = text.split_once("..").and_then(|(start, end)| Some(number(start)?..number(end)?));
    range.expect("COKERN_FUZZ_SEEDS must be a range, such as 7..8")
}

/// Runs the program of `seed`, and returns a hash of all that it did. The shorthands `explore` and
/// `run_for` must give the same run.
fn simulate(seed: u64, uses_shorthand: bool) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::new(&mut rng);
    world::WORLD.set(Rc::downgrade(&world));
    let (shuffles, tasks) = (rng.bool(), rng.usize(..5));
    let limit = world.has_limit.then_some(Duration::from_millis(seed % 8));
    let (actor, succeeded) = (Cell::new(Some(Actor::new(world.clone(), rng))), Cell::new(false));
    let program = |limit: Option<Duration>| {
        let mut actor = actor.take().unwrap();
        limit.inspect(|&limit| sim::stop_at(Instant::ZERO + limit));
        (0..tasks).for_each(|_| _ = actor.spawn());
        actor.act_for(30).inspect(|()| succeeded.set(true))
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| match (shuffles, limit) {
        (true, _) if uses_shorthand => sim::explore([seed], || program(limit)),
        (true, _) => _ = sim::run_seeded(seed, || program(limit)),
        (false, Some(limit)) if uses_shorthand => _ = sim::run_for(limit, || program(None)),
        (false, _) => _ = sim::run(|| program(limit)),
    }));
    match outcome {
        Ok(()) => assert!(succeeded.get() || !(shuffles && uses_shorthand), "a failure was missed"),
        Err(panic) if panic.is::<Planned>() => {}
        Err(panic) => {
            let message = panic.downcast::<String>().unwrap();
            let is_unjoined = message.starts_with(UNJOINED) && world.has_panicked.get();
            assert!(is_unjoined || message.starts_with(&format!("{VERDICT} {seed}:")));
            assert!(!succeeded.get() || world.has_panicked.get(), "a sound program was failed");
        }
    }
    world.finish()
}

#[test]
fn random_programs_keep_every_promise_and_repeat() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let message = info.payload().downcast_ref::<String>();
            let is_verdict =
                |text: &String| text.starts_with(VERDICT) || text.starts_with(UNJOINED);
            if !message.is_some_and(is_verdict) {
                FAILURES.set(FAILURES.get() + 1);
                report(info);
            }
        }));
    });
    for seed in seeds() {
        let _ = panic::catch_unwind(|| {
            assert_eq!(simulate(seed, false), simulate(seed, true), "runs differ")
        });
        assert_eq!(FAILURES.get(), 0, "repeat with COKERN_FUZZ_SEEDS={seed}..{}", seed + 1);
    }
    if let Ok(seconds) = std::env::var("COKERN_FUZZ_SECONDS") {
        go_on_for(seconds.trim().parse().expect("COKERN_FUZZ_SECONDS must be a whole number"));
    }
}

#[test]
fn threads_that_share_a_pool_and_a_channel_lose_nothing() {
    seeds().filter(|seed| seed.is_multiple_of(50)).for_each(threads::race);
}

#[test]
fn streams_keep_every_byte_in_order_whatever_is_interrupted() {
    seeds().filter(|seed| seed.is_multiple_of(50)).for_each(streams::carry);
}

#[test]
fn every_socket_call_waits_and_loses_nothing() {
    seeds().filter(|seed| seed.is_multiple_of(50)).for_each(sockets::converse);
}

#[test]
fn an_offloaded_file_does_what_a_cursor_does() {
    seeds().filter(|seed| seed.is_multiple_of(50)).for_each(streams::edit);
}

/// A process for each batch bounds the captured deadlock reports, and pins a crash to its seeds.
fn go_on_for(seconds: u64) {
    let began = std::time::Instant::now();
    let mut next = seeds().end;
    while began.elapsed().as_secs() < seconds {
        let batch = format!("{next}..{}", next + BATCH);
        let output = Command::new(std::env::current_exe().unwrap())
            .arg("--test-threads=1")
            .env("COKERN_FUZZ_SEEDS", &batch)
            .env_remove("COKERN_FUZZ_SECONDS")
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let tail: Vec<_> = text.lines().skip(text.lines().count().saturating_sub(40)).collect();
        assert!(output.status.success(), "seeds {batch}: {}\n{}", output.status, tail.join("\n"));
        next += BATCH;
        println!("seeds {}..{next} passed in {:.0?}", seeds().start, began.elapsed());
    }
}
