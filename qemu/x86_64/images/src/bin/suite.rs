//! The tests that run on every target.
#![no_std]
#![no_main]

use cokern::Duration;
use cokern_suite::{Board, TESTS};
use cokern_x86::Error;
use cokern_x86_images::Timer;

cokern_x86::entry!(main);

struct Machine(Timer);

impl Board for Machine {
    fn interrupt_after(&self, delay: Duration, handler: fn()) {
        self.0.after(delay, handler);
    }
}

fn main() -> Result<(), Error> {
    let machine = Machine(Timer::open()?);
    cokern_x86::run_tests(|| {
        for test in TESTS {
            cokern_x86::test(test.name, || (test.run)(&machine));
        }
    });
    Ok(())
}
