//! Starting tasks, and waiting for them.

use crate::error::{Error, Result};
use crate::hint::SHORTCUTS;
use crate::kernel::platform::{Native, Panic, Platform};
use crate::kernel::{PRIORITIES, Priority, Task, TaskId, WaitReason, WakePolicy, scheduler};
use crate::pool::{Phase, Slot, Stack, StackHost, StackPool};
use crate::select::{Event, queued};
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, needs_drop};
use core::ptr;

/// Starts a task on a stack from `pool`. It is queued, and runs once the caller yields or waits.
///
/// The closure need not be `Send`, since a task never leaves its thread. To borrow, use
/// [`scope`](crate::scope); to name the task or wait for a stack, [`StackPool::reserve`].
///
/// Fails with `NoStack` if the pool is empty, or `TooLarge` if the closure or its result takes
/// more than about a third of the stack.
///
/// ```
/// cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// assert_eq!(cokern::run(|| cokern::spawn(&STACKS, || 6 * 7)?.join()), Ok(42));
/// ```
#[inline]
pub fn spawn<T: 'static>(
    pool: &'static StackPool,
    body: impl FnOnce() -> T + 'static,
) -> Result<JoinHandle<T>> {
    pool.try_reserve()?.spawn(body)
}

/// Changes the calling task's priority, from its next switch on. What it inherits through a
/// [`Mutex`](crate::sync::Mutex) still counts. [`Priority`] has an example.
///
/// # Panics
///
/// Outside a task.
pub fn set_priority(priority: Priority) {
    scheduler().set_priority(scheduler().task(), priority);
}

/// Sets where woken tasks go, for the rest of this run. [`WakePolicy`] has an example.
///
/// # Panics
///
/// Outside a task.
pub fn set_wake_policy(policy: WakePolicy) {
    scheduler().task();
    scheduler().set_wake_policy(policy);
}

impl StackPool {
    /// Takes a stack for a task, waiting until one is free.
    ///
    /// If the wait is interrupted, none was taken.
    #[inline]
    pub fn reserve(&'static self) -> Result<Builder> {
        let pool = Native::stand_in(self);
        Ok(Builder::new(pool, pool.wait_for_slot()?))
    }

    /// Takes a stack for a task, or fails with `NoStack`.
    #[inline(always)]
    pub fn try_reserve(&'static self) -> Result<Builder> {
        let pool = Native::stand_in(self);
        Ok(Builder::new(pool, pool.take()?))
    }
}

/// A stack, and the settings for the task that will run on it. Dropping it gives the stack back.
///
/// ```
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
/// let name = cokern::run(|| {
///     let builder = STACKS.reserve()?.name("motor").priority(cokern::Priority::High);
///     builder.spawn(|| cokern::current().unwrap().name)?.join()
/// });
/// assert_eq!(name, Ok("motor"));
/// ```
#[must_use = "a builder does nothing until `spawn`"]
pub struct Builder {
    slot: &'static Slot,
    stack: Stack,
    name: &'static str,
    priority: Priority,
    at_once: bool,
}

/// The top of a task's stack: its closure, and later its result.
#[repr(C)]
union Packet<F, T> {
    body: ManuallyDrop<F>,
    result: ManuallyDrop<T>,
}

/// A builder that can no longer fail, with room for an `S` at the top of its stack.
pub(crate) struct Launch<S> {
    builder: ManuallyDrop<Builder>,
    pub start: *mut S,
}

impl Builder {
    #[inline(always)]
    fn new(pool: &StackPool, slot: &'static Slot) -> Self {
        // The slot knows its pool, but of this one the compiler may know the name and the size.
        Self {
            slot,
            stack: slot.stack_in(pool),
            name: pool.name(),
            priority: Priority::Normal,
            at_once: false,
        }
    }

    /// Names the task, for reports and the task list. By default it has the name of its pool.
    #[inline]
    pub fn name(mut self, name: &'static str) -> Self {
        self.name = name;
        self
    }

