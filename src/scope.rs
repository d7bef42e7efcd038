//! Tasks that borrow from their parent, and end before it goes on.

use crate::error::{Error, Result, is_cancellation};
use crate::hint::unlikely;
use crate::kernel::list::{Linked, Links, List};
use crate::kernel::platform::{Native, Platform};
use crate::kernel::{Priority, Region, Task, TaskId, WaitQueue, WaitReason, scheduler};
use crate::pool::{Phase, Slot, StackPool};
use crate::spawn::Builder;
use core::cell::Cell;
use core::fmt::Debug;
use core::marker::PhantomData;

/// Runs `body`, which may start children that borrow from the caller, and returns only after
/// every child has.
///
/// The first error, a child's or the body's, cancels all the rest, body included, and is returned.
/// A child's panic counts as [`Error::Panicked`]. If the caller is cancelled, or its deadline
/// passes, while it waits for the children, they are cancelled and that error is returned. If the
/// body panics, they are cancelled and awaited before the panic goes on.
///
/// A cancellation never hides another error: if a child's clean-up fails, that is returned.
///
/// ```
/// use cokern::{Error, scope};
///
/// cokern::stack_pool!(STACKS, count = 2, size = 256 * 1024);
///
/// let mut halves = [0, 0];
/// cokern::run(|| {
///     scope(|tasks| {
///         for half in &mut halves {
///             tasks.spawn(&STACKS, move || Ok(*half = 21))?;
///         }
///         Ok::<_, Error>(())
///     })
/// })?;
/// assert_eq!(halves, [21, 21]);
/// # Ok::<_, Error>(())
/// ```
///
/// The error type can be any that [`Error`] converts to. An error counts as a cancellation if its
/// `Debug` form shows an [`Error::Cancelled`] that it holds, as a derived one does.
///
/// ```
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
/// fn parse(text: &str) -> Result<u8, Box<dyn std::error::Error>> {
///     let mut number = 0;
///     cokern::scope(|tasks| {
///         tasks.spawn(&STACKS, || Ok(number = text.parse()?))?;
///         Ok::<_, Box<dyn std::error::Error>>(())
///     })?;
///     Ok(number)
/// }
/// assert_eq!(cokern::run(|| parse("7")).ok(), Some(7));
/// assert!(cokern::run(|| parse("seven")).is_err());
/// ```
#[inline]
pub fn scope<'env, T, E: From<Error> + Debug + 'env>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, E>) -> Result<T, E>,
) -> Result<T, E> {
    let scope = Scope {
        family: Family {
            parent: scheduler().task(),
            children: List::new(),
            waiters: WaitQueue::new(),
            is_cancelled: Cell::new(false),
            has_failed: Cell::new(false),
            reports_panic: Cell::new(false),
        },
        child_error: Cell::new(None),
        lifetimes: PhantomData,
    };
    let family = &scope.family;
    let region = Region::Scope { has_failed: &family.has_failed };
    let outcome = Native::catch(|| family.parent.within(region, || body(&scope)));
    // No user code, not even a destructor, may run or unwind until the children have ended.
    let child_failed_first = family.has_failed.get();
    if !matches!(outcome, Ok(Ok(_))) {
        family.fail();
    }
    let interruption = family.finish();
    let outcome = outcome.unwrap_or_else(|panic| Native::resume(panic));
    let outcome = outcome.and_then(|value| Ok(interruption.map(|()| value)?));
    match (outcome, scope.child_error.take()) {
        (outcome, None) => outcome,
        (Ok(_), Some(childs)) => Err(childs),
        (Err(own), Some(childs)) if child_failed_first => Err(to_report(childs, own)),
        (Err(own), Some(childs)) => Err(to_report(own, childs)),
    }
}

/// Of two errors, the earlier, unless only the later is more than a cancellation.
fn to_report<E: Debug>(earlier: E, later: E) -> E {
    if is_cancellation(&earlier) && !is_cancellation(&later) { later } else { earlier }
}

