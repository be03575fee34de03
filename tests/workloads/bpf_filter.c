#include "bpf_filter.h"

#include <linux/bpf.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

enum { INSTRUCTIONS = 4000 };

static int filter = -1;

void load_filter(void) {
    static struct bpf_insn code[INSTRUCTIONS];
    code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV, .imm = 1};
    for (int i = 1; i < INSTRUCTIONS - 1; i++) {
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL, .imm = 77};
    }
    code[INSTRUCTIONS - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    static union bpf_attr load = {
        .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = INSTRUCTIONS, .prog_name = "busy"};
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "GPL";
    filter = (int)CHECK(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load));
}

void run_filter(void) {
    static char packet[64];
    union bpf_attr run;
    memset(&run, 0, sizeof run);
    run.test.prog_fd = filter;
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 200;
    CHECK(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run));
}
