# A jitdump with a record of each kind: lines, unwind information, a load and a move.
    .data
    .long 0x4a695444, 1, 40, 62, 0, 1, 0, 0, 0, 0
0:  .long 2, 1f - 0b
    .quad 1, 0x1000, 1, 0x1002, 42
    .asciz "a.js"
1:  .long 4, 2f - 1b
    .quad 1, 2f - common, 0, 0
common:
    .long 14, 0
    .byte 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1
    .long 23, 22
    .quad 0x1000, 6
    .byte 0x41, 0x0e, 16
2:  .long 0, 3f - 2b
    .quad 2, 0, 0x1000, 0x1000, 6, 0
    .asciz "hot"
    push %rbp
    mov %rsp, %rbp
    pop %rbp
    ret
3:  .long 1, 4f - 3b
    .quad 3, 0, 0, 0x1000, 0x1004, 6, 0
4:
