//! The kernel's arbitrary choices. They are apart from the scheduler, so that a firmware which
//! makes none keeps nothing for them.

use crate::env;
use core::cell::Cell;

pub struct Dice {
    /// The state of the generator behind `random`.
    seed: Cell<u32>,
    /// The state behind `next_fraction`.
    fraction: Cell<u32>,
}

env::per_scheduler!(pub fn dice() -> Dice = Dice { seed: Cell::new(0), fraction: Cell::new(0) });

impl Dice {
    #[inline(always)]
    pub fn reset(&self, seed: u32) {
        self.seed.set(seed);
        self.fraction.set(seed);
    }

    /// A fraction, in 32 binary places. Steps of the golden ratio spread evenly, even for a caller
    /// that sees only every n-th; and unlike random ones, the branches on them can be predicted.
    #[inline(always)]
    pub fn next_fraction(&self) -> u32 {
        self.fraction.replace(self.fraction.get().wrapping_add(0x9E37_79B9))
    }

    /// A number below `bound`. Each run draws the same ones, so that a simulation repeats.
    #[cfg(feature = "std")]
    pub fn random(&self, bound: usize) -> usize {
        // A linear congruential generator, of which only the high bits are used.
        let seed = self.seed.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.seed.set(seed);
        ((seed >> 16) as usize * bound) >> 16
    }
}
