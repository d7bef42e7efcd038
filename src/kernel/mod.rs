//! The kernel: all that must be read to trust the rest. `docs/architecture.md` is the map.
//!
//! All of a scheduler's state is in `Cell`s behind shared references, since any of it may change
//! across a switch.

// A module builds on those above it.
pub mod list;
pub mod platform;

mod task;
mod waiter;

mod groups;
mod ready;
mod wheel;

mod scheduler;
#[cfg_attr(feature = "trace", path = "trace/on.rs")]
#[cfg_attr(not(feature = "trace"), path = "trace/off.rs")]
mod trace;

mod latch;
mod switch;

mod wait;

mod mail;
mod queue;
mod timer;

mod inherit;
mod region;

mod lifecycle;

pub use inherit::Ownership;
pub use latch::Latch;
pub use lifecycle::{CleanUp, Home};
pub use queue::WaitQueue;
pub use ready::WakePolicy;
pub use region::Region;
pub use scheduler::{Scheduler, scheduler};
pub use task::{PRIORITIES, Priority, Task, TaskId};
pub use wait::Wait;
pub use waiter::{WaitReason, Waiter};
pub use wheel::Timer;
