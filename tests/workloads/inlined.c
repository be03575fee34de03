// Burns in a function that only debug information knows of. With an argument, it pauses first.
#include <stdio.h>
#include <unistd.h>

#include "burn.h"
#include "check.h"

static inline __attribute__((always_inline)) void count_up(void) {
    for (int round = 0; round < 2000000; round++) {
        __asm__ volatile("" : "+r"(round));
    }
}

static void work(void) {
    count_up();
    __asm__ volatile("nop");
}

int main(int argc, char **argv) {
    (void)argv;
    keep_proc();
    if (argc > 1) {
        char byte = 0;
        CHECK(dprintf(STDOUT_FILENO, "paused\n"));
        CHECK(read(STDIN_FILENO, &byte, 1));
    }
    OUTER(300, work);
    return 0;
}
