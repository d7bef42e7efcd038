//! Two tasks share one core: while one sleeps, the other runs.
#![no_std]
#![no_main]

use cokern::{Duration, Instant, Result, sleep, spawn};

cokern::stack_pool!(STACKS, count = 2, size = if cfg!(debug_assertions) { 8192 } else { 2048 });

fn steps(start: Instant, name: &str, naps: u32, nap: Duration) -> Result<()> {
    for step in 1..=naps + 1 {
        if step > 1 {
            sleep(nap)?;
        }
        let millis = start.elapsed().as_millis() as u32;
        defmt::println!("[{=u32:03}ms] {=str}-{=u32}", millis, name, step);
    }
    Ok(())
}

fn demo() -> Result<()> {
    let start = Instant::now();
    let a = spawn(&STACKS, move || steps(start, "A", 1, Duration::from_millis(200)))?;
    let b = spawn(&STACKS, move || steps(start, "B", 2, Duration::from_millis(100)))?;
    a.join()??;
    b.join()?
}

#[cokern_boards::entry]
fn main() -> ! {
    defmt::unwrap!(cokern::run_on(&cokern_boards::port(), demo));
    cokern_boards::finish()
}
