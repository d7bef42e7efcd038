//! Locks and channels between the tasks of one scheduler.
//!
//! None of these is `Send` or `Sync`, and none uses an atomic: share them by reference in a
//! [`scope`](crate::scope), or in an `Rc`. For interrupts and threads there is
//! [`remote`](crate::remote).
//!
//! Waiters are served by priority, then in order of arrival. What is released goes straight to
//! the first of them, so nobody jumps the queue, and a grant stands even if the task is cancelled
//! before it runs. A call that need not wait succeeds even in a cancelled task. Locks do not
//! poison: a panic releases them.

mod barrier;
mod channel;
mod condvar;
mod event_flags;
mod mutex;
mod ring;
mod rwlock;
mod semaphore;

pub use barrier::Barrier;
pub use channel::Channel;
pub use condvar::Condvar;
pub use event_flags::EventFlags;
pub use mutex::{Mutex, MutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::Semaphore;
