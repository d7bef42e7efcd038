//! A lock for many readers or one writer.

use crate::error::{Error, Result};
use crate::kernel::{Priority, WaitQueue, WaitReason, scheduler};
use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// A lock for many readers or one writer.
///
/// Tasks are served by priority, then in order of arrival; but after four of one kind have gone
/// ahead of the other kind, that has its turn. So neither kind starves, and a task that reads twice
/// over can deadlock behind a writer. Unlike with a [`Mutex`](super::Mutex), no priority is inherited.
///
/// ```
/// let settings = cokern::sync::RwLock::new(1);
/// cokern::run(|| {
///     *settings.write()? += 1;
///     let (one, other) = (settings.read()?, settings.read()?);
///     assert_eq!(*one + *other, 4);
///     cokern::Result::<()>::Ok(())
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
pub struct RwLock<T: ?Sized> {
    lock: Shares,
    value: UnsafeCell<T>,
}

const MOST_OVERTAKES: u8 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Reader,
    Writer,
}

impl Kind {
    /// How much of the lock it takes.
    fn share(self) -> usize {
        if self == Self::Reader { 1 } else { usize::MAX }
    }

    fn other(self) -> Self {
        if self == Self::Reader { Self::Writer } else { Self::Reader }
    }
}

/// A task's claim to go next.
#[derive(Clone, Copy)]
struct Claim {
    priority: Priority,
    arrival: usize,
}

/// The part that does not depend on `T`.
struct Shares {
    /// The sum of the shares that are taken.
    taken: Cell<usize>,
    arrivals: Cell<usize>,
    /// For each kind: who waits, and how often the other kind has overtaken them since their turn.
    waiters: [WaitQueue<Claim>; 2],
    overtaken: [Cell<u8>; 2],
}

impl Shares {
    #[inline]
    fn take_if_free(&self, kind: Kind) -> bool {
        self.taken.get().checked_add(kind.share()).map(|taken| self.taken.set(taken)).is_some()
    }

    fn first_claim(&self, kind: Kind) -> Option<Claim> {
        self.waiters[kind as usize].peek(|&claim| claim)
    }

    /// Takes a share for `claim`, if one is free and it is not the other kind's turn.
    fn grant(&self, kind: Kind, claim: Claim) -> bool {
        let (own, others) =
            (&self.overtaken[kind as usize], &self.overtaken[kind.other() as usize]);
        let rival = self.first_claim(kind.other());
        let overtakes = rival.is_some_and(|rival| {
            (claim.arrival.wrapping_sub(rival.arrival) as isize).is_positive()
        });
        let goes_first = rival.is_none_or(|rival| match overtakes {
            true => claim.priority > rival.priority && others.get() < MOST_OVERTAKES,
            false => claim.priority >= rival.priority || own.get() >= MOST_OVERTAKES,
        });
        let is_granted = goes_first && self.take_if_free(kind);
        if is_granted {
            own.set(0);
            others.set(others.get() + u8::from(overtakes));
        }
        is_granted
    }

    /// Wakes the waiters whose turn has come.
    fn admit(&self) {
        let has_turn = |&kind: &Kind| self.first_claim(kind).is_some_and(|it| self.grant(kind, it));
        while let Some(kind) = [Kind::Reader, Kind::Writer].into_iter().find(has_turn) {
            self.waiters[kind as usize].wake_one();
        }
    }

    #[inline]
    fn has_waiters(&self) -> bool {
        !self.waiters.iter().all(WaitQueue::is_empty)
    }

    #[inline]
    fn try_take(&self, kind: Kind) -> Result<Held<'_>> {
        let is_taken = !self.has_waiters() && self.take_if_free(kind);
        is_taken.then(|| Held { lock: self, kind }).ok_or(Error::WouldBlock)
    }

    #[inline]
    fn take(&self, kind: Kind) -> Result<Held<'_>> {
        self.try_take(kind).or_else(|_| {
            let arrival = self.arrivals.replace(self.arrivals.get().wrapping_add(1));
            let claim = Claim { priority: scheduler().task().priority(), arrival };
            if !self.grant(kind, claim) {
                let waiters = &self.waiters[kind as usize];
                // A waiter that gives up may have been holding the other kind back.
                let observe = |has_joined: bool| _ = (!has_joined).then(|| self.admit());
                waiters.wait_observed(WaitReason::RwLock, &claim, observe)?;
            }
            Ok(Held { lock: self, kind })
        })
    }
}

struct Held<'a> {
    lock: &'a Shares,
    kind: Kind,
}

impl Drop for Held<'_> {
    #[inline]
    fn drop(&mut self) {
        self.lock.taken.set(self.lock.taken.get() - self.kind.share());
        if self.lock.has_waiters() {
            self.lock.admit();
        }
    }
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self {
            lock: Shares {
                taken: Cell::new(0),
                arrivals: Cell::new(0),
                waiters: [WaitQueue::new(), WaitQueue::new()],
                overtaken: [Cell::new(0), Cell::new(0)],
            },
            value: UnsafeCell::new(value),
        }
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading, waiting its turn if need be. If that is interrupted, nothing was taken.
    #[inline]
    pub fn read(&self) -> Result<RwLockReadGuard<'_, T>> {
        self.lock.take(Kind::Reader).map(|held| self.reading(held))
    }

    /// Locks for writing, waiting its turn if need be. If that is interrupted, nothing was taken.
    #[inline]
    pub fn write(&self) -> Result<RwLockWriteGuard<'_, T>> {
        self.lock.take(Kind::Writer).map(|held| self.writing(held))
    }

    /// Locks for reading, or fails with `WouldBlock`.
    pub fn try_read(&self) -> Result<RwLockReadGuard<'_, T>> {
        self.lock.try_take(Kind::Reader).map(|held| self.reading(held))
    }

    /// Locks for writing, or fails with `WouldBlock`.
    pub fn try_write(&self) -> Result<RwLockWriteGuard<'_, T>> {
        self.lock.try_take(Kind::Writer).map(|held| self.writing(held))
    }

    /// The value, which needs no lock through a unique reference.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    fn reading<'a>(&'a self, held: Held<'a>) -> RwLockReadGuard<'a, T> {
        // SAFETY: a pointer from a reference is not null.
        let value = unsafe { NonNull::new_unchecked(self.value.get()) };
        RwLockReadGuard { _held: held, value, borrow: PhantomData }
    }

    fn writing<'a>(&'a self, held: Held<'a>) -> RwLockWriteGuard<'a, T> {
        RwLockWriteGuard(self.reading(held), PhantomData)
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// Shared access to the value of an [`RwLock`]. Dropping it unlocks.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    _held: Held<'a>,
    /// Not a reference, which would have to stay valid while the guard is being dropped.
    value: NonNull<T>,
    borrow: PhantomData<&'a T>,
}

/// Sole access to the value of an [`RwLock`]. Dropping it unlocks.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct RwLockWriteGuard<'a, T: ?Sized>(RwLockReadGuard<'a, T>, PhantomData<&'a mut T>);

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: while a share is held, no other guard writes.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the whole lock.
        unsafe { self.0.value.as_mut() }
    }
}
