//! A ring whose senders share one lock, and whose receivers share another.
//!
//! Each end publishes its position, and reads the other's only when it has used up what it last
//! saw. So two threads meet once for a run of values, not once for each. A position moves only
//! after its value has, so no call depends on another that is half done.
//!
//! A task that finds the ring empty waits under the lock of the back, where the next value will
//! arrive; and one that finds it full, under that of the front. Each move wakes one.

use crate::atomic::{AtomicBool, AtomicUsize};
use crate::error::{Error, Result, SendError};
use crate::kernel::Latch;
use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

/// Whether the two ends can be in use at once. If not, their one lock orders everything.
const PARALLEL: bool = cfg!(feature = "std");
/// A position hands the slots before it to the other end, and closing publishes the last position.
const PUBLISH: Ordering = if PARALLEL { Release } else { Relaxed };
const OBSERVE: Ordering = if PARALLEL { Acquire } else { Relaxed };

const LINE: usize = 64;
const LINES_AHEAD: usize = 8;

/// A position is twice a slot's index, plus this on every other lap.
const LAP: usize = 1;

#[repr(C)]
struct End {
    /// Written under the lock, where a relaxed load is therefore exact.
    position: AtomicUsize,
    /// The lock, and the tasks that wait for this end to move.
    latch: Latch,
    /// How far this end is known to be free to go. It is used under the lock.
    limit: [Cell<usize>; PARALLEL as usize],
    /// Keeps what follows off this end's cache line. Alignment would make it slow to allocate.
    gap: [u8; LINE * PARALLEL as usize],
}

impl End {
    const fn new() -> Self {
        Self {
            position: AtomicUsize::new(0),
            latch: Latch::new(),
            limit: [const { Cell::new(0) }; PARALLEL as usize],
            gap: [0; LINE * PARALLEL as usize],
        }
    }

    #[inline]
    fn may_pass(&self, position: usize) -> bool {
        self.limit.first().is_some_and(|limit| limit.get() != position)
    }

    #[inline]
    fn may_pass_given(&self, position: usize, limit: usize) -> bool {
        self.limit.first().inspect(|known| known.set(limit));
        limit != position
    }
}

/// All of a ring but its values.
#[repr(C)]
pub struct Ends {
    /// Written under the lock of `back`.
    is_closed: AtomicBool,
    back: End,
    front: End,
}

impl Ends {
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(OBSERVE)
    }

    pub fn close(&self) {
        self.back.latch.lock(|_| self.is_closed.store(true, PUBLISH));
        for end in [&self.back, &self.front] {
            while end.latch.lock(|waiters| waiters.wake_one()) {}
        }
    }
}

/// A task's turn to `push`, or if not `PUSHES` to `pop`.
#[derive(Clone, Copy)]
pub struct Turn<'a, const PUSHES: bool>(pub &'a Ends);

impl<'a, const PUSHES: bool> Turn<'a, PUSHES> {
    /// Where to wait for it.
    #[inline]
    pub fn latch(self) -> &'a Latch {
        if PUSHES { &self.0.front.latch } else { &self.0.back.latch }
    }

    /// Under that latch's lock, only the other end may be seen behind where it is. That can only
    /// make the ring look ready when it is not, which costs a wake too many.
    #[inline]
    pub fn has_come(self) -> bool {
        let difference = self.0.back.position.load(Relaxed) ^ self.0.front.position.load(Relaxed);
        difference != if PUSHES { LAP } else { 0 } || self.0.is_closed()
    }
}

/// Up to `N` values.
#[repr(C)]
pub struct Ring<T, const N: usize> {
    pub ends: Ends,
    /// Those from `front` up to `back` hold values.
    slots: [UnsafeCell<MaybeUninit<T>>; N],
}

// SAFETY: values are only moved in and out, each under the lock of the end that owns its slot.
unsafe impl<T: Send, const N: usize> Sync for Ring<T, N> {}

