//! Latches for bare metal, whose cost does not depend on how many tasks wait.
//!
//! Each has its own queue of waits, which only the scheduler touches. A raise that finds a task
//! waiting *posts* the latch: it links it into the scheduler's inbox, in a critical section.
//! Only a wait that has not yet left keeps a latch listened to or posted, so it stays put meanwhile.

use crate::sched::{Scheduler, WaitQueue, Waiter, scheduler};
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use critical_section::CriticalSection;

/// One of these three, or for a posted latch, the one posted before it. The first has `END`.
type State = *mut Latch;
const DOWN: State = ptr::null_mut();
const UP: State = ptr::without_provenance_mut(1);
/// Down, and to be posted when it is raised.
const LISTENED_TO: State = ptr::without_provenance_mut(2);
const END: State = ptr::without_provenance_mut(3);

/// A flag that any context may raise, and that one waiting task takes.
pub struct Latch {
    /// It changes only in a critical section.
    state: AtomicPtr<Latch>,
    waits: WaitQueue,
}

// SAFETY: only tasks and the scheduler touch `waits`, and there is one scheduler.
unsafe impl Sync for Latch {}
// SAFETY: a latch that can move has no waits.
unsafe impl Send for Latch {}

impl Latch {
    pub const fn new() -> Self {
        Self { state: AtomicPtr::new(DOWN), waits: WaitQueue::new() }
    }

    #[inline(always)]
    fn set(&self, state: State, _: CriticalSection) {
        self.state.store(state, Relaxed);
    }

    #[inline(always)]
    pub fn raise(&self) {
        critical_section::with(|section| match self.state.load(Relaxed) {
            LISTENED_TO => self.post(section),
            DOWN => self.set(UP, section),
            _ => {}
        });
    }

    #[inline(always)]
    pub fn is_up(&self) -> bool {
        self.state.load(Relaxed) == UP
    }

    #[inline(always)]
    pub fn try_take(&self) -> bool {
        let is_up = || self.state.load(Relaxed) == UP;
        is_up()
            && critical_section::with(|section| is_up().then(|| self.set(DOWN, section))).is_some()
    }

    #[inline(always)]
    fn post(&self, section: CriticalSection) {
        let newest = &scheduler().outside.inbox.newest;
        self.set(newest.load(Relaxed), section);
        newest.store(ptr::from_ref(self).cast_mut(), Relaxed);
        scheduler().attention.raise();
    }

    /// Has a raise, past or to come, post the latch. It must have a wait.
    #[inline(always)]
    fn listen(&self) {
        critical_section::with(|section| match self.state.load(Relaxed) {
            DOWN => self.set(LISTENED_TO, section),
            UP => self.post_late(section),
            _ => {}
        });
    }

    #[cold]
    #[inline(never)]
    fn post_late(&self, section: CriticalSection) {
        self.post(section);
    }

    /// Keeps a raise whose waits have all ended, or else listens again for those that are left.
    #[cold]
    #[inline(never)]
    fn settle(&self, has_woken: bool) {
        if has_woken { self.listen() } else { self.raise() }
    }

    /// For a wait that has ended in another way.
    #[inline(never)]
    fn withdraw(&self) {
        let is_posted = critical_section::with(|section| {
            let state = self.state.load(Relaxed);
            if state == LISTENED_TO && self.waits.is_empty() {
                self.set(DOWN, section);
            }
            state.addr() >= END.addr()
        });
        if is_posted {
            scheduler().deliver_remote_wakes();
        }
    }
}

/// What a wait for a `Latch` needs besides its record.
pub struct Listener;

impl Listener {
    pub const fn new() -> Self {
        Self
    }

    /// Links `waiter`. The caller must be a task, and must park on the record and then call `leave`.
    #[inline(always)]
    pub unsafe fn listen(&self, latch: &Latch, waiter: &Waiter) {
        let listeners = &scheduler().outside.inbox.listeners;
        listeners.set(listeners.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { latch.waits.insert(waiter) };
        latch.listen();
    }

    /// A raise is taken only for the record that wins, so there is nothing to give back.
    #[inline(always)]
    pub fn leave(&self, latch: &Latch, has_won: bool) {
        let listeners = &scheduler().outside.inbox.listeners;
        listeners.set(listeners.get() - 1);
        if !has_won {
            latch.withdraw();
        }
    }
}

/// The scheduler's side of the latches.
pub struct Inbox {
    /// The latch posted last, or `END`. It changes only in a critical section.
    newest: AtomicPtr<Latch>,
    listeners: Cell<usize>,
}

impl Inbox {
    /// All zero, so that the scheduler takes no flash. `open` comes before any use.
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(DOWN), listeners: Cell::new(0) }
    }

    pub fn open(&self) {
        self.newest.store(END, Relaxed);
    }

    #[inline(always)]
    pub fn has_listeners(&self) -> bool {
        self.listeners.get() != 0
    }
}

impl Scheduler {
    #[inline(always)]
    pub(in crate::sched) fn deliver_remote_wakes(&self) {
        let newest = &self.outside.inbox.newest;
        while newest.load(Relaxed) != END {
            let latch = critical_section::with(|section| {
                // SAFETY: only the scheduler empties the inbox, and a wait borrows each latch in it.
                let latch = unsafe { &*newest.load(Relaxed) };
                newest.store(latch.state.load(Relaxed), Relaxed);
                latch.set(DOWN, section);
                latch
            });
            let Some(waiter) = latch.waits.records().first() else {
                latch.settle(false);
                continue;
            };
            // SAFETY: it is in that queue.
            unsafe { latch.waits.wake(waiter) };
            if !latch.waits.is_empty() {
                latch.settle(true);
            }
        }
    }
}
