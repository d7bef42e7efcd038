//! What the kernel uses on Linux: a scheduler for each thread, polling, and unwinding.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicIsize, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

pub mod background;
pub mod heartbeat;
mod memory;
mod panics;
mod unwinding;
pub mod valgrind;

pub use memory::{avoid_huge_pages, discard_pages, install_guard, map, unmap};
pub use panics::{Panic, catch, discard, is_unwinding, resume};
pub use unwinding::without_unwinding;

/// The kernel guards stacks by itself here.
pub fn guard_with(_unmap: fn(*mut u8, usize) -> crate::error::Result<()>) {}

/// Defines a function that returns this thread's instance of a type.
macro_rules! per_scheduler {
    ($visibility:vis fn $name:ident() -> $type:ty = $initial:expr) => {
        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            std::thread_local!(static SCHEDULER: $type = const { $initial });
            const { assert!(!core::mem::needs_drop::<$type>()) };
            // SAFETY: with no destructor it lasts as long as the thread, and it is not `Sync`, so
            // the reference stays on the thread. Unlike `with`, this inlines at opt-level "s".
            unsafe { &*SCHEDULER.try_with(core::ptr::from_ref).unwrap_unchecked() }
        }
    };
}

/// Logs an error. The format must suit both defmt and core.
macro_rules! report {
    ($($line:tt)*) => {
        // `eprintln!` is what the test harness captures, but it panics if stderr is closed.
        drop($crate::env::catch(|| std::eprintln!($($line)*)))
    };
}

pub(crate) use {per_scheduler, report};

/// The one word that a switch tests: the switches left until the port is polled.
/// Whatever is unusual empties it.
pub struct Attention {
    /// It starts at zero, so a call with no scheduler takes the checked path. The heartbeat may
    /// empty it from another thread; if that is overwritten, so be it until the next beat.
    pub budget: AtomicIsize,
    /// What was left when it was raised.
    set_aside: Cell<isize>,
}

impl Attention {
    pub const fn new() -> Self {
        Self { budget: AtomicIsize::new(0), set_aside: Cell::new(0) }
    }

    #[inline(always)]
    fn left(&self) -> isize {
        self.budget.load(Ordering::Relaxed)
    }

    /// Spends one switch, and says whether the caller may make it with no further thought.
    #[inline(always)]
    pub fn permits_switch(&self) -> bool {
        let left = self.left().wrapping_sub(1);
        self.budget.store(left, Ordering::Relaxed);
        left > 0 && !is_unwinding()
    }

    /// Whether the switch just refused was refused only because the budget ran out. After a raise
    /// it would be below zero.
    #[inline]
    pub fn is_merely_spent(&self) -> bool {
        self.left() == 0 && self.set_aside.get() == 0 && !is_unwinding()
    }

    #[inline]
    pub fn raise(&self) {
        if self.left() > 0 {
            self.set_aside.set(self.left());
            self.budget.store(-1, Ordering::Relaxed);
        }
    }

    /// Raises it, and has the port polled.
    #[inline]
    pub fn ring(&self) {
        self.refill(-1);
    }

    /// Lowers it, before its causes are looked at. Returns whether to poll the port.
    #[inline]
    pub fn lower(&self) -> bool {
        self.refill(self.left() + self.set_aside.get());
        self.left() <= 0
    }

    #[inline]
    pub fn refill(&self, switches: isize) {
        self.budget.store(switches, Ordering::Relaxed);
        self.set_aside.set(0);
    }
}

/// Guards state that is shared with other threads. It stands in for a critical section, whose
/// one global lock would make every thread wait for every other.
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        action(&self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Says which scheduler's live task a control block holds, if any. Any thread may ask.
pub struct Home(AtomicUsize);

impl Home {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline(always)]
    pub fn set<S>(&self, scheduler: Option<&S>) {
        let address = scheduler.map_or(0, |scheduler| ptr::from_ref(scheduler).addr());
        self.0.store(address, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn is<S>(&self, scheduler: &S) -> bool {
        self.0.load(Ordering::Relaxed) == ptr::from_ref(scheduler).addr()
    }
}
