//! Pools whose sizes would wrap. See `main.rs`.

cokern::stack_pool!(pub ROUNDED, count = 1, size = usize::MAX);
cokern::stack_pool!(pub GUARDED, count = 1, size = usize::MAX - 4095);
cokern::stack_pool!(pub MULTIPLIED, count = 4, size = usize::MAX / 4);
