//! A value that is live across a switch. See `main.rs`.

cokern::stack_pool!(pub STACKS, count = 1, size = 4096);

#[unsafe(no_mangle)]
pub fn live_across_a_switch(value: u64) -> u64 {
    cokern::yield_now();
    value
}