// No user code runs during a change.
impl<T, const N: usize> UnwindSafe for Ring<T, N> {}
impl<T, const N: usize> RefUnwindSafe for Ring<T, N> {}

impl<T, const N: usize> Ring<T, N> {
    pub const fn new() -> Self {
        const { assert!(N > 0 && N <= usize::MAX / 2, "a remote channel needs room for a value") };
        Self {
            ends: Ends { is_closed: AtomicBool::new(false), back: End::new(), front: End::new() },
            slots: [const { UnsafeCell::new(MaybeUninit::uninit()) }; N],
        }
    }

    #[inline]
    fn slot(&self, position: usize) -> *mut T {
        self.slots.as_ptr().wrapping_add(position / 2).cast_mut().cast()
    }

    #[inline]
    fn after(position: usize) -> usize {
        if position + 2 < 2 * N { position + 2 } else { !position & LAP }
    }

    #[inline]
    fn distance(from: usize, to: usize) -> usize {
        to / 2 + ((to ^ from) & LAP) * N - from / 2
    }

    /// Touches a byte in each of the next cache lines of a run of slots. They then come over from
    /// the other core together, where each would otherwise hold up the release of a lock.
    #[inline(always)]
    fn for_lines(&self, from: usize, to: usize, touch: impl Fn(*mut u8)) {
        if PARALLEL && size_of::<T>() > 0 {
            let step = LINE.div_ceil(size_of::<T>());
            for ahead in (step..Self::distance(from, to)).step_by(step).take(LINES_AHEAD) {
                touch(self.slot((from / 2 + ahead) % N * 2).cast());
            }
        }
    }

    #[inline(always)]
    pub fn push(&self, value: T) -> Result<(), SendError<T>> {
        let Ends { is_closed, back, front } = &self.ends;
        back.latch.lock(|receivers| {
            let position = back.position.load(Relaxed);
            if is_closed.load(Relaxed) {
                return Err(SendError { error: Error::Closed, value });
            }
            if !back.may_pass(position) {
                let limit = front.position.load(OBSERVE) ^ LAP;
                if !back.may_pass_given(position, limit) {
                    return Err(SendError { error: Error::WouldBlock, value });
                }
                // SAFETY: these slots are free, and the lock keeps other senders from them.
                self.for_lines(position, limit, |byte| unsafe { byte.write_volatile(0) });
            }
            // SAFETY: the front has left this slot, and the lock keeps other senders from it.
            unsafe { self.slot(position).write(value) };
            back.position.store(Self::after(position), PUBLISH);
            receivers.wake_one();
            Ok(())
        })
    }

    #[inline(always)]
    pub fn pop(&self) -> Result<T> {
        let Ends { back, front, .. } = &self.ends;
        front.latch.lock(|senders| {
            let position = front.position.load(Relaxed);
            if !front.may_pass(position) {
                // In this order, since a value may be sent just before the close.
                let is_closed = self.ends.is_closed();
                let limit = back.position.load(OBSERVE);
                if !front.may_pass_given(position, limit) {
                    return Err(if is_closed { Error::Closed } else { Error::WouldBlock });
                }
                self.for_lines(position, limit, |byte| crate::arch::prefetch(byte.addr()));
            }
            // SAFETY: the back has filled this slot, and the lock keeps other receivers from it.
            let value = unsafe { self.slot(position).read() };
            front.position.store(Self::after(position), PUBLISH);
            senders.wake_one();
            Ok(value)
        })
    }

    pub fn len(&self) -> usize {
        let Ends { back, front, .. } = &self.ends;
        // With the front held still, this is the length at the moment when the back is read.
        front
            .latch
            .lock(|_| Self::distance(front.position.load(Relaxed), back.position.load(OBSERVE)))
    }
}

impl<T, const N: usize> Drop for Ring<T, N> {
    fn drop(&mut self) {
        while core::mem::needs_drop::<T>() && self.pop().is_ok() {}
    }
}
