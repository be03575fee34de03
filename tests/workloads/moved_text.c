// Moves code to other memory at the same address, as programs do to put it on huge pages:
//
//   load FILE     load a library built with the prefix `lib`; later steps are about its code, and
//                 until then about the program's own
//   mremap        copy the code, make the copy executable, and move it over the original
//   mremap-late   the same, but make it executable only once it is in place
//   copy-back     map anonymous memory over the code, and copy it back
//   memfd         map a copy in a memfd over the code
//   forge         before any of those: put a loop in the copy, in place of all of the code
//   writable      make the code writable, and leave it so
//   patch         put that loop in place of the code, with no system call
//   burn MS       burn in that code
//   pause         print "paused", then wait for a byte on stdin or for its end
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"
#include "check.h"
#include "script.h"

enum { PAGE = 4096, WRITABLE = PROT_READ | PROT_WRITE, RUNNABLE = PROT_READ | PROT_EXEC };

static void (*outer)(long, work_fn) = OUTER;
static char *text;
static size_t length;
static bool is_forged;

static int find_text(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size;
    (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)outer - start < segment->p_filesz) {
            text = (char *)(start - start % PAGE);
            length = (start % PAGE + segment->p_filesz + PAGE - 1) / PAGE * PAGE;
        }
    }
    return 0;
}

static char *anonymous(void *address, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    return (char *)CHECK(mmap(address, length, protection, flags, -1, 0));
}

static void forge(char *code) {
    // mov ecx, 200000; dec ecx; jnz back; ret
    static const unsigned char loop[] = {0xb9, 0x40, 0x0d, 3, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
    memset(code, 0xc3, length);
    memcpy(code + ((char *)outer - text), loop, sizeof loop);
}

static char *copy_text(void) {
    dl_iterate_phdr(find_text, NULL);
    char *copy = memcpy(anonymous(NULL, WRITABLE), text, length);
    if (is_forged) {
        forge(copy);
    }
    return copy;
}

static void move(const char *way) {
    char *copy = copy_text();
    if (is(way, "mremap")) {
        CHECK(mprotect(copy, length, RUNNABLE));
        CHECK(mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, text));
    } else if (is(way, "mremap-late")) {
        CHECK(mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, text));
        CHECK(mprotect(text, length, RUNNABLE));
    } else if (is(way, "copy-back")) {
        memcpy(anonymous(text, WRITABLE | PROT_EXEC), copy, length);
        CHECK(mprotect(text, length, RUNNABLE));
    } else if (is(way, "memfd")) {
        const int file = (int)CHECK(memfd_create("text", 0));
        CHECK(write(file, copy, length));
        CHECK(mmap(text, length, RUNNABLE, MAP_PRIVATE | MAP_FIXED, file, 0));
    } else {
        errx(99, "unknown step: %s", way);
    }
}

static void run_forgery(void) { outer(0, NULL); }

int main(int argc, char **argv) {
    (void)argc;
    keep_proc();
    for (script = argv + 1; *script;) {
        const char *step = next_word();
        if (is(step, "load")) {
            void *library = dlopen(next_word(), RTLD_NOW);
            outer = library ? (void (*)(long, work_fn))dlsym(library, "lib_outer") : NULL;
            CHECK(outer ? 0 : -1);
        } else if (is(step, "forge")) {
            is_forged = true;
        } else if (is(step, "writable")) {
            CHECK(mprotect(text, length, WRITABLE | PROT_EXEC));
        } else if (is(step, "patch")) {
            forge(text);
            is_forged = true;
        } else if (is(step, "burn") && is_forged) {
            OUTER(next_number(), run_forgery);
        } else if (is(step, "burn")) {
            outer(next_number(), NULL);
        } else if (is(step, "pause")) {
            CHECK(dprintf(STDOUT_FILENO, "paused\n"));
            CHECK(read(STDIN_FILENO, &(char){0}, 1));
        } else {
            move(step);
        }
    }
    return 0;
}
