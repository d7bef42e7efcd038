//! Counts instructions, under the runner's `--icount 0`, and logs them as rows of a table.
#![no_std]
#![no_main]

use cokern::{Priority, remote::Signal, spawn, yield_now};
use cokern_x86::{Error, Interrupt, Trigger, memory};
use cokern_x86_images::cycles;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const ROUNDS: u64 = 10_000;

cokern::stack_pool!(STACKS, count = 1, size = 32 * 1024);
cokern_x86::entry!(|| cokern_x86::run(main));

fn per_yield() -> Result<u64, Error> {
    let turns = || (0..ROUNDS).for_each(|_| yield_now());
    let other = spawn(&STACKS, turns)?;
    let start = cycles();
    turns();
    let total = cycles() - start;
    other.join()?;
    Ok((total + ROUNDS) / (2 * ROUNDS))
}

/// From the instruction that raises an interrupt, through the handler, the interrupted task's
/// next yield and the switch, to the driver's first instruction.
fn per_interrupt() -> Result<u64, Error> {
    /// No board has a device here. Its vector is 32 more.
    const LINE: usize = 7;
    const TO_SELF: u32 = 1 << 18;
    static READY: Signal = Signal::new();
    static RAISED: AtomicU64 = AtomicU64::new(0);

    let _interrupt = Interrupt::register(LINE, Trigger::Edge, || READY.raise())?;
    let command = memory::map_device(0xfee0_0300, 4)?.cast::<u32>();
    let driver = STACKS.try_reserve()?.priority(Priority::High).spawn(|| {
        (0..ROUNDS)
            .map(|_| READY.wait().map(|()| cycles() - RAISED.load(Relaxed)))
            .sum::<cokern::Result<u64>>()
    })?;
    yield_now();
    for _ in 0..ROUNDS {
        RAISED.store(cycles(), Relaxed);
        // SAFETY: this has the local APIC send the line's vector to its own processor.
        unsafe { command.write_volatile(TO_SELF | (32 + LINE as u32)) };
        yield_now();
    }
    Ok((driver.join()?? + ROUNDS / 2) / ROUNDS)
}

fn main() -> Result<(), Error> {
    defmt::println!(
        "| yield between two tasks, loop included | {=u64} instructions |",
        per_yield()?
    );
    defmt::println!("| interrupt to its waiting task | {=u64} instructions |", per_interrupt()?);
    Ok(())
}
