//! Valgrind's client request on x86_64.

/// Gives Valgrind a request and its arguments, and returns the answer: zero without Valgrind.
pub fn ask_valgrind(request: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: the rotations add up to two whole turns, so a processor changes only the flags.
    // Valgrind spots the sequence, and changes only its own records and the answer.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request, inout("rdx") answer, options(nostack),
        );
    }
    answer
}
