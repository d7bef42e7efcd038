//! Records go to the defmt log, whatever its level. With no log, turns are still timed.

pub const CAPACITY: usize = if is_on() { 32 } else { 1 };

pub struct Batch;

#[inline]
pub const fn is_on() -> bool {
    cfg!(feature = "defmt")
}

pub fn batch(fill: impl FnOnce(&mut Batch)) {
    fill(&mut Batch);
}

macro_rules! write_line {
    ($batch:ident, $format:literal $(, $argument:expr)*) => {{
        let _ = ($batch $(, $argument)*);
        #[cfg(feature = "defmt")]
        defmt::println!($format $(, $argument)*);
    }};
}

pub(crate) use write_line as line;
