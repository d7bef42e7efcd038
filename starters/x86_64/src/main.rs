#![no_std]
#![no_main]

use cokern::{Duration, Result, sleep, spawn};

cokern::stack_pool!(STACKS, count = 4, size = 32 * 1024);
cokern_x86::entry!(main);

fn count(name: &str, period: Duration) -> Result<()> {
    for step in 1..=3 {
        sleep(period)?;
        defmt::info!("{=str} {=u32}", name, step);
    }
    Ok(())
}

fn main() -> Result<()> {
    cokern_x86::run(|| {
        let quick = spawn(&STACKS, || count("quick", Duration::from_millis(30)))?;
        count("slow", Duration::from_millis(100))?;
        quick.join()?
    })
}
