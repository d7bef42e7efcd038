//! From the loader's jump to `main`.
use crate::{apic, clock, exit, log, memory, stack, start_info, vectors};
use core::arch::global_asm;

// A PVH loader finds the entry in the note, and jumps there in 32-bit protected mode with
// paging off, no stack, and the address of its start information in ebx.
//
// Long mode needs paging, so the first 4 GiB are mapped to themselves with large pages until
// `memory::init` has built the real tables:
//
//   tables + 0x0000  level 4: one entry
//   tables + 0x1000  level 3: four entries
//   tables + 0x2000  level 2: four tables of 2 MiB pages
global_asm!(
    r#"
.pushsection .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18                      # name size, value size, XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad cokern_x86_start
.popsection

.pushsection .bss.cokern_x86_tables, "aw", @nobits
.balign 4096
.Ltables:
    .skip 6 * 4096
.popsection

.pushsection .rodata.cokern_x86_segments, "a"
.balign 8
.Lsegments:
    .quad 0, 0x00af9b000000ffff         # null, 64-bit code
.Lsegments_pointer:
    .word 15
    .long .Lsegments
.popsection

.pushsection .text.cokern_x86_start, "ax"
.code32
.global cokern_x86_start
cokern_x86_start:
    cld
    movl $.Ltables + 0x1003, .Ltables   # 3 is present and writable
.irp table, 0, 1, 2, 3
    movl $.Ltables + 0x2003 + 0x1000 * \table, .Ltables + 0x1000 + 8 * \table
.endr
    mov $.Ltables + 0x2000, %edi
    mov $0x83, %eax                     # and 0x80 is a large page
2:  mov %eax, (%edi)
    add $8, %edi
    add $0x200000, %eax
    jnc 2b

    mov $.Ltables, %eax
    mov %eax, %cr3
    mov $0x20, %eax                     # physical address extension
    mov %eax, %cr4
    mov $0xc0000080, %ecx               # EFER
    rdmsr
    or $0x900, %eax                     # long mode, no-execute pages
    wrmsr
    mov $0x80010011, %eax               # paging, write protection in ring 0, caches on
    mov %eax, %cr0
    lgdt .Lsegments_pointer
    ljmp $8, $3f

.code64
3:  xor %ebp, %ebp                      # ends a chain of frame pointers
    mov %ebp, %ss                       # long mode needs no data segments
    mov %ebp, %ds
    mov %ebp, %es
    mov ${stack} + {stack_size}, %rsp
    mov %ebx, %edi
    call {start}
.popsection
"#,
    stack = sym stack::BOOT,
    stack_size = const size_of::<stack::Stack<{ stack::BOOT_SIZE }>>(),
    start = sym start,
    options(att_syntax),
);

unsafe extern "Rust" {
    /// Defined by `entry!`.
    safe fn cokern_x86_main() -> u8;
}

unsafe extern "C" fn start(information: usize) -> ! {
    log::init();
    vectors::init();
    // SAFETY: this runs once and first, on the boot tables, with the loader's own pointer.
    unsafe {
        start_info::init(information);
        memory::init();
        cokern::port::guard_stacks_with(memory::unmap);
    }
    apic::init();
    clock::init();
    x86_64::instructions::interrupts::enable();
    exit(cokern_x86_main())
}
