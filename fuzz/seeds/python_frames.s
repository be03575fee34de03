# What the BPF program sends for one Python frame, its anchor, and the end of its chain.
    .data
    .quad 0
    .long 3, 7
    .short 4, 4, 8
    .byte 0, 0, 0, 1, 1, 0, 0, 0, 0, 0
    .ascii "work", "a.py"
    .byte 0xd8, 0, 0, 0xf3, 4, 0, 5, 9
    .quad 0x308, 0, 0, 0
    .quad 1, 0, 0, 0
