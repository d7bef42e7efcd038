//! The kernel's arbitrary choices. They are apart from the scheduler, so that a firmware which
//! makes none keeps nothing for them.

use crate::env;
use core::cell::Cell;

pub struct Dice {
    /// The state of the generator behind `random`.
    seed: Cell<u32>,
    /// The count behind `next_turn`.
    turn: Cell<u16>,
}

env::per_scheduler!(pub fn dice() -> Dice = Dice { seed: Cell::new(0), turn: Cell::new(0) });

impl Dice {
    #[inline(always)]
    pub fn reset(&self, seed: u32) {
        self.seed.set(seed);
        self.turn.set(0);
    }

    /// A count that jumps at random now and then. Counting keeps branches predictable, and the
    /// jumps keep a loop from meeting the same remainder for ever.
    #[inline(always)]
    pub fn next_turn(&self) -> usize {
        const RUN: u16 = 64;
        let mut turn = self.turn.get();
        if turn.is_multiple_of(RUN) {
            turn = self.random(1024) as u16 * RUN;
        }
        self.turn.set(turn.wrapping_add(1));
        usize::from(turn % RUN + turn / RUN)
    }

    /// A number below `bound`. Each run draws the same ones, so that a simulation repeats.
    #[inline]
    pub fn random(&self, bound: usize) -> usize {
        // A linear congruential generator, of which only the high bits are used.
        let seed = self.seed.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.seed.set(seed);
        ((seed >> 16) as usize * bound) >> 16
    }
}
