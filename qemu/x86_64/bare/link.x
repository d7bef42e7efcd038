ENTRY(start)

SECTIONS
{
  .text 1M : { *(.text .text.*) }
  .note : { KEEP(*(.note.pvh)) }
  .data : { *(.rodata .rodata.* .got .data .data.*) }
  .bss : { *(.bss .bss.*) }
  /DISCARD/ : { *(.eh_frame*) }
}

ASSERT(. <= 0x1c0000, "the image must end below the stack memory")
