// Burns CPU time at the end of an awkward stack: `stacks WAY MILLISECONDS`.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"
#include "check.h"

#define KEPT __attribute__((noinline))

static long milliseconds;

static KEPT int compare(const void *left, const void *right) {
    OUTER(milliseconds, NULL);
    return left < right;
}

static KEPT void callback(void) {
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof *pair, compare);
}

static KEPT void handler(int number) {
    (void)number;
    OUTER(milliseconds, NULL);
}

static KEPT void raise_with(int flags) {
    const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(SIGUSR1, &action, NULL));
    CHECK(raise(SIGUSR1));
}

static KEPT void signal_handler(void) { raise_with(0); }

static KEPT void signal_stack(void) {
    static char memory[1 << 16];
    const stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    CHECK(sigaltstack(&stack, NULL));
    raise_with(SA_ONSTACK);
}

static KEPT void *thread_main(void *argument) {
    OUTER(milliseconds, NULL);
    return argument;
}

static KEPT void thread(void) {
    pthread_t id;
    CHECK(-pthread_create(&id, NULL, thread_main, NULL));
    CHECK(-pthread_join(id, NULL));
}

// Goes through a PLT stub and libc into the vDSO.
static KEPT void read_clock(void) {
    for (int round = 0; round < 2000; round++) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

static KEPT void vdso(void) { OUTER(milliseconds, read_clock); }

static KEPT void call_stub(void) {
    for (int round = 0; round < 20000; round++) {
        sched_getcpu();
    }
}

static KEPT void stubs(void) { OUTER(milliseconds, call_stub); }

static KEPT void call_kernel(void) {
    for (int round = 0; round < 500; round++) {
        getppid();
    }
}

static KEPT void system_calls(void) { OUTER(milliseconds, call_kernel); }

// NOLINTNEXTLINE(misc-no-recursion): depth is the point
static KEPT void descend(int depth) {
    volatile char room[24];
    room[0] = 0;
    if (depth > 1) {
        descend(depth - 1);
    } else {
        OUTER(milliseconds, NULL);
    }
    (void)room[0];
}

static KEPT void deep(void) { descend(1100); }

static KEPT void too_deep(void) { descend(5000); }

// Calls itself from one of two places at each level, so that no two stacks are alike.
// NOLINTNEXTLINE(misc-no-recursion): depth is the point
static KEPT void stray(int depth, unsigned long state) {
    state = state * 6364136223846793005UL + 1;
    if (depth == 0) {
        for (int round = 0; round < 1000000; round++) {
            __asm__ volatile("" : "+r"(round));
        }
    } else if (state >> 63) {
        stray(depth - 1, state);
        __asm__ volatile("nop");
    } else {
        stray(depth - 1, state);
        __asm__ volatile("nop; nop");
    }
}

static KEPT void stray_anew(void) {
    static unsigned long seed;
    stray(1500, ++seed);
}

static KEPT void wander(void) { OUTER(milliseconds, stray_anew); }

// A frame of 60 KiB, most of whose pages are not resident.
static KEPT void holes(void) {
    const size_t page = getpagesize();
    _Alignas(64) char buffer[60 << 10];
    CHECK(madvise(buffer + (-(size_t)buffer % page), (sizeof buffer / page - 1) * page, MADV_DONTNEED));
    OUTER(milliseconds, NULL);
    __asm__ volatile("" : : "r"(buffer));
}

// A frame too large for a snapshot, which only a frame pointer leads out of.
static KEPT void huge_frame(void) {
    char buffer[1 << 20];
    OUTER(milliseconds, NULL);
    __asm__ volatile("" : : "r"(buffer));
}

int main(int count, char **words) {
#define WAY(function) {#function, function}
    const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {WAY(callback), WAY(signal_handler), WAY(signal_stack), WAY(thread), WAY(vdso),
                WAY(system_calls), WAY(deep), WAY(too_deep), WAY(holes), WAY(huge_frame),
                WAY(stubs), WAY(wander)};
    keep_proc();
    for (size_t way = 0; count == 3 && way < sizeof ways / sizeof *ways; way++) {
        if (strcmp(words[1], ways[way].name) == 0) {
            milliseconds = strtol(words[2], NULL, 10);
            ways[way].run();
            return 0;
        }
    }
    errx(99, "usage: stacks WAY MILLISECONDS");
}
