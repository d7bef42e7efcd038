//! From an interrupt handler or another thread to a task.
//!
//! These types are `Sync`, and fit a `static`. Their `try_` calls, `raise` and `close` work in any
//! context; the calls that wait are for tasks. No wake is lost, and no critical section holds a
//! loop. Between the tasks of one scheduler, [`sync`](crate::sync) is faster.
//!
//! A call that finds one ready yields now and then, as a socket's does, so a loop over a busy one
//! starves no task and can be interrupted. A cancelled task can still take all that was queued.
//!
//! With `std` they take a lock, so they are not for Unix signal handlers. A thread with nothing
//! else to do stays awake for up to 20 µs, for as long as other threads keep answering that soon.

mod channel;
mod ring;
mod signal;

pub use channel::Channel;
pub use signal::Signal;
