// deny_syscall NUMBER ERRNO COMMAND...: runs COMMAND under a seccomp filter, as a container
// runtime would, and leaves its capabilities alone.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv) {
    if (argc < 4) {
        errx(99, "usage: deny_syscall NUMBER ERRNO COMMAND...");
    }
    const unsigned number = strtoul(argv[1], NULL, 10);
    const unsigned error = strtoul(argv[2], NULL, 10);
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {.len = sizeof rules / sizeof rules[0], .filter = rules};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    CHECK(execvp(argv[3], argv + 3));
}
