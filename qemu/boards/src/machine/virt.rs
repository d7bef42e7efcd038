//! RISC-V virt. The second timer is the Goldfish clock's alarm, which needs `-rtc clock=vm`
//! to follow the same time as the machine timer.

use riscv::interrupt::Interrupt;

pub use cokern::ports::riscv::MachineTimer as Port;
pub use riscv_rt::entry;

/// Nothing is mapped here.
pub const NO_CODE: usize = 0x0008_0000;

const TIME_LOW: usize = 0x0010_1000;
const TIME_HIGH: usize = TIME_LOW + 0x04;
const ALARM_LOW: usize = TIME_LOW + 0x08;
const ALARM_HIGH: usize = TIME_LOW + 0x0C;
const ALARM_ENABLE: usize = TIME_LOW + 0x10;
const ALARM_ACKNOWLEDGE: usize = TIME_LOW + 0x1C;
const SOURCE: usize = 11;

const PLIC: usize = 0x0C00_0000;
const PRIORITY: usize = PLIC + 4 * SOURCE;
const ENABLE: usize = PLIC + 0x2000;
const CLAIM: usize = PLIC + 0x20_0004;

fn read(address: usize) -> u32 {
    // SAFETY: these registers belong to this module.
    unsafe { (address as *const u32).read_volatile() }
}

fn write(address: usize, value: u32) {
    // SAFETY: as in `read`.
    unsafe { (address as *mut u32).write_volatile(value) };
}

/// Starts the board's port.
pub fn port() -> Port {
    write(PRIORITY, 1);
    write(ENABLE, 1 << SOURCE);
    write(ALARM_ENABLE, 1);
    // SAFETY: virt has its CLINT there, one hart runs, and this is no critical section.
    unsafe {
        riscv::interrupt::enable_interrupt(Interrupt::MachineExternal);
        cokern::machine_timer_port!(10_000_000, clint = 0x0200_0000)
    }
}

/// Whether the caller holds interrupts off.
pub fn interrupts_are_masked() -> bool {
    !riscv::register::mstatus::read().mie()
}

/// Raises a fault that is no overflow.
pub fn undefined_instruction() {
    // SAFETY: it only traps.
    unsafe { core::arch::asm!("unimp") };
}

/// Takes one interrupt with the stack pointer at `pointer`, which is below the caller's frames.
pub fn wait_with_stack_pointer(pointer: usize) {
    // SAFETY: nothing there is in use, and the stack pointer is put back.
    unsafe {
        core::arch::asm!("mv {0}, sp", "mv sp, {1}", "wfi", "mv sp, {0}", out(reg) _, in(reg) pointer);
    }
}

pub fn start_timer(nanos: u64) {
    // Reading the low half latches the high one, and writing it sets the alarm.
    let alarm = u64::from(read(TIME_LOW)) + (u64::from(read(TIME_HIGH)) << 32) + nanos;
    write(ALARM_HIGH, (alarm >> 32) as u32);
    write(ALARM_LOW, alarm as u32);
}

#[riscv_rt::core_interrupt(Interrupt::MachineExternal)]
fn external() {
    let source = read(CLAIM);
    write(ALARM_ACKNOWLEDGE, 1);
    if source != 0 {
        // The machine timer may preempt it, so that the tests meet nested handlers.
        // SAFETY: this is no critical section, and this source is masked meanwhile.
        unsafe {
            riscv::interrupt::disable_interrupt(Interrupt::MachineExternal);
            write(CLAIM, source);
            riscv::interrupt::nested(crate::timer_expired);
            riscv::interrupt::enable_interrupt(Interrupt::MachineExternal);
        }
    }
}

#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception(_: &riscv_rt::TrapFrame) -> ! {
    crate::faulted()
}

/// Where the handlers' stack starts. A task must call this.
pub fn handler_stack_top() -> usize {
    riscv::register::mscratch::read()
}
