//! Starting tasks on another thread's scheduler.

use crate::error::{Error, Result};
use crate::kernel::scheduler;
use crate::platform::hosted::{catch, discard, host_clock, unparker};
use crate::platform::{Port, run_on};
use crate::pool::StackPool;
use crate::remote::Channel;
use crate::time::Instant;
use std::boxed::Box;
use std::sync::Arc;

/// How many closures may wait for a stack before `spawn` waits too.
const BACKLOG: usize = 64;

type Requests = Channel<Box<dyn FnOnce() + Send>, BACKLOG>;

/// The sending end of a channel, which closes it when dropped.
struct End<T, const N: usize>(Arc<Channel<T, N>>);

impl<T, const N: usize> Drop for End<T, N> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A `Send` handle that starts tasks on the scheduler that serves its [`SpawnQueue`].
///
/// ```
/// cokern::stack_pool!(STACKS, count = 8, size = 256 * 1024);
///
/// let (spawner, queue) = cokern::Spawner::new();
/// let worker = std::thread::spawn(move || cokern::run(|| queue.serve(&STACKS)));
///
/// let there = spawner.spawn(|| std::thread::current().id())?.join()?;
/// assert_eq!(there, worker.thread().id());
/// drop(spawner); // lets the worker end
/// worker.join().unwrap()?;
/// # Ok::<(), cokern::Error>(())
/// ```
#[derive(Clone)]
pub struct Spawner(Arc<End<Box<dyn FnOnce() + Send>, BACKLOG>>);

/// What the clones of a [`Spawner`] have asked for. Dropping it refuses all that has not started.
/// `Spawner` has an example.
pub struct SpawnQueue(Arc<Requests>);

/// The result of a task on another scheduler. Dropping it lets the task run on.
/// [`Spawner`] has an example.
#[must_use = "join it, or drop it to let the task run on"]
pub struct RemoteHandle<T>(Arc<Channel<Result<T>, 1>>);

/// The port of a plain thread that waits for a channel. It needs no descriptors, and has no timers.
struct Parking;

// SAFETY: no method blocks in cokern or unwinds.
unsafe impl Port for Parking {
    fn now(&self) -> Instant {
        host_clock(rustix::time::ClockId::Monotonic)
    }

    fn set_alarm(&self, _deadline: Instant) {}

    fn idle(&self, _deadline: Instant) {
        std::thread::park();
    }

    fn waker(&self) -> core::task::Waker {
        unparker()
    }
}

/// Makes a call that may wait, in the caller's task or else in one made for it.
fn as_task<T>(action: impl FnOnce() -> T) -> T {
    if scheduler().current().is_some() { action() } else { run_on(&Parking, action) }
}

impl Spawner {
    /// A spawner, and the queue to hand to the thread that will run its tasks.
    pub fn new() -> (Self, SpawnQueue) {
        let requests = Arc::new(Requests::new());
        (Self(Arc::new(End(requests.clone()))), SpawnQueue(requests))
    }

    /// Sends `body` over, from a task or a plain thread, waiting while 64 others are queued.
    ///
    /// Fails with `Closed` if the queue is gone. After any failure, `body` was dropped unrun.
    pub fn spawn<T: Send + 'static>(
        &self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> Result<RemoteHandle<T>> {
        let receiver = Arc::new(Channel::new());
        let sender = End(receiver.clone());
        let request = Box::new(move || {
            let outcome = catch(body).map_err(discard);
            drop(sender.0.try_send(outcome.map_err(|()| Error::Panicked)));
        });
        let requests = &self.0.0;
        if let Err(refused) = requests.try_send(request) {
            as_task(|| requests.send(refused.value))?;
        }
        Ok(RemoteHandle(receiver))
    }
}

impl SpawnQueue {
    /// Starts each closure as a task on a stack from `pool`, until every [`Spawner`] is dropped.
    ///
    /// If it is interrupted, the closures that have not started stay in the queue.
    pub fn serve(&self, pool: &'static StackPool) -> Result<()> {
        loop {
            let task = pool.reserve()?;
            match self.0.recv() {
                Err(Error::Closed) => return Ok(()),
                request => task.spawn(request?)?.detach(),
            }
        }
    }
}

impl Drop for SpawnQueue {
    fn drop(&mut self) {
        self.0.close();
        while self.0.try_recv().is_ok() {}
    }
}

impl<T> RemoteHandle<T> {
    /// Waits for the result, in a task or on a plain thread. Fails with `Panicked`, or with `Closed`
    /// if the task was never started. If the wait is interrupted, the task runs on.
    pub fn join(self) -> Result<T> {
        as_task(|| self.0.recv())?
    }
}
