//! The sanitizer's leak check reads all of the statics and the heap, where pools have guards.

use crate::arch::{Context, GUARD};
use crate::pool::StackPool;
use std::sync::Once;

const MADV_GUARD_REMOVE: libc::c_int = 103;

/// The sanitizer asked for its check before `main`, so this comes first.
pub fn open_guards_at_exit() {
    static ONCE: Once = Once::new();
    if Context::is_sanitized() {
        // SAFETY: the handler is a plain function.
        ONCE.call_once(|| _ = unsafe { libc::atexit(open_guards) });
    }
}

/// Makes each guard readable. An overflow writes, so it still faults.
extern "C" fn open_guards() {
    for slot in StackPool::all().flat_map(|pool| pool.slots()) {
        let guard = slot.stack().guard().cast();
        // SAFETY: nothing is kept in a guard, and stacks are never freed.
        unsafe {
            libc::mprotect(guard, GUARD, libc::PROT_READ);
            libc::madvise(guard, GUARD, MADV_GUARD_REMOVE);
        }
    }
}
