//! The timer wheel: hierarchical, intrusive and tickless.
//!
//! Read a deadline as digits of `DIGIT_BITS` bits. A timer sits in the slot for the highest digit
//! in which it differs from `base`, so slots are in time order, and equal deadlines always share
//! one. When the clock reaches a slot, its timers fire or move down to finer slots.
//!
//! A new timer waits in `fresh` until the wheel is next consulted, since most are cancelled
//! before that.

use super::list::{LateCell, Linked, Links, List};
use crate::time::Instant;
use core::cell::Cell;
use core::ptr::NonNull;

/// A call to make at a deadline.
#[repr(C)]
pub struct Timer {
    pub deadline: Instant,
    links: Links<Timer>,
    /// The list that it is in, while it is armed.
    list: Cell<Option<NonNull<List<Timer>>>>,
    /// What to call, and whom that concerns. They are set when it is armed.
    pub(super) fire: LateCell<unsafe fn(&Timer)>,
    pub(super) owner: LateCell<*const ()>,
}

impl Timer {
    #[inline]
    pub const fn new(deadline: Instant) -> Self {
        let (links, list) = (Links::new(), Cell::new(None));
        Self { deadline, links, list, fire: LateCell::new(), owner: LateCell::new() }
    }

    #[inline]
    pub(super) fn is_armed(&self) -> bool {
        self.list.get().is_some()
    }

    /// Takes it out of its wheel. Returns whether it was there.
    #[inline]
    pub(super) fn disarm(&self) -> bool {
        // SAFETY: the timer is in that list, and a wheel outlasts its timers.
        self.list.take().map(|list| unsafe { list.as_ref().remove(self) }).is_some()
    }

    /// # Safety
    /// It is in no list, and stays put until it fires or is disarmed.
    #[inline]
    unsafe fn join(&self, list: &List<Self>) {
        self.list.set(Some(list.into()));
        // SAFETY: as the caller promises.
        unsafe { list.push_back(self) };
    }
}

