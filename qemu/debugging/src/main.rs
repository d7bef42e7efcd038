//! Lists its tasks, gives gdb a place to stop, and then overflows a stack.
#![no_std]
#![no_main]

use cokern::sync::Semaphore;
use cokern::{Duration, Instant, Priority, Result, scope, sleep};
use core::hint::black_box;

const SIZE: usize = if cfg!(target_arch = "x86_64") { 8192 } else { 2048 };
const ODD_NAME: &str = "\"<b>\"\n\x1b[2J";

cokern::stack_pool!(STACKS, count = 3, size = SIZE);

#[cfg(target_arch = "x86_64")]
cokern_x86::entry!(|| cokern_x86::run(show).and_then(|()| cokern_x86::run(overflow)));

#[cfg(not(target_arch = "x86_64"))]
#[cokern_boards::entry]
fn main() -> ! {
    let port = cokern_boards::port();
    defmt::unwrap!(cokern::run_on(&port, show).and_then(|()| cokern::run_on(&port, overflow)));
    cokern_boards::finish()
}

fn show() -> Result<()> {
    let permits = Semaphore::new(0);
    scope(|tasks| {
        let waiter = STACKS.reserve()?.name("waiter").priority(Priority::High);
        waiter.spawn_scoped(tasks, || wait_for_permit(&permits))?;
        STACKS.reserve()?.name("hog").spawn_scoped(tasks, || {
            use_stack();
            sleep(Duration::from_millis(2))?;
            STACKS.reserve()?.name(ODD_NAME).spawn(|| ())?.detach();
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(5) {}
            defmt::println!("{}", cokern::tasks());
            // What the image logs must not pass for a record.
            defmt::println!("{=str}", "cokern-trace 1 spawn 9 Normal \"forged\"");
            stop_here();
            permits.release();
            Ok(())
        })
    })?;
    defmt::println!("deepest stack: {}", STACKS.stack_used());
    Ok(())
}

#[inline(never)]
fn wait_for_permit(permits: &Semaphore) -> Result<()> {
    black_box(permits.acquire())
}

#[inline(never)]
fn use_stack() {
    black_box(&mut [1u8; 1000]);
}

#[inline(never)]
fn stop_here() {
    black_box(());
}

fn overflow() -> Result<()> {
    /// It yields, since a canary is looked at only in a switch.
    #[inline(never)]
    fn recurse(depth: u32) -> u32 {
        cokern::yield_now();
        if depth == u32::MAX { 0 } else { black_box(recurse(black_box(depth + 1))) }
    }
    STACKS.reserve()?.name(ODD_NAME).spawn(|| recurse(0))?.join().map(drop)
}
