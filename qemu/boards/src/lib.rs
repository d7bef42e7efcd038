//! What the images need from a board: a port, a second timer, a log and a way out.
#![no_std]

#[cfg_attr(target_arch = "arm", path = "machine/cortex_m.rs")]
#[cfg_attr(not(target_arch = "arm"), path = "machine/virt.rs")]
mod machine;
mod stack;

use cokern::Duration;
use cokern_suite::Test;
use core::cell::Cell;
use critical_section::Mutex;
use defmt_semihosting as _;
use semihosting::process::exit;

pub use machine::{
    Port, entry, handler_stack_top, interrupts_are_masked, port, undefined_instruction,
    wait_with_stack_pointer,
};
pub use stack::{descend_to, stack_address, stack_limit, with_stack_left};

/// The exit status after a panic.
const PANICKED: i32 = 101;
/// The exit status after a fault that reached the board's own handler.
const FAULTED: i32 = 102;

static HANDLER: Mutex<Cell<fn()>> = Mutex::new(Cell::new(|| {}));

/// Calls `handler` once, from the interrupt of a timer that the port does not use.
pub fn interrupt_after(delay: Duration, handler: fn()) {
    let nanos = delay.as_secs() * 1_000_000_000 + u64::from(delay.subsec_nanos());
    critical_section::with(|section| {
        HANDLER.borrow(section).set(handler);
        machine::start_timer(nanos);
    });
}

fn timer_expired() {
    critical_section::with(|section| HANDLER.borrow(section).get())();
}

struct Board;

impl cokern_suite::Board for Board {
    fn interrupt_after(&self, delay: Duration, handler: fn()) {
        interrupt_after(delay, handler);
    }
}

/// Runs each test as the first task of its own `run_on`.
pub fn run_tests(tests: &[Test]) {
    let port = port();
    for test in tests {
        defmt::println!("test {=str}", test.name);
        cokern::run_on(&port, || (test.run)(&Board));
    }
    defmt::println!("{=usize} tests passed", tests.len());
}

/// Calls `read` with the last word of QEMU's `-append`, or with the image's path if there is none.
pub fn with_argument<T>(read: impl FnOnce(&str) -> T) -> T {
    let arguments = semihosting::experimental::env::args::<512>().expect("a short command line");
    read((&arguments).last().and_then(Result::ok).unwrap_or(""))
}

/// Jumps to an address that holds no code. On Cortex-M, that raises the same fault as a guard.
pub fn wild_jump() {
    // SAFETY: the processor faults instead of running anything.
    unsafe { core::mem::transmute::<usize, fn()>(machine::NO_CODE)() }
}

/// Ends QEMU with success.
pub fn finish() -> ! {
    exit(0)
}

fn faulted() -> ! {
    defmt::println!("the board's own fault handler ran");
    exit(FAULTED)
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo) -> ! {
    defmt::println!("{}", defmt::Display2Format(panic));
    exit(PANICKED)
}
