// The add-on of gaps.js. It does its work as it is loaded, and so needs none of Node's headers.

#include <stdlib.h>
#include <string.h>

enum { WORDS = 6 };

int main(int argc, char **argv);

void *napi_register_module_v1(void *environment, void *exports) {
    (void)environment;
    char *rest = getenv("GAPS_WORDS");
    char *argv[WORDS];
    for (int index = 0; index < WORDS; index++) {
        argv[index] = strsep(&rest, " ");
    }
    main(WORDS, argv);
    return exports;
}
