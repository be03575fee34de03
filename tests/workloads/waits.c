// Threads that wait in known ways. Each prints `lived NAME NANOSECONDS CPU_NANOSECONDS` at its end.
//
//   waits THREAD[:COUNT]...   where THREAD is one of `threads` below
//
// `locked` and `pool` never end, and `paused` is printed once they have blocked.

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define KEPT __attribute__((noipa))

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000, MOST_THREADS = 4096 };

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static void sleep_for(int64_t nanoseconds) {
    struct timespec length = {nanoseconds / SECOND, nanoseconds % SECOND};
    nanosleep(&length, NULL);
}

static void spin_for(int64_t nanoseconds) {
    for (int64_t end = now() + nanoseconds; now() < end;) {
    }
}

KEPT static void wait_once(void) { sleep_for(SECOND); }

KEPT static void wait_often(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    for (int turn = 0; turn < 20000; turn++) {
        sleep_for(20L * MICROSECOND);
    }
}

KEPT static void wait_briefly(void) { sleep_for(MILLISECOND); }

KEPT static void wait_longer(void) { sleep_for(9L * MILLISECOND); }

// Nine tenths of its waiting are in one function, and half of its waits.
KEPT static void wait_two_ways(void) {
    for (int64_t end = now() + 3L * SECOND; now() < end;) {
        wait_briefly();
        wait_longer();
    }
}

KEPT static void work_and_wait(void) {
    for (int64_t end = now() + 3L * SECOND; now() < end;) {
        spin_for(7L * MILLISECOND);
        sleep_for(23L * MILLISECOND);
    }
}

KEPT static void work(void) { spin_for(2L * SECOND); }

// A parent waits for its vfork as it would for a disk, and on any machine.
KEPT static void wait_uninterruptibly(void) {
    // NOLINTBEGIN(clang-analyzer-*): sleeping in the child is the point
    pid_t child = vfork();
    if (child == 0) {
        prctl(PR_SET_NAME, "child");
        sleep_for(SECOND);
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-*)
    waitpid(child, NULL, 0);
}

KEPT static void wait_for_own_lock(void) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
}

KEPT static void wait_for_work(void) { pause(); }

struct kind {
    const char *name;
    void (*run)(void);
    bool is_endless;
};

static const struct kind threads[] = {
    {"once", wait_once, false},          {"often", wait_often, false},
    {"two", wait_two_ways, false},       {"both", work_and_wait, false},
    {"busy", work, false},               {"disk", wait_uninterruptibly, false},
    {"locked", wait_for_own_lock, true}, {"pool", wait_for_work, true},
};

struct thread {
    pthread_t handle;
    const struct kind *kind;
    char name[16];
};

static void *live(void *argument) {
    const struct thread *self = argument;
    prctl(PR_SET_NAME, self->name);
    int64_t start = now();
    self->kind->run();
    printf("lived %s %ld %ld\n", self->name, now() - start, read_clock(CLOCK_THREAD_CPUTIME_ID));
    return NULL;
}

static const struct kind *kind_called(const char *name) {
    for (size_t index = 0; index < sizeof threads / sizeof *threads; index++) {
        if (strcmp(threads[index].name, name) == 0) {
            return &threads[index];
        }
    }
    fprintf(stderr, "no thread is called %s\n", name);
    exit(2);
}

int main(int count, char **words) {
    static struct thread started[MOST_THREADS];
    int used = 0;
    bool is_endless = false;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int word = 1; word < count; word++) {
        const struct kind *kind = kind_called(strsep(&words[word], ":"));
        long copies = words[word] == NULL ? 1 : strtol(words[word], NULL, 10);
        is_endless |= kind->is_endless;
        for (int copy = 0; copy < copies && used < MOST_THREADS; copy++) {
            struct thread *thread = &started[used++];
            thread->kind = kind;
            snprintf(thread->name, sizeof thread->name, "%.6s%d", kind->name, copy % MOST_THREADS);
            REQUIRE(pthread_create(&thread->handle, NULL, live, thread) == 0);
        }
    }
    if (is_endless) {
        sleep_for(100L * MILLISECOND);
        puts("paused");
    }
    for (int index = 0; index < used; index++) {
        pthread_join(started[index].handle, NULL);
    }
}
