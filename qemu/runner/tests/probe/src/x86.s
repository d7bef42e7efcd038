// The PVH note: QEMU enters `start` in 32-bit mode.
.section .note.Xen, "a", @note
.balign 4
.long 4, 8, 18
.asciz "Xen"
.quad start

.section .start, "ax"
.code32
.global start
start:
    mov dx, 0x3f8       // the log
    mov al, 'L'
    out dx, al
    mov dx, 0x2f8       // the console
    mov al, '>'
    out dx, al
    mov dx, 0x2fd
2:  in al, dx
    test al, 1
    jz 2b
    mov dx, 0x2f8
    in al, dx
    cmp al, 'r'
    je 3f
    add al, 0x40 - '0'
    out 0xf4, al
    hlt
3:  lidt [4f]           // with an empty table, any fault is a triple fault
    ud2
4:  .quad 0
.code64
