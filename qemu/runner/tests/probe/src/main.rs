//! Logs, prompts with `>` on its console, and reads one key: a digit exits with that status and
//! `r` resets the machine. Given no key, it hangs.

#![no_std]
#![no_main]

#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(include_str!("x86.s"));

#[cfg(not(target_arch = "x86_64"))]
mod mcu;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
