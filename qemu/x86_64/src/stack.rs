//! The runtime's own stacks, each above a guard page.
use core::{cell::UnsafeCell, ops::Range};

pub const PAGE: usize = 4096;

/// `SIZE` bytes of stack above a page that boot leaves unmapped.
#[repr(C, align(4096))]
pub struct Stack<const SIZE: usize>(UnsafeCell<[u8; PAGE]>, UnsafeCell<[u8; SIZE]>);

// SAFETY: Rust code takes only its address.
unsafe impl<const SIZE: usize> Sync for Stack<SIZE> {}

impl<const SIZE: usize> Stack<SIZE> {
    const fn new() -> Self {
        Self(UnsafeCell::new([0; PAGE]), UnsafeCell::new([0; SIZE]))
    }

    pub fn top(&self) -> usize {
        self.1.get() as usize + SIZE
    }

    fn describe(&self, name: &'static str) -> Description {
        let guard = self.0.get() as usize..self.1.get() as usize;
        Description { name, guard, size: SIZE }
    }
}

pub const BOOT_SIZE: usize = 512 * 1024;

/// For `main`, and so for the first task.
pub static BOOT: Stack<BOOT_SIZE> = Stack::new();
/// For interrupt handlers, which do not nest.
pub static HANDLER: Stack<{ 64 * 1024 }> = Stack::new();
/// For the report of an exception: the stack that caused it may be full.
pub static EXCEPTION: Stack<{ 32 * 1024 }> = Stack::new();
/// For the report of a panic, whose formatting may not fit on a task's stack.
pub static PANIC: Stack<{ 32 * 1024 }> = Stack::new();

pub struct Description {
    pub name: &'static str,
    pub guard: Range<usize>,
    pub size: usize,
}

pub fn all() -> [Description; 4] {
    [
        BOOT.describe("boot"),
        HANDLER.describe("interrupt handler"),
        EXCEPTION.describe("exception"),
        PANIC.describe("panic"),
    ]
}
