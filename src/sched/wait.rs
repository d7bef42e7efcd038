//! The one wait path.
//!
//! A blocking call links records, which live in its own frame, into the sources that it waits
//! for, and parks. The first source to fire wins, and the other records are unlinked at once, so
//! a record that a source finds always belongs to a task that is still waiting.

use super::region::INTERRUPTIONS;
use super::task::{Task, flags};
use super::{Scheduler, outside};
use crate::env;
use crate::error::{Error, Result};
use crate::hint::{FAST, unlikely};
use crate::list::{Link, Linked, Links, List};
use crate::ranked::{End, Ranked};
use crate::time::Instant;
use crate::wheel::Timer;
use core::cell::Cell;
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

/// What a task is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum WaitReason {
    /// A time.
    Sleep,
    /// The end of a task.
    Join,
    /// The end of every task of a scope, or of the run.
    Children,
    /// A free stack.
    Stack,
    /// A `Mutex`.
    Mutex,
    /// An `RwLock`.
    RwLock,
    /// A `Condvar`'s notification.
    Condvar,
    /// A `Semaphore`'s permit.
    Semaphore,
    /// Bits of an `EventFlags`.
    EventFlags,
    /// The rest of a `Barrier`'s party.
    Barrier,
    /// Room in a channel.
    Send,
    /// A message.
    Receive,
    /// A `remote::Signal`.
    Signal,
    /// A `Future`'s waker.
    Future,
    /// A descriptor, or a call on another thread.
    Io,
    /// Any arm of a `select!`.
    Select,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[derive(Clone, Copy)]
pub(super) union Payload {
    nothing: (),
    deadline: Instant,
    #[cfg(feature = "std")]
    number: u32,
    /// What the waiter and its source exchange.
    pointer: *const (),
}

impl Payload {
    #[inline(always)]
    pub(super) fn pointing_at<P>(payload: &P) -> Self {
        match size_of::<P>() {
            0 => Self { nothing: () },
            _ => Self { pointer: ptr::from_ref(payload).cast() },
        }
    }
}

/// One task's place in line at one source.
#[repr(C)]
pub struct Waiter {
    /// `None` only on the way to the panic for waiting outside a task.
    task: Option<&'static Task>,
    /// `None` for the timer of a `timeout`.
    reason: Option<WaitReason>,
    /// In the first record of a wait: why that ended, if not by a grant.
    interruption: Cell<Option<Error>>,
    has_siblings: Cell<bool>,
    /// The last of four bytes that are written as one word.
    end: Cell<End>,
    /// Its task's priority when it first had company in its line. A lone record has none.
    rank: Cell<MaybeUninit<u8>>,
    links: Links<Waiter>,
    /// The next record of the same wait, in a circle, if it has others.
    sibling: Cell<MaybeUninit<*const Waiter>>,
    /// The list that it is in. Of the records of a finished wait, only the winner keeps this.
    list: Cell<Option<NonNull<List<Waiter>>>>,
    pub(super) payload: Cell<Payload>,
    other_end: Link<Waiter>,
    /// What to call once it has left its queue with no grant.
    pub(super) on_leave: Cell<Option<NonNull<&'static dyn Fn()>>>,
}

impl Waiter {
    #[inline(always)]
    pub fn new(task: Option<&'static Task>, reason: Option<WaitReason>) -> Self {
        Self {
            links: Links::new(),
            list: Cell::new(None),
            sibling: Cell::new(MaybeUninit::uninit()),
            has_siblings: Cell::new(false),
            end: Cell::new(End::Neither),
            rank: Cell::new(MaybeUninit::uninit()),
            other_end: Link::new(),
            on_leave: Cell::new(None),
            task,
            reason,
            interruption: Cell::new(None),
            payload: Cell::new(Payload { nothing: () }),
        }
    }

