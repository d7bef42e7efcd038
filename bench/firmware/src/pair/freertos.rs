//! Starts `freertos/pair.c`, which xtask compiles and links in.
#![no_std]
#![no_main]

harness::two_task_program!();

unsafe extern "C" {
    safe fn freertos_main() -> !;
}

#[harness::machine::entry]
fn main() -> ! {
    freertos_main()
}