    /// Sets the task's priority. By default it is `Normal`.
    #[inline]
    pub fn priority(mut self, priority: Priority) -> Self {
        PRIORITIES.mark();
        self.priority = priority;
        self
    }

    /// Runs the task at once, up to its first yield or wait, instead of queueing it. The caller
    /// is the next to run at its own priority.
    #[inline]
    pub fn at_once(mut self) -> Self {
        self.at_once = true;
        self
    }

    /// Starts the task. Fails with `TooLarge`, as [`spawn`] does.
    #[inline(always)]
    pub fn spawn<F: FnOnce() -> T + 'static, T: 'static>(self, body: F) -> Result<JoinHandle<T>> {
        let launch = self.make_room::<Packet<F, T>>()?;
        let (slot, result) = (launch.builder.slot, launch.start.cast());
        // SAFETY: the room is ours, and the closure borrows nothing.
        unsafe {
            launch.start.cast::<F>().write(body);
            launch.go(task_entry::<F, T>, Phase::Running);
        }
        Ok(JoinHandle { slot, result, owns: PhantomData })
    }

    /// Does all of a spawn that can fail. Panics if the caller is not a task.
    #[inline(always)]
    pub(crate) fn make_room<S>(mut self) -> Result<Launch<S>> {
        if !scheduler().is_in_task() {
            // Dropped by hand: a drop while unwinding would keep the builder out of registers.
            if cfg!(panic = "unwind") {
                drop(self)
            } else {
                core::mem::forget(self)
            }
            scheduler().refuse();
        }
        let start = self.stack.carve()?;
        Ok(Launch { builder: ManuallyDrop::new(self), start })
    }
}

impl Drop for Builder {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: no task was started on it.
        unsafe { self.slot.release() };
    }
}

impl<S> Launch<S> {
    pub fn task(&self) -> &'static Task {
        &self.builder.slot.task
    }

    /// Starts the task, which calls `entry(start)`.
    ///
    /// # Safety
    /// There has been no switch since `make_room`, and what the task borrows outlives it.
    #[inline(always)]
    pub unsafe fn go(self, entry: unsafe extern "C" fn(*const ()) -> !, phase: Phase) {
        let Builder { slot, stack, name, priority, at_once } = *self.builder;
        slot.phase.set(phase);
        // SAFETY: the builder owned the slot, and the caller is a task.
        unsafe {
            slot.task.context.prepare(stack.limit, stack.top, entry, stack.top.cast());
            scheduler().admit(&slot.task, name, priority);
            if at_once {
                scheduler().switch_to(&slot.task);
            }
        }
    }
}

/// # Safety
/// The caller is a task, but not the first.
#[inline]
unsafe fn own_slot() -> &'static Slot {
    // SAFETY: as the caller promises.
    unsafe { Slot::of(scheduler().current().unwrap_unchecked()) }
}

/// # Safety
/// This is the first frame of a task that `Builder::spawn` has started.
unsafe extern "C" fn task_entry<F: FnOnce() -> T, T>(packet: *const ()) -> ! {
    // SAFETY: `spawn` wrote the closure, whose place the result takes over.
    unsafe {
        let outcome = Native::catch(
            #[inline(always)]
            || {
                let result = packet.cast::<F>().read()();
                if (SHORTCUTS && !needs_drop::<T>()) || own_slot().phase.get() != Phase::Detached {
                    packet.cast::<T>().cast_mut().write(result);
                }
            },
        );
        let slot = own_slot();
        scheduler().leave(finish(slot, outcome.map_or_else(bury, |()| Phase::Returned)))
    }
}

#[cold]
fn bury(panic: Panic) -> Phase {
    Native::discard(panic);
    // SAFETY: only `task_entry` calls this.
    Native::note_panic(&unsafe { own_slot() }.task, false);
    Phase::Panicked
}

