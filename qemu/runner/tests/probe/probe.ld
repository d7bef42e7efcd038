ENTRY(start)
SECTIONS {
    . = origin;
    .text : { KEEP(*(.start)) *(.text .text.*) }
    .note : { KEEP(*(.note.Xen)) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.*) }
    stack_top = ALIGN(16) + 16K;
    /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame*) }
}