impl Linked for Timer {
    #[inline]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

const WORD: usize = usize::BITS as usize;
/// How many timers of a slot are read to find the earliest, before settling for the slot's start.
const SCAN_LIMIT: usize = 8;

/// More slots move a timer less often; fewer save RAM, which is scarce on an MCU. With one,
/// every expiry looks at every timer.
const SHAPE: (u32, usize) = match (WORD, cfg!(tiny)) {
    (64, _) => (6, 512),
    (_, false) => (4, 96),
    (_, true) => (1, 1),
};
pub type NativeWheel = Wheel<{ SHAPE.0 }, { SHAPE.1 }, { SHAPE.1.div_ceil(WORD) }>;

#[repr(C)]
pub struct Wheel<const DIGIT_BITS: u32, const SLOTS: usize, const WORDS: usize> {
    /// Not after the clock, and before every deadline that is in a slot.
    base: Cell<u64>,
    fresh: List<Timer>,
    /// A bit for each slot that may hold a timer. A disarmed timer leaves its bit behind.
    occupied: [Cell<usize>; WORDS],
    slots: [List<Timer>; SLOTS],
}

impl<const DIGIT_BITS: u32, const SLOTS: usize, const WORDS: usize>
    Wheel<DIGIT_BITS, SLOTS, WORDS>
{
    /// Digit one has a level's first slot: a later deadline has a greater digit, so none has zero.
    const LEVEL_SLOTS: usize = ((1usize << DIGIT_BITS) - 1).next_power_of_two();
    /// The slot for all that is beyond the last level.
    const BEYOND: usize = SLOTS - 1;
    /// The bits of a deadline that the levels cover.
    const REACH: u32 = Self::BEYOND.div_ceil(Self::LEVEL_SLOTS) as u32 * DIGIT_BITS;

    pub const fn new() -> Self {
        const { assert!(Self::REACH < usize::BITS) };
        Self {
            base: Cell::new(0),
            fresh: List::new(),
            occupied: [const { Cell::new(0) }; WORDS],
            slots: [const { List::new() }; SLOTS],
        }
    }

    /// Readies an empty wheel for another clock.
    pub fn reset(&self) {
        self.base.set(0);
    }

    /// # Safety
    /// `timer` is not armed, and stays put until it fires or is disarmed.
    #[inline]
    pub unsafe fn arm(&self, timer: &Timer) {
        // SAFETY: as the caller promises.
        unsafe { timer.join(&self.fresh) };
    }

    /// Removes and fires the timers that are due, earliest first, and equal ones in the order armed.
    /// Time never goes back, so with `Instant::ZERO` this only sorts.
    ///
    /// Returns a time after `now` that is not after any deadline left, or `None` if none is left.
    #[inline]
    pub fn expire(&self, now: Instant, mut fire: impl FnMut(&Timer)) -> Option<Instant> {
        let now = now.as_micros().max(self.base.get());
        let mut unsorted = &self.fresh;
        loop {
            // The first round sorts the new timers; each later one sorts a slot that was reached.
            let base = self.base.get();
            while let Some(timer) = unsorted.pop_front() {
                if timer.deadline.as_micros() > base {
                    self.place(timer, base);
                } else {
                    timer.list.set(None);
                    fire(timer);
                }
            }
            let Some(slot) = self.first_slot() else {
                self.base.set(now);
                return None;
            };
            unsorted = &self.slots[slot.min(Self::BEYOND)];
            let start = self.start_of(slot);
            // Some of those beyond may go back there, so the base must pass the earliest of them.
            let is_thorough = SLOTS == 1 || (slot == Self::BEYOND && start <= now);
            let earliest = Self::earliest_in(unsorted, is_thorough).unwrap_or(start);
            self.base.set(earliest.min(now));
            if (if SLOTS == 1 { earliest } else { start }) > now {
                return Some(Instant::from_micros(earliest));
            }
            if slot == Self::BEYOND {
                while let Some(timer) = unsorted.pop_front() {
                    // SAFETY: the timer is armed, and has just left its list.
                    unsafe { self.arm(timer) };
                }
                unsorted = &self.fresh;
            }
        }
    }

    #[inline]
    fn place(&self, timer: &Timer, base: u64) {
        let deadline = timer.deadline.as_micros();
        let mut slot = Self::BEYOND;
        if SLOTS > 1 && (deadline ^ base) >> Self::REACH == 0 {
            let level = crate::arch::highest_digit((deadline ^ base) as usize, DIGIT_BITS);
            let digit = (deadline as usize >> (level * DIGIT_BITS)).wrapping_sub(1);
            slot = slot.min(level as usize * Self::LEVEL_SLOTS + digit % Self::LEVEL_SLOTS);
        }
        if SLOTS > 1 && self.slots[slot].is_empty() {
            self.occupied[slot / WORD].set(self.occupied[slot / WORD].get() | 1 << (slot % WORD));
        }
        // SAFETY: the timer is armed, and has just left its list.
        unsafe { timer.join(&self.slots[slot]) };
    }

    #[inline]
    fn first_slot(&self) -> Option<usize> {
        if SLOTS == 1 {
            return (!self.slots[0].is_empty()).then_some(0);
        }
        for (index, word) in self.occupied.iter().enumerate() {
            while word.get() != 0 {
                let slot = index * WORD + word.get().trailing_zeros() as usize;
                if self.slots.get(slot).is_some_and(|timers| !timers.is_empty()) {
                    return Some(slot);
                }
                word.set(word.get() & (word.get() - 1));
            }
        }
        None
    }

    /// The earliest deadline that `slot` can hold.
    #[inline]
    fn start_of(&self, slot: usize) -> u64 {
        let base = self.base.get();
        if slot == Self::BEYOND {
            return (base | ((1 << Self::REACH) - 1)) + 1;
        }
        let unit = 1usize << ((slot / Self::LEVEL_SLOTS) as u32 * DIGIT_BITS);
        let digit = slot % Self::LEVEL_SLOTS + 1;
        base & !(((unit << DIGIT_BITS) - 1) as u64) | (digit * unit) as u64
    }

    /// Spares a lone sleeper an alarm and a move for each level. Unless thorough, it may give up.
    #[inline]
    fn earliest_in(slot: &List<Timer>, is_thorough: bool) -> Option<u64> {
        // SAFETY: nothing is removed meanwhile.
        let mut timers = unsafe { slot.iter() }.enumerate();
        timers.try_fold(u64::MAX, |earliest, (seen, timer)| {
            (is_thorough || seen < SCAN_LIMIT).then(|| earliest.min(timer.deadline.as_micros()))
        })
    }
}

#[cfg(test)]
#[path = "../../tests/unit/wheel.rs"]
mod tests;
