// crowd COUNT MICROSECONDS
//
// Starts COUNT copies of itself, one after the other. Each burns for MICROSECONDS, and then stays
// until all have had their turn.

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../check.h"

static long cpu_microseconds(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now));
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

static int be_member(long microseconds) {
    const long end = cpu_microseconds() + microseconds;
    while (cpu_microseconds() < end) {
        for (int round = 0; round < 100000; round++) {
            __asm__ volatile("" : "+r"(round));
        }
    }
    char byte = 0;
    CHECK(write(STDOUT_FILENO, &byte, 1));
    return (int)CHECK(read(STDIN_FILENO, &byte, 1));
}

int main(int argc, char **argv) {
    if (argc == 2) {
        return be_member(strtol(argv[1], NULL, 10));
    }
    if (argc != 3) {
        errx(99, "usage: crowd COUNT MICROSECONDS");
    }
    int burned[2];
    int dismissal[2];
    CHECK(pipe2(burned, O_CLOEXEC));
    CHECK(pipe2(dismissal, O_CLOEXEC));
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        if (CHECK(fork()) == 0) {
            CHECK(dup2(dismissal[0], STDIN_FILENO));
            CHECK(dup2(burned[1], STDOUT_FILENO));
            // After an exec, each has the files at addresses of its own.
            CHECK(execl(argv[0], argv[0], argv[2], NULL));
        }
        char byte = 0;
        CHECK(read(burned[0], &byte, 1));
    }
    // Long enough for the profiler's memory to be read with everyone alive.
    CHECK(usleep(500000));
    CHECK(close(dismissal[1]));
    while (wait(NULL) > 0) {
    }
    return 0;
}
