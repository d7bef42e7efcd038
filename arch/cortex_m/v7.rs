//! ARMv7-M: MPU region 7 follows the running task's guard, and region 6 guards the handler
//! stack. A part with no MPU falls back on the canary, at run time, unless the `mpu` feature has
//! left that out.

use super::{Context, Frame, GUARD, away, call_at, mcu, stack_pointer};
use core::arch::asm;

/// Wider than anything that the processor or a switch pushes at once.
#[cfg_attr(target_abi = "eabihf", repr(align(128)))]
#[cfg_attr(not(target_abi = "eabihf"), repr(align(64)))]
pub struct GuardAlignment;

/// SHCSR.MEMFAULTENA.
pub const FAULT_ENABLE: usize = 1 << 16;

/// MPU_RNR and MPU_RBAR. They are saved together, so that code which selects another region
/// never has that region moved by a switch.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Guard {
    region: usize,
    base: usize,
}

#[repr(C)]
struct Mpu {
    features: usize,
    control: usize,
    guard: Guard,
    attributes: usize,
}

const MPU: *mut Mpu = 0xE000_ED90 as *mut Mpu;
const TASK_REGION: usize = 7;
const HANDLER_REGION: usize = 6;
/// Enabled, `GUARD` bytes long, no access, never executed.
const NO_ACCESS: usize = 1 << 28 | (GUARD.ilog2() as usize - 1) << 1 | 1;
/// On, with the default memory map behind the regions.
const ON_WITH_DEFAULT_MAP: usize = 0b101;

/// Stands in for the registers of an absent MPU.
static mut SOFTWARE: Guard = Guard { region: 0, base: 0 };

super::define_start!("strd r2, r3, [r12]");

#[inline(always)]
fn has_mpu() -> bool {
    cfg!(feature = "mpu") || finds_mpu()
}

#[inline(always)]
fn finds_mpu() -> bool {
    // SAFETY: MPU_TYPE exists on every part, and is zero without an MPU.
    unsafe { (&raw const (*MPU).features).read_volatile() != 0 }
}

/// # Safety
/// The memory of that guard is unused, and the caller owns it.
#[inline(always)]
pub unsafe fn new_guard(base: usize) -> Guard {
    if !cfg!(feature = "mpu") {
        // SAFETY: the caller owns the guard, so the region is elsewhere.
        unsafe { mcu::canary::write(base) };
    }
    let region = TASK_REGION;
    Guard { region, base }
}

/// Where the running stack's guard is kept. If that is in memory, checks the canary.
#[cfg_attr(any(not(tiny), feature = "mpu"), inline)]
extern "C" fn checked_guard() -> *mut Guard {
    // SAFETY: only the core that has entered gets here, and only in thread mode.
    unsafe {
        if has_mpu() {
            return &raw mut (*MPU).guard;
        }
        mcu::canary::check(SOFTWARE.base, stack_pointer() - size_of::<Frame>());
    }
    &raw mut SOFTWARE
}

/// # Safety
/// `to` is parked or prepared, and `enter` is in force.
#[inline(always)]
pub unsafe fn switch(from: &Context, to: &Context) {
    // The move needs no barrier: until it lands, the region covers a guard that nobody uses.
    // SAFETY: `swap` preserves what a C function would, but for the FPU.
    unsafe {
        away!("bl {swap}", "strd r2, r3, [r12]", swap = sym swap, in("r0") from, in("r1") to,);
    }
}

/// Returns on the other stack with its guard in r2 and r3, and where to store that in r12.
///
/// # Safety
/// Only `switch` calls it, with the contexts in r0 and r1.
#[unsafe(naked)]
unsafe extern "C" fn swap() {
    core::arch::naked_asm!(
        "ldr r12, 3f",
        "ldrd r2, r3, [r12]",
        ".if {may_lack_mpu}",
        // The registers of an absent MPU read as zero.
        "cbz r3, 2f",
        ".endif",
        "1: push {{r2-r11, lr}}",
        "str sp, [r0]",
        "ldr sp, [r1]",
        "pop {{r2-r11, pc}}",
        ".if {may_lack_mpu}",
        "2: push {{r0-r2, lr}}",
        "bl {checked_guard}",
        "mov r12, r0",
        "pop {{r0-r2, lr}}",
        "ldrd r2, r3, [r12]",
        "b 1b",
        ".endif",
        ".balign 4",
        "3: .word 0xE000ED98",
        checked_guard = sym checked_guard,
        may_lack_mpu = const !cfg!(feature = "mpu") as u8,
    )
}

