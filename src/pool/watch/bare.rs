//! On bare metal, the port's fault handler reports overflows. `hosted.rs` explains these calls.

use crate::stack::Stack;
use core::ops::{ControlFlow, Range};

#[inline(always)]
pub fn thread() {}

#[inline(always)]
pub fn new_stack(_stack: Stack) {}

#[inline(always)]
pub fn reused_stack(_stack: impl FnOnce() -> Stack) {}

#[inline(always)]
pub fn visit_touched<T>(
    memory: Range<usize>,
    mut visit: impl FnMut(Range<usize>) -> ControlFlow<T>,
) -> ControlFlow<T> {
    visit(memory)
}
