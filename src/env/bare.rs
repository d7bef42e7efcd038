//! What the kernel uses where there is no `std`: one scheduler, interrupts, and no unwinding.

use crate::error::{Error, Result};
use core::cell::Cell;
use core::convert::Infallible;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering, fence};

/// Defines a function that returns the one instance of a type.
macro_rules! per_scheduler {
    ($visibility:vis fn $name:ident() -> $type:ty = $initial:expr) => {
        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            struct Shared($type);
            // SAFETY: from any context but a task's, the kernel touches only atomics; see `Port`.
            unsafe impl Sync for Shared {}
            static SCHEDULER: Shared = Shared($initial);
            &SCHEDULER.0
        }
    };
}

/// Logs an error, if there is a log. The format must suit both defmt and core.
macro_rules! report {
    ($format:literal $(, $argument:expr)* $(,)?) => {{
        #[cfg(feature = "defmt")]
        defmt::error!($format $(, $argument)*);
        #[cfg(not(feature = "defmt"))]
        let _ = || ($($argument,)*);
    }};
}

pub(crate) use {per_scheduler, report};

/// The one word that a switch tests. Whatever is unusual raises it, from any context.
pub struct Attention {
    /// One or zero. It starts at zero, so a call with no scheduler takes the checked path.
    calm: AtomicU8,
    alarm: AtomicBool,
}

impl Attention {
    pub const fn new() -> Self {
        Self { calm: AtomicU8::new(0), alarm: AtomicBool::new(false) }
    }

    /// Whether the caller is a task that may switch with no further thought.
    #[inline(always)]
    pub fn permits_switch(&self) -> bool {
        crate::arch::may_block_if(self.calm.load(Ordering::Relaxed).into())
    }

    #[inline(always)]
    pub fn is_raised(&self) -> bool {
        self.calm.load(Ordering::Relaxed) == 0
    }

    #[inline(always)]
    pub fn raise(&self) {
        self.calm.store(0, Ordering::Release);
    }

    /// Raises it, and has the clock read.
    #[inline(always)]
    pub fn ring(&self) {
        self.alarm.store(true, Ordering::Relaxed);
        self.raise();
    }

    /// Lowers it, before its causes are looked at. Returns whether to read the clock.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn lower(&self) -> bool {
        self.calm.store(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let rang = self.alarm.load(Ordering::Relaxed);
        if rang {
            crate::hint::unlikely();
            self.alarm.store(false, Ordering::Relaxed);
            fence(Ordering::SeqCst);
        }
        rang
    }
}

/// Guards state that is shared with interrupt handlers.
pub struct Lock<T>(T);

// SAFETY: the value is reached only inside a critical section.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        critical_section::with(|_| action(&self.0))
    }
}

/// Says whether a control block holds a live task.
pub struct Home(Cell<bool>);

impl Home {
    pub const fn new() -> Self {
        Self(Cell::new(false))
    }

    #[inline(always)]
    pub fn set<S>(&self, scheduler: Option<&S>) {
        self.0.set(scheduler.is_some());
    }

    #[inline(always)]
    pub fn is<S>(&self, _scheduler: &S) -> bool {
        self.0.get()
    }
}

/// A caught panic. There is none without `std`.
pub type Panic = Infallible;

/// Runs `action`. If this is a no_std library in a program that unwinds, a panic aborts here,
/// since unwinding further would free what other tasks still borrow.
#[inline(always)]
pub fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Panic> {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            panic!("without cokern's `std` feature, a panic cannot unwind out of a task");
        }
    }
    let abort = Abort;
    let value = action();
    core::mem::forget(abort);
    Ok(value)
}

pub fn resume(panic: Panic) -> ! {
    match panic {}
}

pub fn discard(_panic: Panic) {}

#[inline(always)]
pub fn is_unwinding() -> bool {
    false
}

#[inline(always)]
pub fn without_unwinding<T>(action: impl FnOnce() -> T) -> T {
    action()
}

type Unmap = fn(*mut u8, usize) -> Result<()>;

static UNMAP: Lock<Cell<Option<Unmap>>> = Lock::new(Cell::new(None));

pub fn guard_with(unmap: Unmap) {
    UNMAP.with(|hook| hook.set(Some(unmap)));
}

/// Makes the guard below a new stack fault when it is touched.
#[inline]
pub unsafe fn install_guard(guard: *mut u8) -> Result<()> {
    if !crate::arch::PAGED {
        return Ok(());
    }
    UNMAP.with(Cell::get).ok_or(Error::NoGuard)?(guard, crate::arch::GUARD)
}
