//! A stackful coroutine kernel: plain blocking code with no heap, no OS and no `async`.
//!
//! ```
//! use cokern::{Duration, sleep, spawn};
//!
//! cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
//!
//! let answer = cokern::run(|| {
//!     let task = spawn(&STACKS, || sleep(Duration::from_millis(1)).map(|()| 42))?;
//!     task.join()?
//! });
//! assert_eq!(answer, Ok(42));
//! ```
//!
//! Tasks take turns on one thread or core, and switch only inside a blocking call. Every such
//! call returns a [`Result`], so that [`timeout`] and [`JoinHandle::cancel`] can interrupt it,
//! however deep it is. An interrupted call has had no effect.
//!
//! | To | Use |
//! |---|---|
//! | start the kernel | `run` on Linux, `sim::run` in virtual time, [`run_on`] anywhere |
//! | start tasks | [`stack_pool!`], [`spawn`], [`scope`], [`Builder`] |
//! | wait for time | [`sleep`], [`Ticker`], [`timeout`] |
//! | work together | [`sync`], [`select!`], [`TaskLocal`] |
//! | hear from interrupts and threads | [`remote`] |
//! | call async code; write generators | [`block_on`]; [`Coroutine`] |
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(any(feature = "std", test))]
extern crate std;

// A module imports only from the groups above it. The one way back is `platform::Native`, which
// implements the contracts that the kernel and the pool declare.

// Vocabulary.
#[path = "../arch/mod.rs"]
mod arch;
mod atomic;
mod error;
mod hint;
mod time;

mod kernel;

// What users call: each is its own rule plus the kernel's wait path.
mod interruption;

mod clock;

pub mod select;

pub mod remote;
pub mod sync;

mod pool;

mod coroutine;
mod local;
mod spawn;

mod future;
mod scope;

// What the kernel runs on, and the outside world.
mod platform;
pub mod port;

#[cfg(feature = "embedded-hal")]
pub mod hal;
#[cfg(feature = "std")]
pub mod io;
#[cfg(feature = "std")]
pub mod net;
#[cfg(feature = "std")]
mod spawner;

mod diagnostics;

/// The ports that come with the kernel.
pub mod ports {
    #[cfg(any(target_arch = "arm", doc))]
    pub use crate::platform::cortex_m;
    #[cfg(any(target_arch = "riscv32", target_arch = "riscv64", doc))]
    pub use crate::platform::riscv;
}

pub use clock::{Ticker, sleep, sleep_until};
pub use core::time::Duration;
pub use coroutine::{Coroutine, Step, Suspender};
pub use diagnostics::{TaskInfo, TaskState, Tasks, current, tasks};
pub use error::{Error, Result, SendError};
pub use future::block_on;
pub use interruption::{checkpoint, deadline, poll_until, shield, timeout, yield_now};
pub use kernel::{Priority, TaskId, WaitReason, WakePolicy};
pub use local::TaskLocal;
#[cfg(feature = "std")]
pub use platform::{linux::run, sim};
pub use platform::{run_forever, run_on};
pub use pool::StackPool;
pub use scope::{ChildHandle, Scope, scope};
pub use spawn::{Builder, JoinHandle, set_priority, set_wake_policy, spawn};
#[cfg(feature = "std")]
pub use spawner::{RemoteHandle, SpawnQueue, Spawner};
pub use time::Instant;

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "std")]
    pub use crate::interruption::timeout_at;
    pub use crate::pool::{PoolState, Slot, StaticMemory, StaticSlots, pool_bytes};
    pub use crate::select::wait_for_first;
    pub use heapless::object_pool;

    pub const BUILT_FOR_APX: bool = cfg!(apx);
}

#[cfg(test)]
#[path = "../tests/unit/cost.rs"]
mod cost_tests;

/// The code in the guide runs as tests.
#[cfg(doctest)]
mod guide {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/tasks.md")]
    mod tasks {}
    #[doc = include_str!("../docs/testing.md")]
    mod testing {}
    #[doc = include_str!("../docs/networking.md")]
    mod networking {}
}
