// A library for zip_loader.c, which starts at `enter` and needs no relocation.
#include "burn.h"

__attribute__((noinline)) static void JOIN(PREFIX, leaf)(void) {
    for (int round = 0; round < 2000000; round++) {
        __asm__ volatile("" : "+r"(round));
    }
}

void enter(void) { JOIN(PREFIX, leaf)(); }
