// Like spin.c, with the steps that do unusual things to a process's memory and threads:
//
//   burn MS, pause       as in spin.c
//   burn-clock MS        burn in the vDSO
//   load-bpf             load a BPF program, for...
//   burn-bpf MS          ...burning in it
//   load FILE FUNCTION   load a library in place of the last one, and print the function's address
//   burn-library MS      burn in that function
//   fill MIB             touch this much memory
//   map COUNT            make this many executable mappings
//   churn COUNT          fork this many children that exit at once
//   leave                end the main thread; another pauses, then burns for 300 ms
//   exec-thread PROGRAM  from a second thread, execute PROGRAM with the remaining steps
//   exec-memfd PROGRAM   the same from a copy in a memfd
//   exec PROGRAM         the same, plainly
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bpf_filter.h"
#include "burn.h"
#include "check.h"
#include "script.h"

typedef void (*outer_fn)(long, work_fn);

static void pause_for_input(void) {
    char byte = 0;
    CHECK(dprintf(STDOUT_FILENO, "paused\n"));
    CHECK(read(STDIN_FILENO, &byte, 1));
}

static void read_clock(void) {
    struct timespec now;
    for (int round = 0; round < 5000; round++) {
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

static outer_fn load_library(void) {
    static void *library;
    if (library) {
        dlclose(library);
    }
    library = dlopen(next_word(), RTLD_NOW);
    void *function = library ? dlsym(library, next_word()) : NULL;
    if (!function) {
        errx(99, "%s", dlerror());
    }
    CHECK(dprintf(STDOUT_FILENO, "loaded at %p\n", function));
    return (outer_fn)function;
}

static void make_mappings(long count) {
    const int file = (int)CHECK(open("/proc/self/exe", O_RDONLY));
    // All at one offset, so that no two can merge.
    for (long i = 0; i < count; i++) {
        CHECK(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0));
    }
}

static void churn(long count) {
    for (long i = 0; i < count; i++) {
        if (CHECK(fork()) == 0) {
            _exit(0);
        }
        CHECK(wait(NULL));
    }
}

static void *outlive_main(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    pause_for_input();
    OUTER(300, NULL);
    exit(0);
}

static void *execute(void *unused) {
    CHECK(execv(*script, script));
    return unused;
}

static void execute_from_memfd(void) {
    const int file = (int)CHECK(open(*script, O_RDONLY));
    const int copy = (int)CHECK(memfd_create("payload", MFD_CLOEXEC));
    while (CHECK(sendfile(copy, file, NULL, 1 << 20)) > 0) {
    }
    CHECK(fexecve(copy, script, environ));
}

static pthread_t start_thread(void *(*function)(void *)) {
    static pthread_t starter;
    starter = pthread_self();
    pthread_t thread;
    CHECK(-pthread_create(&thread, NULL, function, &starter));
    return thread;
}

int main(int argc, char **argv) {
    (void)argc;
    outer_fn loaded = OUTER;
    keep_proc();
    for (script = argv + 1; *script;) {
        const char *step = next_word();
        if (is(step, "burn")) {
            OUTER(next_number(), NULL);
        } else if (is(step, "pause")) {
            pause_for_input();
        } else if (is(step, "burn-clock")) {
            OUTER(next_number(), read_clock);
        } else if (is(step, "load-bpf")) {
            load_filter();
        } else if (is(step, "burn-bpf")) {
            OUTER(next_number(), run_filter);
        } else if (is(step, "load")) {
            loaded = load_library();
        } else if (is(step, "burn-library")) {
            loaded(next_number(), NULL);
        } else if (is(step, "fill")) {
            CHECK(mmap(NULL, next_number() << 20, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
        } else if (is(step, "map")) {
            make_mappings(next_number());
        } else if (is(step, "churn")) {
            churn(next_number());
        } else if (is(step, "leave")) {
            start_thread(outlive_main);
            pthread_exit(NULL);
        } else if (is(step, "exec-thread")) {
            pthread_join(start_thread(execute), NULL);
        } else if (is(step, "exec-memfd")) {
            execute_from_memfd();
        } else if (is(step, "exec")) {
            execute(NULL);
        } else {
            errx(99, "unknown step: %s", step);
        }
    }
    return 0;
}
