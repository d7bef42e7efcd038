//! The kernel's promises that need `std`: panics, threads, large pools and the simulator.
#![allow(clippy::unit_arg, reason = "`Ok(step())` keeps a short task on one line")]

mod coroutines;
mod errors;
mod lateness;
mod memory;
mod misuse;
mod panics;
mod priorities;
mod scale;
mod simulator;
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};

cokern::stack_pool!(STACKS, count = 64, size = 64 * 1024);

/// Longer than any test.
const FOR_EVER: cokern::Duration = cokern::Duration::from_secs(3600);

/// The message of the panic that `action` must raise.
#[track_caller]
fn panic_of<T>(action: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(action)).err().expect("there was no panic");
    let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
    literal.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default()
}

#[track_caller]
fn assert_panics<T>(expected: &str, action: impl FnOnce() -> T) {
    let message = panic_of(action);
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

/// Calls a closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs `test` in a process of its own, where the memory and the output are its alone.
/// The parent gets that output; the child gets `None`.
fn alone(test: impl FnOnce()) -> Option<String> {
    if std::env::var_os("COKERN_TEST_ALONE").is_some() {
        test();
        return None;
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .envs([("COKERN_TEST_ALONE", "1"), ("RUST_BACKTRACE", "1")])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(text)
}

/// A number from this thread's status in `/proc`.
fn status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}