    #[inline(always)]
    pub fn task(&self) -> &'static Task {
        // SAFETY: a record with no task is unlinked again before anyone can see it.
        unsafe { self.task.unwrap_unchecked() }
    }

    pub fn reason(&self) -> Option<WaitReason> {
        self.reason
    }

    /// After the wait: whether this record's source ended it.
    #[inline(always)]
    pub fn has_won(&self) -> bool {
        self.is_linked()
    }

    #[inline(always)]
    pub(super) fn is_linked(&self) -> bool {
        self.list.get().is_some()
    }

    /// Notes that its list has let go of a record that is no part of a wait.
    pub(super) fn mark_unlinked(&self) {
        self.list.set(None);
    }

    #[inline(always)]
    pub fn set_deadline(&self, deadline: Instant) {
        self.payload.set(Payload { deadline });
    }

    #[inline(always)]
    pub fn set_payload<P>(&self, payload: &P) {
        self.payload.set(Payload::pointing_at(payload));
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub fn set_number(&self, number: u32) {
        self.payload.set(Payload { number });
    }

    /// What `set_number` was given.
    #[cfg(feature = "std")]
    pub unsafe fn number(&self) -> u32 {
        // SAFETY: as the caller promises.
        unsafe { self.payload.get().number }
    }

    /// What `set_payload` was given, which must have been a `P`.
    #[inline(always)]
    pub unsafe fn payload<'a, P>(&self) -> &'a P {
        // SAFETY: the payload outlives the wait, and any aligned pointer will do for no bytes.
        unsafe {
            match size_of::<P>() {
                0 => NonNull::dangling().as_ref(),
                _ => &*self.payload.get().pointer.cast(),
            }
        }
    }

    /// The next record of its wait, which may be itself.
    #[inline(always)]
    fn next_sibling(&self) -> *const Waiter {
        // SAFETY: `add_sibling` has written it.
        if self.has_siblings.get() { unsafe { self.sibling.get().assume_init() } } else { self }
    }

    /// Makes `other` a part of the same wait.
    #[inline(always)]
    pub fn add_sibling(&self, other: &Waiter) {
        other.sibling.set(MaybeUninit::new(self.next_sibling()));
        self.sibling.set(MaybeUninit::new(other));
        other.has_siblings.set(true);
        self.has_siblings.set(true);
        self.task.inspect(|task| task.has_company.set(true));
    }

    /// Readies a record that is in no line, or alone in one, to stand with others.
    #[inline(always)]
    pub(super) fn take_rank(&self) {
        self.rank.set(MaybeUninit::new(self.task().priority.get() as u8));
        self.task().has_company.set(true);
    }

    /// Unlinks a linked record, as one that has not won.
    #[cfg_attr(not(tiny), inline(always))]
    unsafe fn withdraw(&self) {
        // SAFETY: the record is in that list, which its blocking call borrows.
        unsafe { self.list.replace(None).unwrap_unchecked().as_ref().remove_ranked(self) };
    }

    /// `withdraw`, for a record that is known to be in the wheel, where nothing is ranked.
    #[inline(always)]
    pub(super) unsafe fn disarm(&self) {
        // SAFETY: the record is in that list, and has no tie.
        unsafe { self.list.replace(None).unwrap_unchecked().as_ref().remove(self) };
    }

    /// Unlinks the other records of a wait that is still on.
    #[cfg_attr(not(tiny), inline(always))]
    unsafe fn withdraw_siblings(&self) {
        let mut next = self.next_sibling();
        while !ptr::eq(next, self) {
            // SAFETY: they are all linked, have siblings, and live in the waiting task's frames.
            unsafe {
                (*next).withdraw();
                next = (*next).sibling.get().assume_init();
            }
        }
    }

    /// Unlinks every record of a wait that is still on.
    unsafe fn withdraw_all(&self) {
        // SAFETY: the wait is still on.
        unsafe {
            self.withdraw();
            self.withdraw_siblings();
        }
        self.note_leaving();
    }

    fn note_leaving(&self) {
        // SAFETY: the closure is in the frame of the wait, which has not returned.
        self.on_leave.get().inspect(|on_leave| unsafe { on_leave.as_ref()() });
    }
}

impl Linked for Waiter {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Ranked for Waiter {
    #[inline(always)]
    unsafe fn rank(&self) -> u8 {
        // SAFETY: `take_rank` comes before any comparison.
        unsafe { self.rank.get().assume_init() }
    }

    #[inline(always)]
    fn end(&self) -> &Cell<End> {
        &self.end
    }

    #[inline(always)]
    fn other_end(&self) -> &Link<Self> {
        &self.other_end
    }
}

impl Timer for Waiter {
    #[inline(always)]
    fn deadline(&self) -> Instant {
        // SAFETY: only a record that was given a deadline is used as a timer.
        unsafe { self.payload.get().deadline }
    }

    #[inline(always)]
    fn moved_to(&self, list: &List<Self>) {
        self.list.set(Some(list.into()));
    }
}

impl Scheduler {
    /// Parks the caller until one of its records wins, or the wait is interrupted. All of them are
    /// unlinked when this returns or panics.
    ///
    /// `waiter` and its siblings must be linked, and made for `current()`.
    #[inline(always)]
    pub unsafe fn park(&self, waiter: &Waiter, task: Option<&'static Task>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.park_after(FAST && self.permits_switch(), waiter, task) }
    }

    /// For a wait that may link its records only if the caller is a task: panics if it is not.
    /// The answer goes to `park_after`.
    #[inline(always)]
    pub fn prepare_to_park(&self) -> bool {
        let calm = FAST && self.permits_switch();
        if !calm {
            unlikely();
            self.task();
        }
        calm
    }

