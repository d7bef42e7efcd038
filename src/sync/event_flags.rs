//! Bits that tasks wait for.

use crate::error::Result;
use crate::kernel::{WaitQueue, WaitReason, Waiter};
use crate::select::{Event, Source, wait_for};
use core::cell::Cell;

/// 32 bits that tasks can wait for, singly or together.
///
/// Each wait returns the bits of its mask that were set when it ended, even if they have been
/// cleared since. The `take_` forms also clear those bits. An interrupted wait has cleared none.
///
/// ```
/// use cokern::{Duration, select, select::after, sync::EventFlags};
///
/// let flags = EventFlags::new();
/// flags.set(0b110);
/// let found = cokern::run(|| {
///     select! {
///         bits = flags.on_take_any(0b011) => Some(bits),
///         () = after(Duration::from_secs(1)) => None,
///     }
/// });
/// assert_eq!((found, flags.get()), (Ok(Some(0b010)), 0b100));
/// ```
pub struct EventFlags {
    bits: Cell<u32>,
    arrivals: Cell<usize>,
    /// Those who need the same bits share a group, so that `set` looks at one of them.
    waiters: WaitQueue<Condition>,
}

struct Condition {
    mask: u32,
    needs_all: bool,
    takes: bool,
    arrival: Cell<usize>,
    found: Cell<u32>,
}

/// Defines a wait, and its form for `select!`.
macro_rules! waits {
    ($($(#[$doc:meta])* $wait:ident, $event:ident: $needs_all:literal, $takes:literal;)*) => {$(
        $(#[$doc])*
        pub fn $wait(&self, mask: u32) -> Result<u32> {
            wait_for(self.$event(mask), WaitReason::EventFlags)
        }

        #[doc = concat!("[`Self::", stringify!($wait), "`], as an event for [`select!`](crate::select!).")]
        #[inline]
        pub fn $event(&self, mask: u32) -> impl Event<Output = u32> + '_ {
            let (arrival, found) = Default::default();
            Met(self, Condition { mask, needs_all: $needs_all, takes: $takes, arrival, found })
        }
    )*};
}

impl EventFlags {
    /// Flags that are all clear.
    pub const fn new() -> Self {
        Self { bits: Cell::new(0), arrivals: Cell::new(0), waiters: WaitQueue::new() }
    }

    /// The bits that are set.
    pub fn get(&self) -> u32 {
        self.bits.get()
    }

    /// Sets the bits of `mask`, and wakes the tasks that this satisfies, in turn.
    pub fn set(&self, mask: u32) {
        self.bits.set(self.bits.get() | mask);
        let turn = |it: &Condition| {
            self.meets(it).then(|| it.arrival.get().wrapping_sub(self.arrivals.get()))
        };
        // Once these bits have been taken again, nobody else can be satisfied.
        while self.get() & mask != 0 && self.waiters.wake_best(turn, |it| self.grant(it)) {}
    }

    /// Clears the bits of `mask`.
    pub fn clear(&self, mask: u32) {
        self.bits.set(self.bits.get() & !mask);
    }

    waits! {
        /// Waits until any bit of `mask` is set.
        wait_any, on_wait_any: false, false;
        /// Waits until every bit of `mask` is set.
        wait_all, on_wait_all: true, false;
        /// Waits until any bit of `mask` is set, and clears those that are.
        take_any, on_take_any: false, true;
        /// Waits until every bit of `mask` is set, and clears them.
        take_all, on_take_all: true, true;
    }

    #[inline]
    fn meets(&self, condition: &Condition) -> bool {
        let found = self.get() & condition.mask;
        if condition.needs_all { found == condition.mask } else { found != 0 }
    }

    #[inline]
    fn grant(&self, condition: &Condition) {
        condition.found.set(self.get() & condition.mask);
        if condition.takes {
            self.clear(condition.mask);
        }
    }
}

/// The event of a condition being met.
struct Met<'a>(&'a EventFlags, Condition);

// SAFETY: links the waiter into the queue.
unsafe impl Source for Met<'_> {
    #[inline]
    fn attempt(&self) -> bool {
        self.0.meets(&self.1).then(|| self.0.grant(&self.1)).is_some()
    }

    #[inline]
    unsafe fn enlist(&self, waiter: &Waiter) {
        let Self(EventFlags { arrivals, waiters, .. }, condition) = self;
        condition.arrival.set(arrivals.replace(arrivals.get().wrapping_add(1)));
        let need = |it: &Condition| (it.mask, it.needs_all);
        // SAFETY: as the caller promises.
        unsafe { waiters.enlist(waiter, condition, |one, other| need(one) == need(other)) };
    }
}

impl Event for Met<'_> {
    type Output = u32;

    #[inline]
    fn output(self) -> u32 {
        self.1.found.get()
    }
}

impl Default for EventFlags {
    fn default() -> Self {
        Self::new()
    }
}
