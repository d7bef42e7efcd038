//! QEMU's RISC-V virt.

pub use riscv_rt::entry;

/// The frequency of the timer.
pub const HZ: u32 = 10_000_000;
/// The address of the CLINT, whose first word raises the software interrupt.
pub const CLINT: usize = 0x0200_0000;

/// Instructions so far.
#[inline(always)]
pub fn instructions() -> u32 {
    riscv::register::minstret::read() as u32
}

/// Enables the interrupt that `pend` raises.
pub fn enable() {
    // SAFETY: it has a handler.
    unsafe { riscv::register::mie::set_msoft() };
}

#[inline(always)]
pub fn pend() {
    // SAFETY: the board has this register.
    unsafe { (CLINT as *mut u32).write_volatile(1) };
}

#[inline(always)]
pub fn acknowledge() {
    // SAFETY: the board has this register.
    unsafe { (CLINT as *mut u32).write_volatile(0) };
}
