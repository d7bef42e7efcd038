//! A flag that wakes a task.

use crate::error::Result;
use crate::interruption::take_turns;
use crate::kernel::{Latch, WaitReason, Waiter};
use crate::select::{Event, Source};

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
    #[inline]
    pub fn raise(&self) {
        self.0.raise();
    }

    /// Takes the flag down. Returns whether it was up.
    #[inline]
    pub fn try_wait(&self) -> bool {
        self.0.try_take()
    }

    /// Waits until the flag is up, and takes it down.
    ///
    /// If the wait is interrupted, no raise was taken.
    #[inline(always)]
    pub fn wait(&self) -> Result<()> {
        if self.0.is_up() && self.take_in_turn()? {
            return Ok(());
        }
        self.0.take_next(WaitReason::Signal)
    }

    #[inline]
    fn take_in_turn(&self) -> Result<bool> {
        take_turns(|| 1).map(|()| self.0.try_take())
    }

    /// [`wait`](Self::wait), as an event for [`select!`](crate::select!).
    #[inline]
    pub fn on_raise(&self) -> impl Event<Output = ()> + '_ {
        Raised(&self.0)
    }
}

impl Default for Signal {
    fn default() -> Self {
        Self::new()
    }
}

/// The event of taking a latch.
struct Raised<'a>(&'a Latch);

// SAFETY: links the waiter into the latch.
unsafe impl Source for Raised<'_> {
    const IS_OUTSIDE: bool = true;

    fn backlog(&self) -> usize {
        self.0.is_up().into()
    }

    #[inline]
    fn attempt(&self) -> bool {
        self.0.try_take()
    }

    #[inline]
    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { self.0.enlist(waiter, || self.0.lower()) };
    }
}

impl Event for Raised<'_> {
    type Output = ();

    fn output(self) {}
}
