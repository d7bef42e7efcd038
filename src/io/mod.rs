//! Waiting for descriptors, and for calls that can only block a thread.
//!
//! | For | Use |
//! |---|---|
//! | pipes, terminals, serial ports, a child's output, signalfd | [`Pollable`] |
//! | files, and any closure | [`Offloaded`], [`offload`], [`offload_owned`] |
//! | the end of a child process | [`wait_for_child`] |
//! | descriptors that other code owns | [`Watch`], [`wait_for_any`] |
//!
//! In a task these park the task. Anywhere else they block the thread, as std's calls do.
//! An interruption is an [`io::Error`](std::io::Error) that holds the [`Error`](crate::Error).

mod child;
mod offload;
mod pollable;
mod readiness;
mod watch;

pub use crate::platform::linux::reactor::Interest;
pub use child::wait_for_child;
pub use offload::{Offloaded, offload, offload_owned};
pub use pollable::Pollable;
pub(crate) use watch::Key;
pub use watch::{Watch, wait_for_any};
