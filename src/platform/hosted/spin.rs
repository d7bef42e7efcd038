//! Spinning for a moment before a sleep, when another thread is about to bring work.
//!
//! Waking a thread costs both threads more than a short wait does. But where the work comes late,
//! or from a thread that needs this core, such a wait is wasted. So it is tried only after another
//! thread has ended a sleep, and each failure doubles the number of those until the next try.

use core::cell::Cell;
use core::hint::spin_loop;
use core::time::Duration;

/// About what a sleeping thread takes to answer. With less, two that wait for each other would
/// never both be awake.
const LONGEST: Duration = Duration::from_micros(20);
const MOST_WAKES_BETWEEN_TRIES: u16 = 256;

pub struct Spin {
    /// How many wakes must come before the next try, and how many have.
    required: Cell<u16>,
    wakes: Cell<u16>,
}

impl Spin {
    pub const fn new() -> Self {
        Self { required: Cell::new(1), wakes: Cell::new(0) }
    }

    /// Another thread has ended a sleep.
    pub fn note_wake(&self) {
        self.wakes.set(self.wakes.get().saturating_add(1));
    }

    #[inline]
    pub fn is_worth_a_try(&self) -> bool {
        // The model checker cannot repeat what depends on the time.
        !cfg!(shuttle) && self.wakes.get() >= self.required.get()
    }

    /// Looks for work every `spacing`, for no longer than `limit`. Returns whether it came.
    pub fn until(
        &self,
        limit: Duration,
        spacing: Duration,
        mut has_work: impl FnMut() -> bool,
    ) -> bool {
        let (start, required) = (std::time::Instant::now(), self.required.get());
        let mut next_look = spacing;
        while let elapsed = start.elapsed()
            && elapsed < limit.min(LONGEST)
        {
            if elapsed >= next_look {
                if has_work() {
                    self.required.set((required - 1).max(1));
                    return true;
                }
                next_look = elapsed + spacing;
            }
            spin_loop();
        }
        self.required.set((required * 2).min(MOST_WAKES_BETWEEN_TRIES));
        self.wakes.set(0);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_that_fail_grow_rare() {
        let spin = Spin::new();
        let gaps = [(); 11].map(|()| {
            let mut wakes = 0;
            while !spin.is_worth_a_try() {
                spin.note_wake();
                wakes += 1;
            }
            assert!(!spin.until(Duration::MAX, Duration::ZERO, || false));
            wakes
        });
        assert_eq!(gaps, [1, 2, 4, 8, 16, 32, 64, 128, 256, 256, 256]);
    }
}
