//! Critical sections, and state that tasks share with interrupt handlers.
use core::cell::RefCell;
use critical_section::Mutex;
use x86_64::instructions::interrupts;

struct MaskInterrupts;
critical_section::set_impl!(MaskInterrupts);

// SAFETY: only one processor is ever started, so masking its interrupts excludes all other
// code but the fault reports, which never return. `cli` and `sti` are compiler barriers here.
unsafe impl critical_section::Impl for MaskInterrupts {
    unsafe fn acquire() -> bool {
        let enabled = interrupts::are_enabled();
        interrupts::disable();
        enabled
    }

    unsafe fn release(enabled: bool) {
        if enabled {
            interrupts::enable();
        }
    }
}

/// A static that is reached with interrupts masked.
pub struct Global<T>(Mutex<RefCell<T>>);

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(RefCell::new(value)))
    }

    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|section| f(&mut self.0.borrow_ref_mut(section)))
    }
}