/// # Safety
/// `place` is the MPU's pair of registers, or what stands in for them.
#[inline(always)]
unsafe fn store(place: *mut Guard, guard: Guard) {
    // SAFETY: the caller vouches for `place`. The region must be selected first.
    unsafe {
        (&raw mut (*place).region).write_volatile(guard.region);
        (&raw mut (*place).base).write_volatile(guard.base);
    }
}

/// # Safety
/// The stack below `top` is unused and has that guard, and `function` can be called with `argument`.
#[inline(always)]
pub unsafe fn call_on(
    top: usize,
    guard: Guard,
    function: unsafe extern "C" fn(*mut ()),
    argument: *mut (),
) {
    let place = checked_guard();
    // SAFETY: each guard goes with its stack.
    unsafe {
        let own = place.read_volatile();
        store(place, guard);
        call_at(top, function, argument);
        store(place, own);
    }
}

/// Points the regions at the guards of the handler stack and of the first task.
///
/// # Safety
/// There is an MPU, and no task but the first is running.
#[inline(always)]
unsafe fn set_regions(attributes: usize) {
    // SAFETY: these two regions are the kernel's.
    let set = |region, base| unsafe {
        store(&raw mut (*MPU).guard, Guard { region, base });
        (&raw mut (*MPU).attributes).write_volatile(attributes);
    };
    set(HANDLER_REGION, mcu::handler_guard());
    set(TASK_REGION, mcu::main_or_handler_guard());
}

/// # Safety
/// Interrupts are masked, no task has started, and `move_stacks` moves thread mode to PSP.
#[inline(always)]
pub unsafe fn enable(move_stacks: impl FnOnce()) {
    assert!(
        !cfg!(feature = "mpu") || finds_mpu(),
        "this part has no MPU: turn the `mpu` feature off"
    );
    move_stacks();
    // SAFETY: only guards lose access, and an MPU that is already on keeps its mode.
    unsafe {
        if !has_mpu() {
            mcu::canary::write(mcu::handler_guard());
            SOFTWARE.base = mcu::main_guard();
        } else {
            set_regions(NO_ACCESS);
            let control = &raw mut (*MPU).control;
            if control.read_volatile() & 1 == 0 {
                control.write_volatile(ON_WITH_DEFAULT_MAP);
            }
            asm!("dsb", "isb", options(nostack, preserves_flags));
        }
    }
}

/// # Safety
/// Interrupts are masked, no task is left, and `move_stacks` moves thread mode back to MSP.
#[inline(always)]
pub unsafe fn disable(move_stacks: impl FnOnce()) {
    if has_mpu() {
        // SAFETY: no task is left. The barrier follows, with the move.
        unsafe { set_regions(0) };
    }
    move_stacks();
}

/// Reports an overflow of the handler stack that no hardware would.
#[inline(always)]
pub fn check_handler_stack() {
    if !has_mpu() && mcu::entered() {
        // SAFETY: it is a guard, and nothing protects it.
        unsafe { mcu::canary::check(mcu::handler_guard(), usize::MAX) };
    }
}

/// Panics if the fault being handled is a stack overflow.
pub fn report_overflow() {
    const STATUS: *const u8 = 0xE000_ED28 as *const u8;
    const ADDRESS: *const usize = 0xE000_ED34 as *const usize;
    const WHILE_STACKING: u8 = 0b11 << 4;
    const ADDRESS_VALID: u8 = 1 << 7;

    // SAFETY: MMFSR, MMFAR and MPU_RBAR have no side effects when read.
    let (status, address, base) = unsafe {
        let base = (&raw const (*MPU).guard.base).read_volatile();
        (STATUS.read_volatile(), ADDRESS.read_volatile(), base)
    };
    // A handler that overflowed leaves this one at the end of the same stack.
    let handlers = mcu::handler_guard();
    let guard = if stack_pointer() < handlers + 2 * GUARD { handlers } else { base & !(GUARD - 1) };
    let in_guard = status & ADDRESS_VALID != 0 && address.wrapping_sub(guard) < GUARD;
    if !mcu::entered() || !in_guard && status & WHILE_STACKING == 0 {
        return;
    }
    // SAFETY: the report needs no guard, and FPU registers may still be owed to this one.
    unsafe { (&raw mut (*MPU).control).write_volatile(0) };
    super::overflowed(guard)
}