/// Starts the children of a [`scope`]. They may use it too. That function has an example.
pub struct Scope<'scope, 'env: 'scope, E: 'env = Error> {
    family: Family,
    /// The error to report of those that children have returned.
    child_error: Cell<Option<E>>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope, E: From<Error> + Debug> Scope<'scope, '_, E> {
    /// Starts a child on a stack from `pool`, and fails as [`spawn`](crate::spawn) does. To name
    /// it or wait for a stack, use [`Builder::spawn_scoped`].
    #[inline]
    pub fn spawn(
        &'scope self,
        pool: &'static StackPool,
        body: impl FnOnce() -> Result<(), E> + 'scope,
    ) -> Result<()> {
        pool.try_reserve()?.spawn_scoped(self, body)
    }

    /// [`spawn`](Self::spawn), with a handle that can cancel this child alone.
    #[inline]
    pub fn spawn_child(
        &'scope self,
        pool: &'static StackPool,
        body: impl FnOnce() -> Result<(), E> + 'scope,
    ) -> Result<ChildHandle<'scope>> {
        pool.try_reserve()?.spawn_child(self, body)
    }

    /// Cancels the children, and any that start later, but not the body.
    ///
    /// The `Cancelled` that they then return is not an error of the scope, however it is wrapped.
    /// Any other error is.
    pub fn cancel(&self) {
        self.family.cancel();
    }

    /// Waits until no child is left. If that is interrupted, they run on.
    pub fn wait(&self) -> Result<()> {
        self.family.wait(WaitReason::Join)
    }

    /// Takes note of the error that a child has returned.
    fn settle(&self, child: &Task, error: E) {
        if (self.family.is_cancelled.get() || child.is_dismissed()) && is_cancellation(&error) {
            return;
        }
        self.family.fail();
        // `Debug` and `Drop` are user code and may block, so another error can arrive meanwhile.
        let mut error = error;
        while let Some(other) = self.child_error.take() {
            error = to_report(other, error);
        }
        self.child_error.set(Some(error));
    }
}

impl Builder {
    /// Starts the task as a child of `scope`. Fails with `TooLarge`, as [`spawn`](crate::spawn) does.
    #[inline(always)]
    pub fn spawn_scoped<'scope, E: From<Error> + Debug, F: FnOnce() -> Result<(), E> + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_, E>,
        body: F,
    ) -> Result<()> {
        self.spawn_child(scope, body).map(drop)
    }

    /// [`spawn_scoped`](Self::spawn_scoped), with a handle that can cancel this child alone.
    #[inline(always)]
    pub fn spawn_child<'scope, E: From<Error> + Debug, F: FnOnce() -> Result<(), E> + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_, E>,
        body: F,
    ) -> Result<ChildHandle<'scope>> {
        let launch = self.make_room::<Start<E, F>>()?;
        let (start, task, id) = (launch.start, launch.task(), scheduler().next_id());
        // SAFETY: the room is ours. `scope` waits until the child has been removed, which is the
        // last use of anything that it borrows.
        unsafe {
            (&raw mut (*start).child).write(Child { links: Links::new(), task });
            (&raw mut (*start).scope).write(scope);
            (&raw mut (*start).body).write(body);
            scope.family.children.push_back(&(*start).child);
            launch.go(scoped_task_entry::<E, F>, Phase::Detached);
        }
        Ok(ChildHandle { task, id, scope: PhantomData })
    }
}

/// Names one child of a [`scope`]. Dropping it does nothing: the scope still waits for the child.
///
/// ```
/// use cokern::{Duration, Error, scope, sleep};
/// # cokern::stack_pool!(STACKS, count = 2, size = 256 * 1024);
///
/// cokern::sim::run(|| {
///     scope(|tasks| {
///         let spinner = tasks.spawn_child(&STACKS, || sleep(Duration::MAX))?;
///         tasks.spawn(&STACKS, || sleep(Duration::from_secs(1)))?;
///         spinner.cancel(); // the other child runs on
///         Ok::<_, Error>(())
///     })
/// })?;
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct ChildHandle<'scope> {
    /// Once the child has ended, this may hold another task.
    task: &'static Task,
    id: TaskId,
    scope: PhantomData<&'scope ()>,
}

