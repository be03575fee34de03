// Changing what backs the running program's code, at the same address.
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "steps.h"

struct text {
    void *start;
    size_t length;
    off_t file_offset;
};

static int find_text(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            const size_t into_page = segment->p_vaddr % (size_t)getpagesize();
            *(struct text *)result = (struct text){
                .start = (void *)(object->dlpi_addr + segment->p_vaddr - into_page),
                .length = segment->p_filesz + into_page,
                .file_offset = (off_t)(segment->p_offset - into_page),
            };
        }
    }
    return 1; // The first object is the program.
}

static struct text own_text(void) {
    struct text text = {0};
    dl_iterate_phdr(find_text, &text);
    return text;
}

void move_text_to_anonymous_memory(void) {
    const struct text text = own_text();
    void *copy = (void *)CHECK(
        mmap(NULL, text.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    memcpy(copy, text.start, text.length);
    CHECK(mprotect(copy, text.length, PROT_READ | PROT_EXEC));
    CHECK(mremap(copy, text.length, text.length, MREMAP_MAYMOVE | MREMAP_FIXED, text.start));
}

void map_text_from_file(void) {
    const struct text text = own_text();
    const int file = (int)CHECK(open("/proc/self/exe", O_RDONLY));
    CHECK(mmap(text.start, text.length, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
               text.file_offset));
    CHECK(close(file));
}
