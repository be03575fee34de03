// A process that acts out the steps on its command line, in order:
//
//   burn MS          burn CPU time in main, outer, middle and hot, and report it on stdout
//   burn-kernel MS   the same, in system calls that hot makes
//   burn-thread NAME MS   the same, on a new thread of that name
//   [ STEPS ]        fork a child that does STEPS and exits
//   wait             wait for every child
//   pause            print "paused", then wait for a byte on stdin or for its end
//   name NAME        rename the process
//   next-pid PID     give the next child this PID
//   new-pid-ns       put the next child in a new PID namespace, as its PID 1
//   empty-root       move to a new mount namespace that holds no file at all
//   carry FILE       open FILE, for...
//   drop PATH        ...copying it to PATH in the present root
//   anonymous-text   run on from a copy of the code in anonymous memory
//   file-text        map the code from its file again
//   exec PROGRAM     execute PROGRAM with the remaining steps as its arguments
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"
#include "check.h"
#include "script.h"
#include "steps.h"

static void skip_childs_steps(void) {
    for (int depth = 1; depth > 0;) {
        const char *word = next_word();
        depth += is(word, "[") - is(word, "]");
    }
}

static long fork_as(pid_t pid) {
    if (pid == 0) {
        return CHECK(fork());
    }
    struct clone_args args = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    return CHECK(syscall(SYS_clone3, &args, sizeof args));
}

static void wait_for_children(void) {
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0) {
            errx(99, "a child ended with wait status %#x", status);
        }
    }
}

static void pause_for_input(void) {
    char byte = 0;
    CHECK(dprintf(STDOUT_FILENO, "paused\n"));
    CHECK(read(STDIN_FILENO, &byte, 1));
}

static void read_random_bytes(void) {
    static char bytes[1 << 17];
    CHECK(getrandom(bytes, sizeof bytes, 0));
}

static void *thread_main(void *unused) {
    CHECK(prctl(PR_SET_NAME, next_word()));
    OUTER(next_number(), NULL);
    return unused;
}

static void burn_on_thread(void) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, thread_main, NULL);
    CHECK(-errno);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    (void)argc;
    pid_t next_pid = 0;
    int carried = -1;
    keep_proc();
    for (script = argv + 1; *script;) {
        const char *step = next_word();
        if (is(step, "burn")) {
            OUTER(next_number(), NULL);
        } else if (is(step, "burn-kernel")) {
            OUTER(next_number(), read_random_bytes);
        } else if (is(step, "burn-thread")) {
            burn_on_thread();
        } else if (is(step, "[")) {
            if (fork_as(next_pid) != 0) {
                skip_childs_steps();
            }
            next_pid = 0;
        } else if (is(step, "]")) {
            break;
        } else if (is(step, "wait")) {
            wait_for_children();
        } else if (is(step, "pause")) {
            pause_for_input();
        } else if (is(step, "name")) {
            CHECK(prctl(PR_SET_NAME, next_word()));
        } else if (is(step, "next-pid")) {
            next_pid = (pid_t)next_number();
        } else if (is(step, "new-pid-ns")) {
            CHECK(unshare(CLONE_NEWPID));
        } else if (is(step, "empty-root")) {
            enter_empty_root();
        } else if (is(step, "carry")) {
            carried = (int)CHECK(open(next_word(), O_RDONLY | O_CLOEXEC));
        } else if (is(step, "drop")) {
            copy_to(carried, next_word());
        } else if (is(step, "anonymous-text")) {
            move_text_to_anonymous_memory();
        } else if (is(step, "file-text")) {
            map_text_from_file();
        } else if (is(step, "exec")) {
            const char *program = next_word();
            CHECK(execv(program, script - 1));
        } else {
            errx(99, "unknown step: %s", step);
        }
    }
    return 0;
}
