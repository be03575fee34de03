// Runs gaps.c as an add-on of Node's, Ruby's or PHP's. It does its work as it is loaded, and so needs
// none of their headers.

#include <stdlib.h>
#include <string.h>

enum { WORDS = 6 };

int main(int argc, char **argv);

static void run(void) {
    char *rest = getenv("GAPS_WORDS");
    char *argv[WORDS];
    for (int index = 0; index < WORDS; index++) {
        argv[index] = strsep(&rest, " ");
    }
    main(WORDS, argv);
}

void *napi_register_module_v1(void *environment, void *exports) {
    (void)environment;
    run();
    return exports;
}

void Init_gaps(void) { run(); }

void get_module(void) {
    run();
    exit(0);
}
