//! Records go to the defmt log, whatever its level.

pub const CAPACITY: usize = 32;

pub struct Batch;

#[inline(always)]
pub fn is_on() -> bool {
    true
}

pub fn batch(fill: impl FnOnce(&mut Batch)) {
    fill(&mut Batch);
}

macro_rules! write_line {
    ($batch:ident, $($line:tt)*) => {{
        let _ = $batch;
        defmt::println!($($line)*)
    }};
}

pub(super) use write_line as line;
