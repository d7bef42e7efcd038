//! Two tasks share one processor: while one sleeps, the other runs.
#![no_std]
#![no_main]

use cokern::{Duration, Instant, Result, sleep, spawn};

cokern::stack_pool!(STACKS, count = 2, size = 32 * 1024);
cokern_x86::entry!(main);

fn steps(start: Instant, name: &str, naps: u32, nap: Duration) -> Result<()> {
    for step in 1..=naps + 1 {
        if step > 1 {
            sleep(nap)?;
        }
        let time = start.elapsed().as_millis();
        defmt::println!("{}", defmt::Display2Format(&format_args!("[{time:3}ms] {name}-{step}")));
    }
    Ok(())
}

fn main() -> Result<()> {
    cokern_x86::run(|| {
        let start = Instant::now();
        let a = spawn(&STACKS, move || steps(start, "A", 1, Duration::from_millis(200)))?;
        let b = spawn(&STACKS, move || steps(start, "B", 2, Duration::from_millis(100)))?;
        a.join()??;
        b.join()?
    })
}
