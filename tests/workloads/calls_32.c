// A 32-bit program that makes system calls through its vDSO. It needs no 32-bit C library.

enum { AT_SYSINFO = 32, EXIT = 1, GET_PID = 20, CALLS = 2000000 };

__attribute__((used, noreturn)) static void run(const unsigned *stack) {
    // The count of the arguments, those and the environment come before the auxiliary vector.
    const unsigned *word = stack + *stack + 2;
    while (*word++ != 0) {
    }
    while (*word != AT_SYSINFO) {
        word += 2;
    }
    for (int call = 0; call < CALLS; call++) {
        int number = GET_PID;
        __asm__ volatile("call *%1" : "+a"(number) : "S"(word[1]));
    }
    __asm__ volatile("int $0x80" : : "a"(EXIT), "b"(0));
    __builtin_unreachable();
}

__asm__(".globl _start; _start: push %esp; call run");
