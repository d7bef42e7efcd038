/* A freestanding x86_64 image, loaded at its link address by a PVH loader.
   Code, constants and data start on pages of their own, so that each gets its own rights. */

ENTRY(cokern_x86_start)
INCLUDE defmt.x

PHDRS
{
  code PT_LOAD FLAGS(5);
  constants PT_LOAD FLAGS(4);
  data PT_LOAD FLAGS(6);
  note PT_NOTE FLAGS(4);
}

SECTIONS
{
  /* The first megabyte belongs to the firmware. */
  .text 1M : {
    __cokern_code = .;
    *(.text .text.*)
  } :code

  /* QEMU pads the fields of a note to the alignment of its section, which must stay 4. */
  . = ALIGN(4K);
  .note : {
    __cokern_constants = .;
    KEEP(*(.note.pvh))
  } :constants :note
  .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*) } :constants
  .got : { *(.got .got.*) } :constants

  .data : ALIGN(4K) {
    __cokern_data = .;
    *(.data .data.*)
  } :data

  /* The loader clears this. The runtime's own part comes first, so that it can still
     report an image that is too large for the machine. */
  .bss (NOLOAD) : {
    *(.bss.*cokern_x86*)
    *(.bss .bss.* COMMON)
    . = ALIGN(4K);
    __cokern_end = .;
  } :data

  /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note.*) }
}
