// Grows in known ways.
//
//   growth STEP:MIB...   where STEP is one of `steps` below

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define KEPT __attribute__((noipa))

enum { PAGE = 4096, MIB = 1 << 20, HUGE_PAGE = 2 * MIB };

static volatile char *map(size_t bytes, int flags, int advice) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    madvise(memory, bytes, advice);
    return memory;
}

KEPT static void touch(volatile char *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += PAGE) {
        memory[at] = 1;
    }
}

KEPT static void touch_small(size_t bytes) { touch(map(bytes, 0, MADV_NOHUGEPAGE), bytes); }

// Prints how much of the process is in huge pages.
KEPT static void touch_huge(size_t bytes) {
    touch(map(bytes + HUGE_PAGE, 0, MADV_HUGEPAGE), bytes);
    char line[256];
    FILE *totals = fopen("/proc/self/smaps_rollup", "r");
    REQUIRE(totals != NULL);
    while (fgets(line, sizeof line, totals) != NULL) {
        if (strstr(line, "AnonHugePages") != NULL) {
            fputs(line, stdout);
        }
    }
    fclose(totals);
}

KEPT static void populate(size_t bytes) { map(bytes, MAP_POPULATE, MADV_NORMAL); }

// Each page faults, and none is allocated.
KEPT static void read_zeros(size_t bytes) {
    volatile char *memory = map(bytes, 0, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += PAGE) {
        REQUIRE(memory[at] == 0);
    }
}

// Fills the page cache by writing, by reading, and by faults with no read-ahead.
KEPT static void cache_file(size_t bytes) {
    static char block[PAGE];
    int file = open(".", O_TMPFILE | O_RDWR, 0600);
    REQUIRE(file >= 0);
    for (size_t at = 0; at < bytes; at += PAGE) {
        REQUIRE(write(file, block, PAGE) == PAGE);
    }
    REQUIRE(fsync(file) == 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    for (size_t at = 0; at < bytes; at += PAGE) {
        REQUIRE(pread(file, block, PAGE, (off_t)at) == PAGE);
    }
    REQUIRE(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    volatile char *mapped = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
    REQUIRE(mapped != MAP_FAILED && madvise((void *)mapped, bytes, MADV_RANDOM) == 0);
    for (size_t at = 0; at < bytes / 4; at += PAGE) {
        REQUIRE(mapped[at] == 0);
    }
    close(file);
}

// Touches small pages, and has the kernel gather them into huge ones.
KEPT static void collapse(size_t bytes) {
    enum { COLLAPSE = 25 }; // MADV_COLLAPSE, from Linux 6.1.
    volatile char *memory = map(bytes, 0, MADV_NOHUGEPAGE);
    touch(memory, bytes);
    REQUIRE(madvise((void *)memory, bytes, MADV_HUGEPAGE) == 0);
    madvise((void *)memory, bytes, COLLAPSE);
}

KEPT static void leak(void) {
    static void *volatile last;
    last = memset(malloc(PAGE), 1, PAGE);
    REQUIRE(last != NULL);
}

// So large that it goes back to the kernel each time.
KEPT static void churn(void) {
    size_t bytes = 7UL * PAGE;
    volatile char *memory = map(bytes, 0, MADV_NORMAL);
    touch(memory, bytes);
    munmap((void *)memory, bytes);
}

// The two take eight pages together, which a threshold that is a power of two could keep in step with.
KEPT static void leak_beside_churn(size_t bytes) {
    for (size_t leaked = 0; leaked < bytes; leaked += PAGE) {
        leak();
        churn();
    }
}

KEPT static void touch_and_free(size_t bytes) {
    for (size_t touched = 0; touched < bytes; touched += MIB) {
        volatile char *memory = map(MIB, 0, MADV_NOHUGEPAGE);
        touch(memory, MIB);
        munmap((void *)memory, MIB);
    }
}

// Long enough for its resident size to be read. Its amount is ignored.
static void rest(size_t bytes) {
    (void)bytes;
    usleep(1300000);
}

static const struct {
    const char *name;
    void (*run)(size_t);
} steps[] = {
    {"small", touch_small}, {"huge", touch_huge},        {"populate", populate},
    {"zeros", read_zeros},  {"file", cache_file},        {"rest", rest},
    {"free", touch_and_free}, {"leak", leak_beside_churn}, {"collapse", collapse},
};

int main(int count, char **words) {
    for (int word = 1; word < count; word++) {
        const char *name = strsep(&words[word], ":");
        size_t step = 0;
        while (strcmp(steps[step].name, name) != 0) {
            REQUIRE(++step < sizeof steps / sizeof *steps);
        }
        steps[step].run(words[word] == NULL ? 0 : strtoul(words[word], NULL, 10) * MIB);
    }
}
