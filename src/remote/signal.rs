//! A flag that wakes a task.

use crate::error::Result;
use crate::interruption::take_turns;
use crate::sched::outside::{Latch, Listener};
use crate::sched::{WaitReason, Waiter};
use crate::select::{Event, Record, Source, wait_for};

/// A flag that any context may raise, and that one waiting task takes.
///
/// A raise with no waiter is remembered. Several, before a task takes one, may count as one.
///
/// ```
/// use cokern::remote::Signal;
///
/// static READY: Signal = Signal::new();
///
/// std::thread::spawn(|| READY.raise());
/// cokern::run(|| READY.wait()).unwrap();
/// ```
pub struct Signal(Latch);

impl Signal {
    /// A signal that is not raised.
    pub const fn new() -> Self {
        Self(Latch::new())
    }

    /// Wakes one waiting task, or leaves the flag up for the next.
    #[inline(always)]
    pub fn raise(&self) {
        self.0.raise();
    }

    /// Takes the flag down. Returns whether it was up.
    #[inline(always)]
    pub fn try_wait(&self) -> bool {
        self.0.try_take()
    }

    /// Waits until the flag is up, and takes it down.
    ///
    /// If the wait is interrupted, no raise was taken.
    #[inline(always)]
    pub fn wait(&self) -> Result<()> {
        if self.0.is_up() {
            take_turns(|| 1)?;
        }
        wait_for_latch(&self.0, WaitReason::Signal)
    }

    /// [`wait`](Self::wait), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_raise(&self) -> impl Event<Output = ()> + '_ {
        Raised::new(&self.0)
    }
}

impl Default for Signal {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg_attr(not(tiny), inline(always))]
pub(crate) fn wait_for_latch(latch: &Latch, reason: WaitReason) -> Result<()> {
    wait_for(Raised::new(latch), reason)
}

/// The event of taking a latch.
pub(super) struct Raised<'a> {
    record: Record,
    listener: Listener,
    latch: &'a Latch,
}

impl<'a> Raised<'a> {
    #[inline(always)]
    pub(super) fn new(latch: &'a Latch) -> Self {
        Self { record: Record::new(), listener: Listener::new(), latch }
    }
}

// SAFETY: `listen` links the record among the scheduler's remote waits.
unsafe impl Source for Raised<'_> {
    #[inline(always)]
    fn record(&self) -> &Record {
        &self.record
    }

    const IS_OUTSIDE: bool = true;

    fn backlog(&self) -> usize {
        self.latch.is_up().into()
    }

    #[inline(always)]
    fn attempt(&self) -> bool {
        self.latch.try_take()
    }

    #[inline(always)]
    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises; `settle` leaves.
        unsafe { self.listener.listen(self.latch, waiter) };
    }

    #[inline(always)]
    unsafe fn settle(&self, has_won: bool) -> bool {
        self.listener.leave(self.latch, has_won);
        has_won
    }
}

impl Event for Raised<'_> {
    type Output = ();

    #[inline(always)]
    fn output(self) {}
}
