//! High-water marks.
//!
//! A stack starts as zeros, so its mark is its lowest word that is not zero. Nothing is painted,
//! and a program that never asks pays nothing.

use super::{Slot, StackHost, StackPool};
use crate::kernel::platform::Native;
use core::ops::{ControlFlow, Range};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use portable_atomic::AtomicUsize;

const WORD: usize = size_of::<usize>();

/// Whether a stack is cleared for each new user, so that a mark belongs to one task.
const RENEWS: bool = cfg!(feature = "trace");

const MAY_CLEAR: usize = (RENEWS || Native::CLEARS_STACKS) as usize;

/// The highest of a pool's marks that have been cleared. If none ever is, it takes no room.
pub struct Cleared([AtomicUsize; MAY_CLEAR]);

impl Cleared {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; MAY_CLEAR])
    }
}

/// The lowest word of `words` that is not zero.
///
/// # Safety
/// They are readable for ever.
unsafe fn lowest_written(words: Range<usize>) -> Option<usize> {
    // SAFETY: as the caller promises. The words may be dead frames, or changing on another
    // thread, so they are read as a device's would be, and serve only for a number in a report.
    let read = |address| unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() };
    let mut address = words.start;
    while address < words.end && read(address) == 0 {
        address += WORD;
    }
    (address < words.end).then_some(address)
}

/// # Safety
/// The memory is aligned to a word, and nothing is using it.
pub unsafe fn clear(memory: Range<*mut u8>) {
    let _ = Native::visit_touched(memory.start.expose_provenance()..memory.end.addr(), |part| {
        // SAFETY: the memory is the caller's.
        unsafe {
            if let Some(lowest) = lowest_written(part.clone()) {
                memory.start.with_addr(lowest).write_bytes(0, part.end - lowest);
            }
        }
        ControlFlow::<()>::Continue(())
    });
}

impl Slot {
    /// The most of its stack that has been in use, in bytes. Any context may ask.
    pub(crate) fn stack_used(&self) -> usize {
        let stack = self.stack();
        let (limit, top) = (stack.limit.expose_provenance(), stack.top.addr());
        // SAFETY: stacks are never freed.
        let lowest =
            Native::visit_touched(limit..top, |part| match unsafe { lowest_written(part) } {
                Some(address) => ControlFlow::Break(address),
                None => ControlFlow::Continue(()),
            });
        top - lowest.break_value().unwrap_or(top)
    }

    /// Adds its mark to the pool's, before the stack is cleared. Returns the mark.
    pub(crate) fn keep_mark(&self) -> usize {
        let mark = self.stack_used();
        self.pool.state.cleared.0.iter().for_each(|highest| _ = highest.fetch_max(mark, Relaxed));
        mark
    }

    /// Readies the stack for a new user.
    ///
    /// # Safety
    /// The caller has just taken the slot.
    #[inline(always)]
    pub(super) unsafe fn renew(&self) {
        if RENEWS {
            let (stack, used) = (self.stack(), self.keep_mark());
            // SAFETY: the caller has not begun to use the stack.
            unsafe { clear(stack.top.sub(used)..stack.top) };
        }
        Native::note_taken(self);
    }
}

impl StackPool {
    /// The most bytes that have ever been in use on any one of its stacks.
    ///
    /// It reads each stack that has been used, but on Linux no page that has not been touched.
    pub fn stack_used(&'static self) -> usize {
        let pool = Native::stand_in(self);
        let present = pool.slots().map(Slot::stack_used);
        let cleared = pool.state.cleared.0.iter().map(|mark| mark.load(Relaxed));
        present.chain(cleared).max().unwrap_or(0)
    }
}
