//! The atomics that order remote wakes. The model checker puts its own in their place.

#[cfg(not(shuttle))]
pub use core::sync::atomic::{AtomicBool, AtomicUsize};
#[cfg(shuttle)]
pub use shuttle::sync::atomic::{AtomicBool, AtomicUsize};
