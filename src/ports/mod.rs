//! The ports that come with the kernel.

#[cfg(feature = "std")]
pub(crate) mod linux;
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod sim;

#[cfg(target_arch = "arm")]
pub mod cortex_m;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
pub mod riscv;
