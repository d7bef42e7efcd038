//! The descriptor tables, and the way in to every interrupt and exception.
use crate::{
    apic::{FIRST_LINE_VECTOR, Local, SPURIOUS_VECTOR, TIMER_VECTOR},
    fault, interrupt, stack,
};
use core::arch::global_asm;
use static_cell::StaticCell;
use x86_64::{
    VirtAddr,
    instructions::tables::{lidt, load_tss},
    registers::segmentation::{CS, Segment},
    structures::{
        DescriptorTablePointer,
        gdt::{Descriptor, GlobalDescriptorTable},
        idt::{Entry, HandlerFunc},
        tss::TaskStateSegment,
    },
};

const VECTORS: usize = SPURIOUS_VECTOR + 1;
const STUB_SIZE: usize = 16;

// The processor moves to the vector's own stack and pushes a frame there, so nothing lands on a
// task's stack, even in the middle of a switch. Each stub then notes its vector:
//
//   an interrupt                       an exception
//   | ss rsp rflags cs rip |           | ss rsp rflags cs rip |
//   | rdi                  |           | error code, or 0     | <- the second argument
//   | 8 scratch registers  | <- rsp, aligned to 16 bytes
//
// The target has no floating-point or vector registers to save. An exception never returns.
global_asm!(
    r#"
.pushsection .text.cokern_x86_stubs, "ax"
.balign {stub_size}
.global cokern_x86_stubs
cokern_x86_stubs:
.set .Lvector, 0
.rept {vectors}
  .balign {stub_size}
  .if .Lvector >= {first_interrupt}
    push %rdi
    mov $.Lvector, %edi
    jmp 3f
  .else
    .if ((0x60227d00 >> .Lvector) & 1) == 0    # the exceptions that push an error code
      push $0
    .endif
    mov $.Lvector, %edi
    jmp 2f
  .endif
  .set .Lvector, .Lvector + 1
.endr

2:  mov %rsp, %rsi
    and $-16, %rsp
    cld
    call {exception}

3:
.irp register, rax, rcx, rdx, rsi, r8, r9, r10, r11
    push %\register
.endr
    cld
    call {interrupt}
.irp register, r11, r10, r9, r8, rsi, rdx, rcx, rax, rdi
    pop %\register
.endr
    iretq
.popsection
"#,
    stub_size = const STUB_SIZE,
    vectors = const VECTORS,
    first_interrupt = const FIRST_LINE_VECTOR,
    exception = sym fault::exception,
    interrupt = sym on_interrupt,
    options(att_syntax),
);

unsafe extern "C" {
    static cokern_x86_stubs: u8;
}

extern "C" fn on_interrupt(vector: usize) {
    match vector {
        SPURIOUS_VECTOR => return,
        TIMER_VECTOR => cokern::port::alarm(),
        _ => interrupt::dispatch(vector - FIRST_LINE_VECTOR),
    }
    Local::EndOfInterrupt.write(0);
}

pub fn init() {
    static TASK_STATE: StaticCell<TaskStateSegment> = StaticCell::new();
    static SEGMENTS: StaticCell<GlobalDescriptorTable> = StaticCell::new();
    static GATES: StaticCell<[Entry<HandlerFunc>; VECTORS]> = StaticCell::new();

    let task_state = TASK_STATE.init(TaskStateSegment::new());
    task_state.interrupt_stack_table[0] = VirtAddr::new(stack::EXCEPTION.top() as u64);
    task_state.interrupt_stack_table[1] = VirtAddr::new(stack::HANDLER.top() as u64);

    let segments = SEGMENTS.init(GlobalDescriptorTable::new());
    let code = segments.append(Descriptor::kernel_code_segment());
    let task_state = segments.append(Descriptor::tss_segment(task_state));
    segments.load();
    // SAFETY: both selectors are of the table just loaded.
    unsafe {
        CS::set_reg(code);
        load_tss(task_state);
    }

    let gates = GATES.init([Entry::missing(); VECTORS]);
    for (vector, gate) in gates.iter_mut().enumerate() {
        let stub = VirtAddr::from_ptr(&raw const cokern_x86_stubs) + (vector * STUB_SIZE) as u64;
        // SAFETY: the stub is this vector's. Its stack is free: the gate masks interrupts, and
        // an exception inside another abandons the first.
        unsafe {
            gate.set_handler_addr(stub).set_stack_index((vector >= FIRST_LINE_VECTOR).into())
        };
    }
    let limit = size_of_val(gates) as u16 - 1;
    // SAFETY: the table is complete and static.
    unsafe { lidt(&DescriptorTablePointer { limit, base: VirtAddr::from_ptr(gates) }) };
}
