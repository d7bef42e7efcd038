//! Makes blocking libc calls park a cokern task instead of its thread.
//!
//! Linking this crate is all that it takes. `std::net`, `std::thread::sleep`, and the crates and
//! C libraries built on them then let the other tasks run while they wait. Outside a task, every
//! call is plain libc.
//!
//! ```
//! use cokern_hooks as _;
//! use std::io::{Read, Write};
//!
//! cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
//!
//! let (mut near, mut far) = std::os::unix::net::UnixStream::pair()?;
//! let mut word = [0; 5];
//! cokern::run(|| {
//!     let writer = cokern::spawn(&STACKS, move || far.write_all(b"hello"))?;
//!     near.read_exact(&mut word)?; // Parks, so the writer gets its turn.
//!     writer.join()?
//! })?;
//! assert_eq!(&word, b"hello");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! `docs/c.md` in cokern's repository lists what is hooked, and what happens to OS locks.
#![cfg_attr(not(feature = "interpose"), allow(dead_code, unused_imports))]

#[cfg(any(not(all(target_os = "linux", target_env = "gnu")), target_feature = "crt-static"))]
compile_error!("cokern-hooks finds libc's functions with dlsym: it needs a shared glibc on Linux");

// A module imports only from those above it.
mod arch;
mod cleanup;
mod foreign;
mod handlers;
mod time;

mod held;
mod watchdog;

mod task;

mod time_limit;

#[cfg(feature = "interpose")]
mod descriptor;

mod readiness;

#[cfg(feature = "interpose")]
mod calls;

mod forks;

/// What the C API shares with the hooks. Not part of this crate's API.
#[doc(hidden)]
pub mod boundary {
    pub use crate::arch::FloatControl;
    pub use crate::cleanup::Cleanup;
    pub use crate::foreign::thread_pointer;
    pub use crate::readiness::wait_for_any;
    pub use crate::task::{
        Outcome, code_of, errno, give_way, is_forked, may_park, restore_defaults, set_errno,
        suspend,
    };
    pub use crate::time::{duration_of, read_clock, timespec_of};
    pub use crate::time_limit::TimeLimit;
    pub use crate::watchdog::count_parked;
}
