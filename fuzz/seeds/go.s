# A Go program in miniature: two functions, one with an inlined call. A real one has a megabyte of
# runtime, in which a mutation would seldom hit anything that is read.
    .text
text:
    .fill 64, 1, 0x90

    .section .gopclntab, "a"
table:
    .long 0xfffffff1, 0x08010000
    .quad 2, 1, 0, names - table, units - table, files - table, values - table, index - table
names:
    .asciz "runtime.asmcgocall"
main:
    .asciz "main.main"
units:
    .long 0
files:
    .asciz "main.go"
values:
    .byte 0
depths:
    .byte 2, 4, 32, 28, 0
zeros:
    .byte 2, 32, 0
inlined:
    .byte 0, 8, 2, 24, 0
index:
    .long 0, first - index, 32, second - index, 64, 0
first:
    .long 0, 0, 0, 0, depths - values, zeros - values, depths - values, 0, 0, 7, 0
second:
    .long 32, main - names, 0, 0, depths - values, zeros - values, depths - values, 3, 0, 9, 4 << 24
    .long 0, 0, inlined - values, -1, -1, -1, 0
trees:
    .long 0, main - names, 2, 3

    .section .noptrdata, "aw"
    .quad table, names
    .fill 20, 8, 0
    .quad text
    .fill 17, 8, 0
    .quad trees
