//! The least that reaches Rust: a PVH note, and one page table that maps the first 2 MiB.
//!
//! ```text
//! | ... boot stack | firmware | image ... | stack memory |
//! 0          0x80000          1M     0x1c0000            2M
//! ```
//!
//! There is no interrupt table, so any fault resets the machine.
use core::{arch::global_asm, mem::MaybeUninit, ptr};
use x86_64::instructions::tlb;

pub const STACK_MEMORY: *mut [MaybeUninit<u8>] =
    ptr::slice_from_raw_parts_mut(0x1c_0000 as *mut _, 0x4_0000);

/// The four levels, from the top.
#[repr(align(4096))]
struct Tables([[u64; 512]; 4]);

static mut TABLES: Tables = Tables([[0; 512]; 4]);

global_asm!(
    r#"
.section .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad start

.section .rodata.segments, "a"
.balign 8
2:  .word 15                    # the null descriptor has room for the table's own pointer
    .long 2b
    .word 0
    .quad 0x00af9b000000ffff

.section .text.start, "ax"
.code32
.global start
start:
.irp level, 0, 0x1000, 0x2000
    movl ${tables} + \level + 0x1003, {tables} + \level
.endr
    mov $511, %ecx              # every page but the first
3:  imul $4096, %ecx, %eax
    or $3, %al
    mov %eax, {tables} + 0x3000(,%ecx,8)
    loop 3b

    lgdt 2b
    mov $0xc0000080, %ecx       # EFER: long mode
    mov $0x100, %eax
    xor %edx, %edx
    wrmsr
    mov $0x20, %ecx
    mov %ecx, %cr4
    mov ${tables}, %ecx
    mov %ecx, %cr3
    mov $0x80000011, %ecx
    mov %ecx, %cr0
    ljmp $8, $4f

.code64
4:  mov $0x80000, %esp
    mov $0xff, %al              # no device may interrupt, though the kernel wants the flag set
    out %al, $0x21
    sti
    call {main}
"#,
    tables = sym TABLES,
    main = sym crate::main,
    options(att_syntax),
);

/// Makes the kernel's guard pages fault.
pub fn unmap(start: *mut u8, length: usize) -> cokern::Result<()> {
    for page in start.addr() / 4096..(start.addr() + length) / 4096 {
        // SAFETY: the kernel calls this in a critical section, for pages that nothing may touch.
        unsafe { (&raw mut TABLES.0[3][page]).write_volatile(0) };
    }
    tlb::flush_all();
    Ok(())
}
