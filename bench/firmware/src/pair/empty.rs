//! What a two-task program would hold with no kernel. Its size is taken off the others'.
#![no_std]
#![no_main]

harness::two_task_program!();

#[harness::machine::entry]
fn main() -> ! {
    let mut value = 0;
    loop {
        harness::consume(value);
        value += 1;
    }
}
