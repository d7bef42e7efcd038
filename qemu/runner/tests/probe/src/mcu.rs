//! The probe on mps2-an385 and RISC-V virt, with defmt over semihosting.

use core::arch::{asm, global_asm};

use board::*;

defmt::timestamp!("{=u32:us}", 1_500_000);

#[unsafe(no_mangle)]
extern "C" fn main() {
    defmt::error!("answer {=u8} {=str}", 42, "\x1b[2J");
    defmt::println!("plain");
    match prompt() {
        b'r' => write(RESET.0, RESET.1),
        digit => _ = semihost(SYS_EXIT_EXTENDED, &[APPLICATION_EXIT, usize::from(digit - b'0')]),
    }
    panic!()
}

const SYS_OPEN: usize = 0x01;
const SYS_WRITE: usize = 0x05;
const SYS_EXIT_EXTENDED: usize = 0x20;
const APPLICATION_EXIT: usize = 0x20026;
const OPEN_FOR_WRITING: usize = 4;

#[defmt::global_logger]
struct Logger;

static mut ENCODER: defmt::Encoder = defmt::Encoder::new();

fn encode(step: impl FnOnce(&mut defmt::Encoder)) {
    let encoder = &raw mut ENCODER;
    // SAFETY: there is one thread and no interrupt, and no step logs.
    step(unsafe { &mut *encoder });
}

fn send(bytes: &[u8]) {
    let stdout = semihost(SYS_OPEN, &[c":tt".as_ptr() as usize, OPEN_FOR_WRITING, 3]);
    semihost(SYS_WRITE, &[stdout, bytes.as_ptr() as usize, bytes.len()]);
}

// SAFETY: there is one thread and no interrupt.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        encode(|encoder| encoder.start_frame(send));
    }
    unsafe fn write(bytes: &[u8]) {
        encode(|encoder| encoder.write(bytes, send));
    }
    unsafe fn release() {
        encode(|encoder| encoder.end_frame(send));
    }
    unsafe fn flush() {}
}

fn read(register: usize) -> u32 {
    // SAFETY: only called with the board's registers.
    unsafe { (register as *const u32).read_volatile() }
}

fn write(register: usize, value: u32) {
    // SAFETY: only called with the board's registers.
    unsafe { (register as *mut u32).write_volatile(value) }
}

#[cfg(target_arch = "arm")]
mod board {
    use super::*;

    global_asm!(".section .start, \"a\"", ".global start", "start: .long stack_top, main");

    pub const RESET: (usize, u32) = (0xe000_ed0c, 0x05fa_0004);
    const UART: usize = 0x4000_4000;

    pub fn prompt() -> u8 {
        write(UART + 8, 0b11);
        write(UART, b'>'.into());
        // QEMU looks for waiting input when the data register is read.
        loop {
            if let key @ 1.. = read(UART) as u8 {
                return key;
            }
        }
    }

    pub fn semihost(mut call: usize, block: &[usize]) -> usize {
        // SAFETY: the calls made here only read memory.
        unsafe { asm!("bkpt 0xab", inout("r0") call, in("r1") block.as_ptr()) };
        call
    }
}

#[cfg(not(target_arch = "arm"))]
mod board {
    use super::*;

    global_asm!(".section .start, \"ax\"", ".global start", "start: la sp, stack_top", "j main");

    pub const RESET: (usize, u32) = (0x10_0000, 0x7777);
    const UART: usize = 0x1000_0000;

    pub fn prompt() -> u8 {
        write(UART, b'>'.into());
        loop {
            if let key @ 1.. = read(UART) as u8 {
                return key;
            }
        }
    }

    pub fn semihost(mut call: usize, block: &[usize]) -> usize {
        // SAFETY: the calls made here only read memory.
        unsafe {
            asm!(
                ".balign 16; .option push; .option norvc",
                "slli x0, x0, 0x1f; ebreak; srai x0, x0, 7",
                ".option pop",
                inout("a0") call, in("a1") block.as_ptr(),
            );
        }
        call
    }
}
