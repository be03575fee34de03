// A runtime that acts out the steps on its command line. Its code is at CODE_ADDRESS.
//
//   emit SHAPE      generate code: `leaf` sets up no frame; `framed` and `bare` call back into
//                   `native_leaf`, with a frame pointer and without; `large` is `bare`, padded
//   memfd           before `emit`: run the code from a shared memfd, as W^X runtimes do
//   burn MS         burn CPU time in that code, under outer, middle and hot
//   write TEXT      append to the perf map; `line NAME` appends a whole line for the code
//   flood MIB       append that much to the perf map, for a thousand other functions
//   spread MIB      as `flood`, but no function takes the place of another
//   dump CLOCK      start a jitdump, stamped by `monotonic` or `tsc`
//   load NAME       record the code in the dump, at line 42 of NAME.src
//   unwinding       before `load`: record how to unwind `large` code
//   ladder MS       after `emit` and `dump`: burn under hundreds of frames whose unwind information is
//                   costly, and is recorded anew all the time
//   move            move the code, and record that
//   name NAME       rename the process
//   pause           print "paused", then wait for a byte on stdin or for its end
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"
#include "check.h"

enum { CODE_ADDRESS = 0x10000000, PAGE = 4096, ROUNDS = 200000, LARGE = 1000 };

#ifdef __aarch64__
// mov w1, #0x1e0000; subs w1, w1, #1; b.ne back; ret
static const unsigned char leaf[] = {0xc1, 3, 0xa0, 0x52, 0x21, 4, 0, 0x71, 0xe1, 0xff, 0xff, 0x54, 0xc0, 3, 0x5f, 0xd6};
// stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret
static const unsigned char framed[] = {0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 3, 0, 0x91, 0, 0, 0x3f, 0xd6,
                                       0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 3, 0x5f, 0xd6};
// str x30, [sp, #-16]!; blr x0; ldr x30, [sp], #16; ret
static const unsigned char bare[] = {0xfe, 0x0f, 0x1f, 0xf8, 0, 0, 0x3f, 0xd6, 0xfe, 7, 0x41, 0xf8, 0xc0, 3, 0x5f, 0xd6};

static uint64_t cycles(void) {
    uint64_t count = 0;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
#else
// mov ecx, 2000000; dec ecx; jnz back; ret. The clock is read between calls, so they are long.
static const unsigned char leaf[] = {0xb9, 0x80, 0x84, 0x1e, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
// push rbp; mov rbp, rsp; call rdi; pop rbp; ret
static const unsigned char framed[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
// sub rsp, 24; call rdi; add rsp, 24; ret
static const unsigned char bare[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7, 0x48, 0x83, 0xc4, 24, 0xc3};

static uint64_t cycles(void) { return __builtin_ia32_rdtsc(); }
#endif

static unsigned char *code;
static uint64_t code_size;
static int memfd = -1;
static int dump = -1;
static bool by_tsc;

static bool is(const char *word, const char *step) { return strcmp(word, step) == 0; }

static __attribute__((noinline)) void native_leaf(void) {
    for (int round = 0; round < ROUNDS; round++) {
        __asm__ volatile("" : "+r"(round));
    }
}

static void run_code(void) { ((void (*)(void (*)(void)))code)(native_leaf); }

static void emit(const char *shape) {
    const unsigned char *bytes = is(shape, "leaf") ? leaf : is(shape, "framed") ? framed : bare;
    const size_t size = bytes == leaf ? sizeof leaf : bytes == framed ? sizeof framed : sizeof bare;
    code_size = is(shape, "large") ? LARGE : size;
    if (!code) {
        const int protection = PROT_READ | PROT_EXEC | (memfd < 0 ? PROT_WRITE : 0);
        const int sharing = memfd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
        code = mmap((void *)CODE_ADDRESS, PAGE, protection, MAP_FIXED | sharing, memfd, 0);
        CHECK(code);
    }
    if (memfd < 0) {
        memcpy(code, bytes, size);
        __builtin___clear_cache((char *)code, (char *)code + size);
    } else {
        CHECK(pwrite(memfd, bytes, size, 0));
    }
}

static FILE *open_map(void) {
    char path[32];
    CHECK(snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid()));
    FILE *map = fopen(path, "a");
    CHECK(map ? 0 : -1);
    return map;
}

static void flood(long mebibytes, size_t stride) {
    static char block[1 << 20];
    enum { LINE = 1024 };
    FILE *map = open_map();
    memset(block, 'x', sizeof block);
    for (size_t start = 0x20000000; mebibytes-- > 0; start += stride) {
        for (size_t line = 0; line < sizeof block / LINE; line++) {
            char *at = block + line * LINE;
            at[snprintf(at, LINE, "%zx 10 filler", start + line * 16)] = '_';
            at[LINE - 1] = '\n';
        }
        CHECK(fwrite(block, sizeof block, 1, map) - 1);
    }
    CHECK(fclose(map));
}

static void start_dump(const char *clock) {
    char path[32];
    CHECK(snprintf(path, sizeof path, "/tmp/jit-%d.dump", getpid()));
    dump = (int)CHECK(open(path, O_CREAT | O_TRUNC | O_RDWR, 0666));
    CHECK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0));
    by_tsc = is(clock, "tsc");
    const uint32_t header[] = {0x4a695444, 1, 40, 62, 0, getpid(), 0, 0, by_tsc, 0};
    CHECK(write(dump, header, sizeof header));
}