impl ChildHandle<'_> {
    /// Cancels the child, unless it has ended. As with [`Scope::cancel`], the `Cancelled` that it
    /// then returns is not an error of the scope, and any other error is.
    pub fn cancel(&self) {
        if !self.is_finished() {
            scheduler().dismiss(self.task);
        }
    }

    /// Changes the child's priority, as [`JoinHandle::set_priority`](crate::JoinHandle::set_priority) does.
    pub fn set_priority(&self, priority: Priority) {
        if !self.is_finished() {
            scheduler().set_priority(self.task, priority);
        }
    }

    /// Whether the child has ended.
    pub fn is_finished(&self) -> bool {
        !(self.task.is_on(scheduler()) && self.task.id() == self.id)
    }

    /// The child's id.
    pub fn id(&self) -> TaskId {
        self.id
    }
}

/// The top of a child's stack.
struct Start<'scope, 'env, E, F> {
    child: Child,
    scope: &'scope Scope<'scope, 'env, E>,
    body: F,
}

/// # Safety
/// This is the first frame of a task that `spawn_child` has started.
unsafe extern "C" fn scoped_task_entry<E, F>(start: *const ()) -> !
where
    E: From<Error> + Debug,
    F: FnOnce() -> Result<(), E>,
{
    // SAFETY: `spawn_child` wrote it all, and the body is read once. The task ends with no switch
    // after its removal.
    unsafe {
        let start = start.cast::<Start<E, F>>();
        let (child, scope) = (&(*start).child, (*start).scope);
        if scope.family.is_cancelled.get() {
            unlikely();
            scheduler().cancel(child.task);
        }
        let outcome = Native::catch(|| {
            (&raw const (*start).body).read()()
                .unwrap_or_else(|error| scope.settle(child.task, error))
        });
        if let Err(panic) = outcome {
            Native::discard(panic);
            if !scope.family.has_failed.get() {
                scope.family.reports_panic.set(true);
            } else if !scope.family.reports_panic.get() {
                Native::note_panic(child.task, false);
            }
            let _ = Native::catch(|| scope.settle(child.task, Error::Panicked.into()))
                .map_err(Native::discard);
        }
        scheduler().leave(scope.family.finish_child(child))
    }
}

/// The part of a scope that does not depend on its error type.
struct Family {
    parent: &'static Task,
    children: List<Child>,
    /// Those who wait for no child to be left.
    waiters: WaitQueue,
    is_cancelled: Cell<bool>,
    /// The scope will return an error.
    has_failed: Cell<bool>,
    /// That error is `Panicked`, so it does not hide a later panic.
    reports_panic: Cell<bool>,
}

struct Child {
    links: Links<Child>,
    task: &'static Task,
}

impl Linked for Child {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Family {
    fn cancel(&self) {
        if !self.is_cancelled.replace(true) {
            // SAFETY: a cancellation ends no task by itself.
            unsafe { self.children.iter() }.for_each(|child| scheduler().cancel(child.task));
        }
    }

    /// Cancels the children and the body.
    fn fail(&self) {
        if !self.has_failed.replace(true) {
            self.cancel();
            self.parent.review_regions();
            scheduler().deliver_interruption(self.parent);
        }
    }

    /// Ends the calling task, and returns the one to leave for.
    ///
    /// # Safety
    /// It is `child`, which is in the list, and has nothing left to drop.
    #[cfg_attr(not(compact), inline(always))]
    unsafe fn finish_child(&self, child: &Child) -> &'static Task {
        // SAFETY: as the caller promises. No handle waits for the task, or holds its slot.
        unsafe {
            self.children.remove(child);
            if self.children.is_empty() {
                self.waiters.wake_all();
            }
            scheduler().exit::<Slot>(child.task, true)
        }
    }

    fn wait(&self, reason: WaitReason) -> Result<()> {
        while !self.children.is_empty() {
            self.waiters.wait(reason, &())?;
        }
        Ok(())
    }

    /// Waits for the children, come what may. Returns what interrupted that, if anything did.
    fn finish(&self) -> Result<()> {
        self.parent.review_regions();
        let outcome = self.wait(WaitReason::Children);
        if outcome.is_err() {
            self.fail();
            self.parent
                .within(Region::Shield, || while self.wait(WaitReason::Children).is_err() {});
        }
        outcome
    }
}
