//! With neither `std` nor `defmt`, records have nowhere to go. Turns are still timed.

pub const CAPACITY: usize = 1;

pub struct Batch;

#[inline(always)]
pub fn is_on() -> bool {
    false
}

pub fn batch(_fill: impl FnOnce(&mut Batch)) {}

macro_rules! drop_line {
    ($batch:ident, $format:literal $(, $argument:expr)*) => {{
        let _ = ($batch $(, $argument)*);
    }};
}

pub(super) use drop_line as line;
