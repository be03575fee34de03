# As much of CPython 3.13 as it takes to be recognised.
    .text
    .globl _PyEval_EvalFrameDefault, _Py_trampoline_func_start, _Py_trampoline_func_end
    .type _PyEval_EvalFrameDefault, @function
_PyEval_EvalFrameDefault:
_Py_trampoline_func_start:
    sub $8, %rsp
    call *%rcx
    add $8, %rsp
    ret
_Py_trampoline_func_end:
    .size _PyEval_EvalFrameDefault, . - _PyEval_EvalFrameDefault

    .section .PyRuntime, "aw"
    .ascii "xdebugpy"
    .quad 0x030d00f0, 0
    .fill 96, 8, 16
