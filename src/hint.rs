//! Advice to the optimiser.

/// Whether to have fast paths. Each only shortens a general one, so opt-level "z" drops them.
pub const FAST: bool = !cfg!(tiny);

/// Marks the branch that calls it as the one to lay out of line.
#[cold]
#[inline(always)]
pub fn unlikely() {}
