// Two threads that hand one byte back and forth, for this many seconds. On one CPU each handing is a
// context switch. It prints `NANOSECONDS ns for a switch`, of its quickest batch: a shared machine only
// ever adds time, and a batch is long enough to include a profiler's stacks.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "../check.h"

enum { IN_A_BATCH = 1000 };

static int there[2], back[2];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *answer(void *unused) {
    char byte;
    while (CHECK(read(there[0], &byte, 1)) == 1) {
        CHECK(write(back[1], &byte, 1));
    }
    return unused;
}

int main(int count, char **words) {
    REQUIRE(count == 2);
    CHECK(pipe(there));
    CHECK(pipe(back));
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, answer, NULL) == 0);
    double start = now(), seconds = strtod(words[1], NULL), quickest = seconds;
    while (now() - start < seconds) {
        double began = now();
        for (int turn = 0; turn < IN_A_BATCH; turn++) {
            char byte = 0;
            CHECK(write(there[1], &byte, 1));
            CHECK(read(back[0], &byte, 1));
        }
        double taken = now() - began;
        quickest = taken < quickest ? taken : quickest;
    }
    printf("%f ns for a switch\n", quickest * 1e9 / (2 * IN_A_BATCH));
}
