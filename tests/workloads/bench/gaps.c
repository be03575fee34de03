// gaps DEPTH MILLISECONDS CPU CGROUP_PROCS SECONDS_TO_STAY
//
// Spins DEPTH calls down, and reports how many nanoseconds of each second were taken from it.

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "../check.h"

enum {
    // With a return address and saved registers, 30 frames make 7 KiB.
    LOCAL_BYTES = 224,
    // Some profilers load their unwind tables only after the command has started.
    WARM_UP_NS = 300000000,
    SHORTEST_GAP_NS = 500,
    // A longer one is another task's turn on the CPU, not an interrupt.
    LONGEST_GAP_NS = 250000,
};

static const double NS_PER_SECOND = 1e9;

static double now_ns(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now));
    return (double)now.tv_sec * NS_PER_SECOND + (double)now.tv_nsec;
}

// By the cycle counter, so that samples land here and not in the vDSO.
__attribute__((noinline)) static double share_in_gaps(double cycles_per_ns, double duration_ns) {
    const unsigned long shortest = (unsigned long)(SHORTEST_GAP_NS * cycles_per_ns);
    const unsigned long longest = (unsigned long)(LONGEST_GAP_NS * cycles_per_ns);
    const unsigned long duration = (unsigned long)(duration_ns * cycles_per_ns);
    unsigned long on_cpu = 0;
    unsigned long in_gaps = 0;
    for (unsigned long last = __rdtsc(); on_cpu < duration;) {
        const unsigned long step = __rdtsc() - last;
        last += step;
        on_cpu += step < longest ? step : 0;
        in_gaps += step >= shortest && step < longest ? step : 0;
    }
    return (double)in_gaps / (double)on_cpu;
}

__attribute__((noinline)) static double measure(double duration_ns) {
    const double start_ns = now_ns();
    const unsigned long start = __rdtsc();
    while (now_ns() - start_ns < WARM_UP_NS) {
        share_in_gaps(1, WARM_UP_NS / 100.0);
    }
    const double cycles_per_ns = (double)(__rdtsc() - start) / (now_ns() - start_ns);
    return share_in_gaps(cycles_per_ns, duration_ns);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is what is being measured.
__attribute__((noinline)) static double descend(long depth, double duration_ns) {
    char locals[LOCAL_BYTES] = "";
    const double share = depth > 1 ? descend(depth - 1, duration_ns) : measure(duration_ns);
    __asm__ volatile("" : : "r"(locals) : "memory");
    return share;
}

int main(int argc, char **argv) {
    if (argc != 6) {
        errx(99, "usage: gaps DEPTH MILLISECONDS CPU CGROUP_PROCS SECONDS_TO_STAY");
    }
    // No wrapper does this for us, because not every profiler follows an exec.
    CHECK(write((int)CHECK(open(argv[4], O_WRONLY)), "0", 1));
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(strtol(argv[3], NULL, 10), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus));

    const double share = descend(strtol(argv[1], NULL, 10), strtod(argv[2], NULL) * 1e6);
    // To a file, because not every profiler passes its command's output on.
    const int report = (int)CHECK(open("gaps.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644));
    CHECK(dprintf(report, "%.0f", share * NS_PER_SECOND));
    return (int)sleep((unsigned)strtol(argv[5], NULL, 10));
}
