// A pre-forking HTTP server, whose listening socket is its stdin.
//
//   shop WORKERS   each worker serves one connection, and ends with it
//
// A request takes MICROSECONDS of CPU, system calls included. It goes by the worker's own clock,
// because a shared machine's speed changes by more than two builds differ. Each worker ends by
// printing `worker CPU LIFE`, in nanoseconds.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#ifndef MICROSECONDS
#define MICROSECONDS 2000
#endif

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now));
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

__attribute__((noipa)) static unsigned price_basket(int64_t until) {
    unsigned price = 1;
    while (read_clock(CLOCK_PROCESS_CPUTIME_ID) < until) {
        for (unsigned item = 0; item < 20000; item++) {
            price = price * 31 + item;
        }
    }
    return price;
}

static void serve(void) {
    const int64_t born = read_clock(CLOCK_MONOTONIC);
    const int connection = (int)CHECK(accept(STDIN_FILENO, NULL, NULL));
    FILE *requests = fdopen(connection, "r");
    REQUIRE(requests != NULL);
    char line[256];
    for (int64_t served = 0; fgets(line, sizeof line, requests) != NULL;) {
        if (strcmp(line, "\r\n") == 0) {
            const unsigned price = price_basket(++served * MICROSECONDS * 1000);
            CHECK(dprintf(connection, "HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n%08x", price));
        }
    }
    printf("worker %ld %ld\n", read_clock(CLOCK_PROCESS_CPUTIME_ID), read_clock(CLOCK_MONOTONIC) - born);
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    for (long left = strtol(arguments[1], NULL, 10); left > 0; left--) {
        if (CHECK(fork()) == 0) {
            serve();
            return 0;
        }
    }
    for (int status = 0; wait(&status) > 0;) {
        REQUIRE(status == 0);
    }
    return 0;
}
