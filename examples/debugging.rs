//! A small pipeline with a fault of your choice, for trying out the tools in docs/debugging.md.
//!
//! `cargo run --example debugging -- [tasks | sim | overflow | panic | abort | spin | stale]`

use cokern::sync::Channel;
use cokern::{Duration, Priority, Result, scope, sleep};
use std::hint::black_box;

cokern::stack_pool!(STACKS, count = 3, size = 256 * 1024);

const READINGS: u32 = 8;

fn main() -> Result<()> {
    let fault = std::env::args().nth(1).unwrap_or_default().to_lowercase();
    match fault.as_str() {
        "sim" => cokern::sim::run(|| pipeline("tasks")),
        fault => cokern::run(|| pipeline(fault)),
    }?;
    println!("deepest stack: {} of {} bytes", STACKS.stack_used(), STACKS.stack_size());
    Ok(())
}

fn pipeline(fault: &str) -> Result<()> {
    let (raw, filtered) = (Channel::new(), Channel::new());
    scope(|tasks| {
        let sensor = STACKS.reserve()?.name("sensor").priority(Priority::High);
        sensor.spawn_scoped(tasks, || sense(&raw))?;
        STACKS.reserve()?.name("filter").spawn_scoped(tasks, || filter(&raw, &filtered, fault))?;
        STACKS.reserve()?.name("logger").spawn_scoped(tasks, || log(&filtered))?;
        Ok(())
    })
}

#[inline(never)]
fn sense(raw: &Channel<u32, 2>) -> Result<()> {
    for reading in 0..READINGS {
        sleep(Duration::from_millis(2))?;
        work(200);
        raw.send(reading)?;
    }
    Ok(())
}

#[inline(never)]
fn filter(raw: &Channel<u32, 2>, filtered: &Channel<u32, 2>, fault: &str) -> Result<()> {
    for _ in 0..READINGS {
        let reading = raw.recv()?;
        work(if reading == 3 { 5000 } else { 600 });
        if reading == 4 {
            go_wrong(fault);
        }
        filtered.send(reading)?;
    }
    Ok(())
}

#[inline(never)]
fn log(filtered: &Channel<u32, 2>) -> Result<()> {
    (0..READINGS).try_for_each(|_| filtered.recv().map(|_| work(400)))
}

/// Keeps the processor for a while. It asks the host's clock, since a simulation's would not move.
#[inline(never)]
fn work(micros: u64) {
    let start = std::time::Instant::now();
    while start.elapsed() < Duration::from_micros(micros) {
        (0..1000).for_each(|step| _ = black_box(step));
    }
}

#[inline(never)]
fn go_wrong(fault: &str) {
    match fault {
        "overflow" => _ = recurse(0),
        "panic" => panic!("a reading is out of range"),
        "abort" => std::process::abort(),
        "spin" => work(300_000),
        "stale" => read_after_free(),
        _ => println!("{}", cokern::tasks()),
    }
    black_box(());
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(recurse(black_box(depth + 1))) }
}

#[inline(never)]
fn read_after_free() {
    let pointer = black_box(Box::into_raw(Box::new(7u32)));
    // SAFETY: none. This is the bug that Valgrind is to find.
    unsafe {
        drop(Box::from_raw(pointer));
        println!("{}", pointer.read_volatile());
    }
}
