// A job of known CPU time.
//
//   job PARSE ENCODE   how many milliseconds each of the two functions takes, in turns of random length

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define KEPT __attribute__((noipa))

static volatile unsigned sum;

static double milliseconds(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now));
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

KEPT static void parse(void) {
    for (unsigned step = 0; step < 100000; step++) { sum += step; } // parse's loop
}

KEPT static void encode(void) {
    for (unsigned step = 0; step < 100000; step++) { sum ^= step; }
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    double left[] = {atof(arguments[1]), atof(arguments[2])};
    srand48(getpid() + time(NULL));
    for (double now = milliseconds(); left[0] + left[1] > 0;) {
        int turn = drand48() * (left[0] + left[1]) >= left[0];
        for (long calls = 1 + lrand48() % 20; calls > 0; calls--) {
            (turn == 0 ? parse : encode)();
        }
        double before = now;
        now = milliseconds();
        left[turn] -= now - before;
    }
    return 0;
}