    /// `park`, given whether a switch is permitted.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn park_after(
        &self,
        calm: bool,
        waiter: &Waiter,
        task: Option<&'static Task>,
    ) -> Result<()> {
        // SAFETY: a switch is permitted only to a task, and the slow path panics for anyone else.
        // `next` is the ready task whose turn it is.
        unsafe {
            let next = if calm
                && let task = task.unwrap_unchecked()
                && task.flags.get() == 0
                && let Some(next) = Linked::<()>::unlink(task)
            {
                task.wait.set(Some(waiter.into()));
                self.trace_wait(task);
                next
            } else if calm {
                self.park_slowly(waiter, true)
            } else {
                self.park_attentively(waiter)
            };
            self.switch(task.unwrap_unchecked(), next);
        }
        waiter.interruption.get().map_or(Ok(()), Err)
    }

    #[cold]
    #[inline(never)]
    unsafe fn park_attentively(&self, waiter: &Waiter) -> &'static Task {
        // SAFETY: the records are linked, and are withdrawn on each way out but the last.
        unsafe {
            let Some(task) = self.try_task() else {
                waiter.withdraw_all();
                self.refuse();
            };
            if waiter.reason != Some(WaitReason::Children) && self.outside.is_evicting() {
                waiter.withdraw_all();
                outside::evict();
            }
            let refusal = if self.outside.is_forked() {
                outside::refuse_after_fork(waiter.reason == Some(WaitReason::Children));
                Error::Deadlock
            } else if !env::is_unwinding() {
                return self.park_slowly(waiter, false);
            } else if task.is_shielded() {
                return self.switch_while_unwinding(task, || self.park_slowly(waiter, false));
            } else {
                Error::Panicked
            };
            waiter.withdraw_all();
            waiter.interruption.set(Some(refusal));
            task
        }
    }

    /// Returns the task to switch to. `calm` says that attention was not raised.
    #[cold]
    unsafe fn park_slowly(&self, waiter: &Waiter, calm: bool) -> &'static Task {
        let task = waiter.task();
        // SAFETY: the caller is the running task, and its records are linked.
        unsafe {
            if let Err(error) = task.check_interruption() {
                waiter.withdraw_all();
                waiter.interruption.set(Some(error));
                // It still yields, or a task that ignores the error would freeze the rest.
                return self.choose_after_yield(task);
            }
            task.wait.set(Some(waiter.into()));
            self.trace_wait(task);
            match Linked::<()>::unlink(task) {
                Some(next) if calm => next,
                head => {
                    self.ready.close(task.priority.get(), head);
                    self.choose()
                }
            }
        }
    }

    /// Ends a wait in favour of `winner`, which is in `list`.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn grant_from(&self, list: &List<Waiter>, winner: &Waiter) {
        let task = winner.task();
        // SAFETY: the wait is still on, so its records are linked and its task is parked.
        unsafe {
            if self.ready.wakes_directly(task.priority_if_alone()) {
                list.set_first(None);
                task.wait.set(None);
                self.trace_wake(task);
                Linked::<()>::link_before(task, self.current().unwrap_unchecked());
            } else {
                unlikely();
                self.remove_and_grant(list, winner);
            }
        }
    }

    #[inline(never)]
    unsafe fn remove_and_grant(&self, list: &List<Waiter>, winner: &Waiter) {
        // SAFETY: the record is in the list.
        unsafe {
            list.remove_ranked(winner);
            self.grant(winner);
        }
    }

    /// Ends a wait in favour of `winner`, which its source has just unlinked.
    #[cfg_attr(not(tiny), inline(always))]
    pub(super) unsafe fn grant(&self, winner: &Waiter) {
        let task = winner.task();
        // SAFETY: the wait is still on, so its task is parked.
        unsafe {
            winner.withdraw_siblings();
            task.has_company.set(false);
            task.wait.set(None);
            self.trace_wake(task);
            self.make_ready(task, task.priority.get(), true);
        }
    }

    /// Ends the wait of `task` with `error`, if it is parked.
    pub fn interrupt(&self, task: &Task, error: Error) {
        if let Some(waiter) = task.waiter() {
            waiter.interruption.set(Some(error));
            // SAFETY: the wait is still on.
            unsafe {
                waiter.withdraw();
                self.grant(waiter);
            }
            waiter.note_leaving();
        }
    }

    /// Makes the waits of a live task fail from now on.
    pub fn cancel(&self, task: &Task) {
        INTERRUPTIONS.note();
        task.set_flag(flags::CANCELLED, true);
        self.deliver_interruption(task);
    }

    /// Wakes a live task if it is parked where a cancellation or a deadline reaches it.
    pub fn deliver_interruption(&self, task: &Task) {
        if task.waiter().is_some()
            && let Err(error) = task.check_interruption()
        {
            self.interrupt(task, error);
        }
    }
}
