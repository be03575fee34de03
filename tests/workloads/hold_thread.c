// Stops one thread of another process, and none of the rest: `hold_thread TID`. It then prints
// "paused", and lets go at a byte on stdin or at its end.
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int main(int count, char **words) {
    if (count != 2) {
        errx(99, "usage: hold_thread TID");
    }
    const pid_t thread = (pid_t)strtol(words[1], NULL, 10);
    CHECK(ptrace(PTRACE_SEIZE, thread, NULL, NULL));
    CHECK(ptrace(PTRACE_INTERRUPT, thread, NULL, NULL));
    CHECK(waitpid(thread, NULL, __WALL));
    CHECK(dprintf(STDOUT_FILENO, "paused\n"));
    CHECK(read(STDIN_FILENO, &(char){0}, 1));
    CHECK(ptrace(PTRACE_DETACH, thread, NULL, NULL));
    return 0;
}
