// Reads the steps on a workload's command line.
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static char **script;

static inline char *next_word(void) {
    if (!*script) {
        errx(99, "the steps end too early");
    }
    return *script++;
}

static inline long next_number(void) { return strtol(next_word(), NULL, 10); }

static inline bool is(const char *word, const char *step) { return strcmp(word, step) == 0; }
