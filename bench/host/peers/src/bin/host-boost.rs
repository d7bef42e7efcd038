//! Boost.Fiber: the harness's side of `boost.cpp`.

use std::ffi::{CString, c_char};

unsafe extern "C" {
    /// Runs the row and calls `finish`, or returns if it has no such row.
    fn run_row(name: *const c_char, load: usize);
}

fn main() {
    let (row, load) = harness::start();
    let name = CString::new(row.name).unwrap();
    // SAFETY: the name is a C string that outlives the call.
    unsafe { run_row(name.as_ptr(), load) };
    harness::unsupported()
}

#[unsafe(no_mangle)]
extern "C" fn finish() -> ! {
    harness::finish()
}

#[unsafe(no_mangle)]
extern "C" fn far_microseconds() -> u64 {
    harness::far_timeout().as_micros() as u64
}

#[unsafe(no_mangle)]
extern "C" fn near_microseconds(waiters: usize) -> u64 {
    harness::near_timeout(waiters).as_micros() as u64
}
