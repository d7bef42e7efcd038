//! The suite that every target shares.
#![no_std]
#![no_main]

#[cokern_boards::entry]
fn main() -> ! {
    cokern_boards::run_tests(cokern_suite::TESTS);
    cokern_boards::finish()
}