/// Ends the calling task, and returns the one to leave for.
///
/// # Safety
/// The slot is the caller's, which has nothing left to drop.
#[cfg_attr(not(compact), inline(always))]
unsafe fn finish(slot: &'static Slot, phase: Phase) -> &'static Task {
    let is_detached = slot.phase.replace(phase) == Phase::Detached;
    slot.joiners.wake_all();
    // SAFETY: with no handle, nothing uses the slot once it has been left.
    unsafe { scheduler().exit::<Slot>(&slot.task, is_detached) }
}

/// Owns a task's result, and its stack until that is taken. Dropping it detaches the task.
///
/// ```
/// use cokern::{Duration, Error, sleep, spawn};
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// let outcome = cokern::run(|| {
///     let sleeper = spawn(&STACKS, || sleep(Duration::from_secs(60)))?;
///     sleeper.cancel();
///     sleeper.join()?
/// });
/// assert_eq!(outcome, Err(Error::Cancelled));
/// ```
#[must_use = "`join` the task, or `detach` it if its result does not matter"]
pub struct JoinHandle<T> {
    slot: &'static Slot,
    result: *mut T,
    owns: PhantomData<T>,
}

impl<T> JoinHandle<T> {
    /// Waits for the task to end, and returns its result, or `Panicked`.
    ///
    /// If the wait is interrupted, the task is detached. To keep it, [`wait`](Self::wait) first.
    #[inline(always)]
    pub fn join(self) -> Result<T> {
        self.wait()?;
        if self.slot.phase.get() == Phase::Panicked {
            Native::note_panic(&self.slot.task, true);
        }
        // SAFETY: the task has ended, and the handle is not used again.
        unsafe { ManuallyDrop::new(self).take_result() }.ok_or(Error::Panicked)
    }

    /// Waits for the task to end, after which [`join`](Self::join) does not wait.
    #[inline(always)]
    pub fn wait(&self) -> Result<()> {
        if self.is_finished() {
            return Ok(());
        }
        self.slot.joiners.wait(WaitReason::Join, &())
    }

    /// [`wait`](Self::wait), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_finish(&self) -> impl Event<Output = ()> + '_ {
        queued(self, |it| &it.slot.joiners, (), |it, ()| it.is_finished(), drop)
    }

    /// Whether the task has ended.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.slot.phase.get() != Phase::Running
    }

    /// Makes the task's current wait, and every later one, fail with `Cancelled`. The task runs
    /// on until it returns; one that has not started still starts.
    #[inline]
    pub fn cancel(&self) {
        if !self.is_finished() {
            scheduler().cancel(&self.slot.task);
        }
    }

    /// Changes the task's priority, as [`set_priority`] does. If it has ended, this does nothing.
    ///
    /// A task that is waiting for a `Mutex` moves to its new place among the waiters. In any other
    /// wait it keeps its place, and the new priority counts from when it wakes.
    pub fn set_priority(&self, priority: Priority) {
        if !self.is_finished() {
            scheduler().set_priority(&self.slot.task, priority);
        }
    }

    /// Lets the task run on by itself. Its result is dropped, and its stack goes back when it ends.
    #[inline]
    pub fn detach(self) {}

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.slot.task.id()
    }

    pub(crate) fn task(&self) -> &'static Task {
        &self.slot.task
    }

    /// Takes the result of a task that has ended, and gives the slot back.
    ///
    /// # Safety
    /// The handle is not used again.
    #[inline(always)]
    unsafe fn take_result(&self) -> Option<T> {
        // SAFETY: a task that returned has left its result, and has left its stack.
        unsafe {
            let result = (self.slot.phase.get() == Phase::Returned).then(|| ptr::read(self.result));
            self.slot.release();
            result
        }
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_finished() {
            return self.slot.phase.set(Phase::Detached);
        }
        // SAFETY: the task has ended, and the handle is not used again.
        drop(unsafe { self.take_result() });
    }
}

impl<T> core::fmt::Debug for JoinHandle<T> {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(formatter, "JoinHandle({})", self.id())
    }
}
