//! Tests that run inside the machine.
use crate::{Termination, exit, run};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static PASSED: AtomicUsize = AtomicUsize::new(0);

/// Makes an image of tests, in place of [`entry!`](crate::entry): each function that it is given
/// goes through [`test()`], and then a count is logged.
///
/// ```ignore
/// cokern_x86::tests! {
///     fn a_sleep_ends() -> cokern::Result<()> {
///         cokern::sleep(cokern::Duration::from_millis(1))
///     }
/// }
/// ```
#[macro_export]
macro_rules! tests {
    ($($(#[doc = $doc:literal])* fn $name:ident() $(-> $result:ty)? $body:block)+) => {
        $($(#[doc = $doc])* fn $name() $(-> $result)? $body)+
        $crate::entry!(|| $crate::run_tests(|| { $($crate::test(stringify!($name), $name);)+ }));
    };
}

/// Logs `name` and runs `f` as the first task. A panic or an error ends the image with a failure.
pub fn test<T: Termination>(name: &str, f: impl FnOnce() -> T) {
    defmt::println!("test {=str}", name);
    match run(f).report() {
        0 => _ = PASSED.fetch_add(1, Relaxed),
        status => exit(status),
    }
}

/// Calls `tests`, which calls [`test()`] for each, and logs how many passed.
pub fn run_tests(tests: impl FnOnce()) {
    tests();
    defmt::println!("test result: ok. {=usize} passed", PASSED.load(Relaxed));
}
