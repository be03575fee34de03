#include "burn.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { PROC_FD = 100, ROUNDS_BETWEEN_CLOCK_READS = 200000 };

void keep_proc(void) {
    if (fcntl(PROC_FD, F_GETFD) < 0) {
        CHECK(dup2((int)CHECK(open("/proc", O_PATH | O_CLOEXEC)), PROC_FD));
    }
}

// The PID comes from the profiler's /proc, and so checks its `pid` label independently.
static void report(long burned_ns) {
    char pid[16] = "";
    char thread[16] = "";
    CHECK(readlinkat(PROC_FD, "self", pid, sizeof pid - 1));
    CHECK(prctl(PR_GET_NAME, thread));
    CHECK(dprintf(STDOUT_FILENO, "burned %ld ns as pid %s, ns_pid %d, thread %s\n", burned_ns, pid,
                  getpid(), thread));
}

static long thread_cpu_ns(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

__attribute__((noinline)) long HOT(long milliseconds, work_fn work) {
    const long start = thread_cpu_ns();
    long burned = 0;
    while (burned < milliseconds * 1000000L) {
        if (work) {
            work();
        } else {
            for (int round = 0; round < ROUNDS_BETWEEN_CLOCK_READS; round++) {
                __asm__ volatile("" : "+r"(round));
            }
        }
        burned = thread_cpu_ns() - start;
    }
    return burned;
}

__attribute__((noinline)) long MIDDLE(long milliseconds, work_fn work) {
    return HOT(milliseconds, work);
}

__attribute__((noinline)) void OUTER(long milliseconds, work_fn work) {
    report(MIDDLE(milliseconds, work));
}
