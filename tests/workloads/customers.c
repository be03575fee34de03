// Starts `shop.c` on a loopback port, and puts the same load on each of its workers.
//
//   customers SHOP WORKERS MILLISECONDS
//
// Each connection has one request at a random moment of each slot, whether or not the last has been
// answered. So the load depends neither on the server's speed nor on a profiler's rhythm.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { SLOT = 15000000, MILLISECOND = 1000000, SECOND = 1000000000, MOST_WORKERS = 16 };

static void sleep_until(int64_t time) {
    const struct timespec until = {.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
    REQUIRE(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == 0);
}

static struct sockaddr_in start_shop(const char *shop, const char *workers) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    const int listener = (int)CHECK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK(bind(listener, (struct sockaddr *)&address, length));
    CHECK(getsockname(listener, (struct sockaddr *)&address, &length));
    CHECK(listen(listener, MOST_WORKERS));
    if (CHECK(fork()) == 0) {
        CHECK(dup2(listener, STDIN_FILENO));
        CHECK(execl(shop, shop, workers, NULL));
    }
    return address;
}

int main(int count, char **arguments) {
    REQUIRE(count == 4);
    const long workers = strtol(arguments[2], NULL, 10);
    REQUIRE(workers > 0 && workers <= MOST_WORKERS);
    const struct sockaddr_in address = start_shop(arguments[1], arguments[2]);
    int connections[MOST_WORKERS];
    for (long index = 0; index < workers; index++) {
        connections[index] = (int)CHECK(socket(AF_INET, SOCK_STREAM, 0));
        CHECK(setsockopt(connections[index], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
        CHECK(connect(connections[index], (const struct sockaddr *)&address, sizeof address));
    }
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now));
    srand48(now.tv_nsec);
    const int64_t turn = SLOT / workers;
    const int64_t turns = strtol(arguments[3], NULL, 10) * MILLISECOND / SLOT * workers;
    char replies[4096];
    for (int64_t index = 0; index < turns; index++) {
        sleep_until(now.tv_sec * SECOND + now.tv_nsec + index * turn + lrand48() % turn);
        const int connection = connections[index % workers];
        recv(connection, replies, sizeof replies, MSG_DONTWAIT);
        CHECK(dprintf(connection, "GET /basket HTTP/1.1\r\nHost: shop\r\n\r\n"));
    }
    for (long index = 0; index < workers; index++) {
        CHECK(shutdown(connections[index], SHUT_WR));
    }
    int status = 0;
    CHECK(wait(&status));
    return status != 0;
}
