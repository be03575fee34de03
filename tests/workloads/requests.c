// Starts a thread for each of many requests, all at once. Prints the sum of their lives, from before
// each is created, as `lived requests NANOSECONDS 0`.

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "check.h"

enum { REQUESTS = 300, WORK = 1000000, SECOND = 1000000000 };

static _Atomic int64_t lives;

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static void *serve(void *created) {
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < WORK) {
    }
    atomic_fetch_add(&lives, read_clock(CLOCK_MONOTONIC) - *(const int64_t *)created);
    return NULL;
}

int main(void) {
    static pthread_t threads[REQUESTS];
    static int64_t created[REQUESTS];
    for (int index = 0; index < REQUESTS; index++) {
        created[index] = read_clock(CLOCK_MONOTONIC);
        REQUIRE(pthread_create(&threads[index], NULL, serve, &created[index]) == 0);
    }
    for (int index = 0; index < REQUESTS; index++) {
        pthread_join(threads[index], NULL);
    }
    printf("lived requests %ld 0\n", atomic_load(&lives));
}
