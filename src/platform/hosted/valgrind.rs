//! Tells Valgrind about stacks. Without it, these do nothing.

use crate::arch::ask_valgrind;
use core::ops::Range;

const REGISTER_STACK: usize = 0x1501;
const DEREGISTER_STACK: usize = 0x1502;
const CHANGE_MUTING: usize = 0x1801;
const MAKE_UNDEFINED: usize = 0x4D43_0001;

fn ask(request: usize, first: usize, second: usize) -> usize {
    ask_valgrind(&[request, first, second, 0, 0, 0])
}

/// Valgrind's other tools do not answer memcheck's requests.
pub fn is_memcheck() -> bool {
    ask(MAKE_UNDEFINED, 0, 0) != 0
}

/// Has a jump into `stack` taken for a switch, not for a huge frame. Returns its number.
pub fn register_stack(stack: Range<usize>) -> usize {
    ask(REGISTER_STACK, stack.start, stack.end)
}

pub fn deregister_stack(number: usize) {
    ask(DEREGISTER_STACK, number, 0);
}

/// Makes `memory` like a new allocation: it may be written, and holds no values.
#[cold]
pub fn make_undefined(memory: Range<usize>) {
    ask(MAKE_UNDEFINED, memory.start, memory.len());
}

/// Runs `action` with this thread's reports turned off.
pub fn muted<T>(action: impl FnOnce() -> T) -> T {
    ask(CHANGE_MUTING, 1, 0);
    let result = action();
    ask(CHANGE_MUTING, usize::MAX, 0);
    result
}
