//! The floating-point control registers: rounding mode, exception masks, flush to zero.
//!
//! Only C code may change them, so this is a part of `cokern-hooks`, which links to it.

use std::arch::asm;

/// A setting of the control registers, without the flags of exceptions that have occurred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatControl(u64);

#[cfg(target_arch = "x86_64")]
impl FloatControl {
    /// What a process starts with, and Rust code assumes: the x87 control word, then MXCSR.
    pub const DEFAULT: Self = Self(0x037f << 32 | 0x1f80);

    const MXCSR_FLAGS: u32 = 0x3f;

    #[inline(always)]
    fn registers() -> (u16, u32) {
        let mut x87 = std::mem::MaybeUninit::<u16>::uninit();
        let mut sse = std::mem::MaybeUninit::<u32>::uninit();
        // SAFETY: each instruction fills the variable that it is given.
        unsafe {
            asm!(
                "fnstcw [{}]",
                "stmxcsr [{}]",
                in(reg) x87.as_mut_ptr(),
                in(reg) sse.as_mut_ptr(),
                options(nostack, preserves_flags),
            );
            (x87.assume_init(), sse.assume_init())
        }
    }

    /// The setting in force.
    #[inline(always)]
    pub fn read() -> Self {
        let (x87, sse) = Self::registers();
        Self(u64::from(x87) << 32 | u64::from(sse & !Self::MXCSR_FLAGS))
    }

    /// Puts this setting in force.
    ///
    /// # Safety
    ///
    /// Unless it is the default, Rust code does no floating-point arithmetic under it.
    pub unsafe fn write(self) {
        let x87 = (self.0 >> 32) as u16;
        let sse = self.0 as u32 | Self::registers().1 & Self::MXCSR_FLAGS;
        // SAFETY: the values were read from these registers.
        unsafe {
            // An x87 flag that another task has left would trap as soon as it is unmasked.
            if x87 & 0x3f != 0x3f {
                asm!("fnclex", options(nostack));
            }
            asm!("fldcw [{}]", "ldmxcsr [{}]", in(reg) &x87, in(reg) &sse, options(nostack));
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatControl {
    /// What a process starts with, and Rust code assumes.
    pub const DEFAULT: Self = Self(0);

    /// The setting in force.
    #[inline(always)]
    pub fn read() -> Self {
        let fpcr;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack, preserves_flags)) };
        Self(fpcr)
    }

    /// Puts this setting in force.
    ///
    /// # Safety
    ///
    /// Unless it is the default, Rust code does no floating-point arithmetic under it.
    pub unsafe fn write(self) {
        // SAFETY: the value was read from this register.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack, preserves_flags)) };
    }
}
