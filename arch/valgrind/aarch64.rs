//! Valgrind's client request on AArch64.

/// Gives Valgrind a request and its arguments, and returns the answer: zero without Valgrind.
pub fn ask_valgrind(request: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: the rotations add up to two whole turns, so a processor changes nothing.
    // Valgrind spots the sequence, and changes only its own records and the answer.
    unsafe {
        core::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") request, inout("x3") answer, options(nostack),
        );
    }
    answer
}
