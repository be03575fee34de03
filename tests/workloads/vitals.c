// Processes whose counts are known. Each step prints one line of figures.
//
//   vitals hold MIB      touch that much memory, print the resident KiB, then pause
//   vitals crowd MS      spin on one CPU in threads that end early, in one that stays, and in the
//                        first; print their waits for it in nanoseconds, then pause
//   vitals family COUNT  fork that many children, of which every tenth dies of SIGUSR1
//   vitals swell         have a child take memory until it is killed; print its PID and its peak KiB

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { MIB = 1 << 20, PASSING_THREADS = 3 };

static long spinning;
static _Atomic long waited;
static pthread_barrier_t spun;

static long second_number(const char *path) {
    FILE *file = fopen(path, "r");
    long number = 0;
    REQUIRE(file != NULL && fscanf(file, "%*d %ld", &number) == 1 && fclose(file) == 0);
    return number;
}

static void report_and_pause(long figure) {
    char byte = 0;
    CHECK(dprintf(STDOUT_FILENO, "%ld\npaused\n", figure));
    CHECK(read(STDIN_FILENO, &byte, 1));
}

static void touch(long mib) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    REQUIRE(mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED);
}

static void *spin(void *stays) {
    for (struct timespec now = {0}; now.tv_sec * 1000 + now.tv_nsec / 1000000 < spinning;) {
        CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
    }
    atomic_fetch_add(&waited, second_number("/proc/thread-self/schedstat"));
    if (stays != NULL) {
        pthread_barrier_wait(&spun);
        pause();
    }
    return NULL;
}

static void crowd(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one));
    pthread_t threads[PASSING_THREADS + 1];
    pthread_barrier_init(&spun, NULL, 2);
    for (int index = 0; index <= PASSING_THREADS; index++) {
        REQUIRE(pthread_create(&threads[index], NULL, spin, index == 0 ? &spun : NULL) == 0);
    }
    spin(NULL);
    for (int index = 1; index <= PASSING_THREADS; index++) {
        pthread_join(threads[index], NULL);
    }
    pthread_barrier_wait(&spun);
    report_and_pause(atomic_load(&waited));
}

static void family(long count) {
    for (long index = 0; index < count; index++) {
        if (CHECK(fork()) == 0) {
            _exit(index % 10 == 0 ? raise(SIGUSR1) : 0);
        }
        CHECK(wait(NULL));
    }
}

static void swell(void) {
    const pid_t child = (pid_t)CHECK(fork());
    if (child == 0) {
        for (;;) {
            touch(1);
        }
    }
    struct rusage usage;
    CHECK(wait4(child, NULL, 0, &usage));
    printf("%d %ld\n", child, usage.ru_maxrss);
}

int main(int count, char **arguments) {
    REQUIRE(count >= 2);
    const long amount = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(arguments[1], "hold") == 0) {
        touch(amount);
        report_and_pause(second_number("/proc/self/statm") * (getpagesize() >> 10));
    } else if (strcmp(arguments[1], "crowd") == 0) {
        spinning = amount;
        crowd();
    } else if (strcmp(arguments[1], "family") == 0) {
        family(amount);
    } else {
        swell();
    }
    return 0;
}