// A record is some words, then some text, then some bytes.
static void record(uint32_t kind, const uint64_t *words, size_t count, const char *text,
                   const void *bytes, size_t size) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now));
    const size_t length = text ? strlen(text) + 1 : 0;
    const uint64_t header[] = {kind | (16 + count * 8 + length + size) << 32,
                               by_tsc ? cycles() : now.tv_sec * 1000000000ULL + now.tv_nsec};
    CHECK(write(dump, header, sizeof header));
    CHECK(write(dump, words, count * 8));
    CHECK(write(dump, text ? text : "", length));
    CHECK(write(dump, bytes, size));
}

static void load(const char *name) {
    const uint64_t at = (uint64_t)code;
    char file[64];
    CHECK(snprintf(file, sizeof file, "%s.src", name));
    record(2, (uint64_t[]){at, 1, at, 42}, 4, file, "", 0);
    record(0, (uint64_t[]){0, at, at, code_size, 0}, 5, name, code, code_size);
}

static void unwinding(void) {
    // "The CFA is rsp + 8, with rip below it", then an entry in which it is rsp + 32 from byte 4
    // to byte 10. The section is to follow the code, so the code begins 1,032 bytes before.
    static const unsigned char eh_frame[] = {
        20, 0, 0, 0, 0,  0, 0, 0, 1,    'z',  'R',  0,    1,    0x78, 16, 1, 0x1b, 0x0c, 7,    8,  0x90, 1,    0, 0,
        20, 0, 0, 0, 28, 0, 0, 0, 0xf8, 0xfb, 0xff, 0xff, 0xe8, 3,    0,  0, 0,    0x44, 0x0e, 32, 0x46, 0x0e, 8, 0};
    record(4, (uint64_t[]){sizeof eh_frame, 0, 0}, 3, NULL, eh_frame, sizeof eh_frame);
}

static void record_and_climb(void) {
    static unsigned climbs;
    // As in `unwinding`, but the entry says "the CFA is rsp + 8" over and over.
    static unsigned char eh_frame[24 + (240 << 10)] = {
        20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0};
    if (climbs++ % 256 == 0) {
        const int32_t entry[] = {sizeof eh_frame - 28, 28, -PAGE - 32, PAGE, 0};
        memcpy(eh_frame + 24, entry, sizeof entry);
        for (size_t at = 24 + sizeof entry; at < sizeof eh_frame; at += 2) {
            memcpy(eh_frame + at, (unsigned char[]){0x0e, 0x08}, 2);
        }
        record(4, (uint64_t[]){sizeof eh_frame, 0, 0}, 3, NULL, eh_frame, sizeof eh_frame);
        load("ladder");
    }
    run_code();
}

static void ladder(long milliseconds) {
    // call the next rung; ret
    static const unsigned char rung[] = {0xe8, 1, 0, 0, 0, 0xc3};
    // call rdi; ret
    static const unsigned char top[] = {0xff, 0xd7, 0xc3};
    for (code_size = 0; code_size < PAGE - 2 * sizeof rung; code_size += sizeof rung) {
        memcpy(code + code_size, rung, sizeof rung);
    }
    memcpy(code + code_size, top, sizeof top);
    code_size += sizeof top;
    OUTER(milliseconds, record_and_climb);
}

static void move(void) {
    const uint64_t from = (uint64_t)code;
    code = memcpy(code + PAGE / 2, code, code_size);
    record(1, (uint64_t[]){0, (uint64_t)code, from, (uint64_t)code, code_size, 0}, 6, NULL, "", 0);
}

static void append(const char *step, const char *text) {
    FILE *map = open_map();
    CHECK(is(step, "line") ? fprintf(map, "%x %lx %s\n", CODE_ADDRESS, code_size, text) : fputs(text, map));
    CHECK(fclose(map));
}

static void act(const char *step, const char *argument) {
    if (is(step, "emit")) {
        emit(argument);
    } else if (is(step, "write") || is(step, "line")) {
        append(step, argument);
    } else if (is(step, "flood") || is(step, "spread")) {
        flood(strtol(argument, NULL, 10), is(step, "spread") ? 1 << 14 : 0);
    } else if (is(step, "dump")) {
        start_dump(argument);
    } else if (is(step, "load")) {
        load(argument);
    } else if (is(step, "name")) {
        CHECK(prctl(PR_SET_NAME, argument));
    } else if (is(step, "ladder")) {
        ladder(strtol(argument, NULL, 10));
    } else if (is(step, "burn")) {
        OUTER(strtol(argument, NULL, 10), run_code);
    } else {
        errx(99, "unknown step %s", step);
    }
}

int main(int count, char **words) {
    keep_proc();
    for (int at = 1; at < count; at++) {
        const char *step = words[at];
        if (is(step, "memfd")) {
            memfd = (int)CHECK(memfd_create("doublemapper", 0));
            CHECK(ftruncate(memfd, PAGE));
        } else if (is(step, "unwinding")) {
            unwinding();
        } else if (is(step, "move")) {
            move();
        } else if (is(step, "pause")) {
            CHECK(dprintf(STDOUT_FILENO, "paused\n"));
            CHECK(read(STDIN_FILENO, &(char){0}, 1));
        } else {
            at++;
            act(step, at < count ? words[at] : "");
        }
    }
}
