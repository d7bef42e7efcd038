//! Naming the stack that overflowed.

use super::{Phase, StackPool};
use crate::kernel::{TaskId, scheduler};
use core::fmt::{self, Write};

/// A stack overflow: whose it was, and which size to raise.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Overflow {
    /// The id and the name of the task that was running. A `Coroutine` may run with none.
    pub task: Option<(TaskId, &'static str)>,
    /// The name of the stack's pool.
    pub pool: &'static str,
    /// The size of that pool's stacks, in bytes.
    pub size: usize,
}

/// If `address` is in the guard of a pool's stack, describes that overflow.
///
/// It takes no lock, so a fault handler may call it.
///
/// # Safety
///
/// If it is such a guard, no other thread uses that stack, and the caller has not interrupted a
/// spawn on it. That holds for an address at which an overflow has just faulted.
pub unsafe fn overflow_at(address: usize) -> Option<Overflow> {
    let slot = StackPool::all().flat_map(|pool| pool.slots()).find(|slot| {
        let stack = slot.stack();
        (stack.guard().addr()..stack.limit.addr()).contains(&address)
    })?;
    // In mid-switch the next task is current already, so the stack's own task comes first.
    let is_task = slot.task.is_on(scheduler()) || slot.phase.get() != Phase::Running;
    let task = if is_task { Some(&slot.task) } else { scheduler().current() };
    Some(Overflow {
        task: task.map(|task| (task.id(), task.name())),
        pool: slot.pool.name,
        size: slot.pool.size,
    })
}

/// Panics with the description of the overflow into the guard at `address`, which must be that of
/// a stack that has just run.
#[cfg(any(target_arch = "arm", target_arch = "riscv32", target_arch = "riscv64"))]
#[cold]
pub fn overflowed(address: usize) -> ! {
    /// Looks only when it is printed, so a firmware that prints no panics has no code for it.
    struct At(usize);
    impl fmt::Display for At {
        fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            // SAFETY: a stack that has just run is this core's, and its spawn is over.
            match unsafe { overflow_at(self.0) } {
                Some(overflow) => overflow.fmt(formatter),
                None => formatter.write_str("stack overflow outside any pool"),
            }
        }
    }
    panic!("{}", At(address))
}

impl fmt::Display for Overflow {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some((id, name)) => {
                write!(formatter, "stack overflow in task {id} \"{}\"", Escaped(name))?
            }
            None => write!(formatter, "stack overflow in a coroutine")?,
        }
        let (pool, size) = (Escaped(self.pool), self.size);
        write!(formatter, ": pool {pool} has {size}-byte stacks, raise its size")
    }
}

/// Keeps a name on its line and inside its quotes. `Debug` would too, but it would put Unicode's
/// tables in every firmware that prints its panics.
struct Escaped(&'static str);

impl fmt::Display for Escaped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' => write!(formatter, "\\{character}"),
            // Controls, line separators, and marks that reorder text.
            '\0'..' ' | '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(formatter, "\\u{{{:x}}}", u32::from(character))
            }
            _ => formatter.write_char(character),
        })
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Overflow {
    fn format(&self, formatter: defmt::Formatter<'_>) {
        defmt::Display2Format(self).format(formatter);
    }
}
