//! What the Cortex-M boards share.

#[cfg_attr(machine = "microbit", path = "microbit.rs")]
#[cfg_attr(not(machine = "microbit"), path = "mps2.rs")]
mod timer;

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use cortex_m_rt::{ExceptionFrame, exception};

pub use cokern::ports::cortex_m::SysTick as Port;
pub use cortex_m_rt::entry;

/// A Thumb address in the device region, which is never executable.
pub const NO_CODE: usize = 0xA000_0001;

#[derive(Clone, Copy)]
struct Timer;

// SAFETY: it is a valid interrupt, and always the same.
unsafe impl InterruptNumber for Timer {
    fn number(self) -> u16 {
        timer::INTERRUPT
    }
}

/// Starts the board's port.
pub fn port() -> Port {
    // SAFETY: nothing relies on this interrupt's mask or priority.
    unsafe {
        // Below SysTick's, so that the tests meet nested handlers.
        cortex_m::Peripherals::steal().NVIC.set_priority(Timer, 0x80);
        NVIC::unmask(Timer);
    }
    cokern::systick_port!(timer::HZ)
}

/// Whether the caller holds interrupts off.
pub fn interrupts_are_masked() -> bool {
    cortex_m::register::primask::read().is_inactive()
}

/// Raises a fault that is no overflow.
pub fn undefined_instruction() {
    cortex_m::asm::udf()
}

/// Takes one interrupt with the stack pointer at `pointer`, which is below the caller's frames.
pub fn wait_with_stack_pointer(pointer: usize) {
    // SAFETY: nothing there is in use, and the stack pointer is put back.
    unsafe {
        core::arch::asm!("mov {0}, sp", "mov sp, {1}", "wfi", "isb", "mov sp, {0}", out(reg) _, in(reg) pointer);
    }
}

pub fn start_timer(nanos: u64) {
    timer::stop();
    NVIC::unpend(Timer);
    let ticks = (nanos * u64::from(timer::HZ / 1_000_000)).div_ceil(1000);
    timer::start(u32::try_from(ticks.max(1)).expect("a delay that fits the timer"));
}

fn write(offset: usize, value: u32) {
    // SAFETY: the timer's registers belong to this module.
    unsafe { ((timer::BASE + offset) as *mut u32).write_volatile(value) };
}

#[exception]
unsafe fn DefaultHandler(interrupt: i16) {
    assert_eq!(interrupt, timer::INTERRUPT as i16, "unexpected exception");
    timer::stop();
    crate::timer_expired();
}

#[exception]
unsafe fn HardFault(_: &ExceptionFrame) -> ! {
    cokern::ports::cortex_m::report_overflow();
    crate::faulted()
}

/// Where the handlers' stack starts. A task must call this.
pub fn handler_stack_top() -> usize {
    cortex_m::register::msp::read() as usize
}
