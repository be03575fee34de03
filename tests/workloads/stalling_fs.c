// stalling_fs FILE SWITCH MOUNTPOINT: a FUSE mount that shows FILE as `app`. While SWITCH exists it
// takes requests and does not answer them, which leaves their senders unkillable.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static int file;
static const char *stall_switch;

static void stall(void) {
    while (access(stall_switch, F_OK) == 0) {
        usleep(10000);
    }
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *info) {
    (void)info;
    stall();
    if (strcmp(path, "/") == 0) {
        status->st_mode = S_IFDIR | 0755;
        return 0;
    }
    return strcmp(path, "/app") == 0 ? fstat(file, status) : -ENOENT;
}

static int on_open(const char *path, struct fuse_file_info *info) {
    (void)path;
    info->keep_cache = 1;
    stall();
    return 0;
}

static int on_read(const char *path, char *bytes, size_t size, off_t offset,
                   struct fuse_file_info *info) {
    (void)path;
    (void)info;
    stall();
    return (int)CHECK(pread(file, bytes, size, offset));
}

int main(int argc, char **argv) {
    if (argc != 4) {
        errx(99, "usage: stalling_fs FILE SWITCH MOUNTPOINT");
    }
    file = (int)CHECK(open(argv[1], O_RDONLY));
    stall_switch = argv[2];
    const struct fuse_operations operations = {
        .getattr = on_getattr, .open = on_open, .read = on_read};
    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    struct fuse *fuse = fuse_new(&args, &operations, sizeof operations, NULL);
    if (!fuse || fuse_mount(fuse, argv[3]) != 0) {
        errx(99, "cannot mount %s", argv[3]);
    }
    CHECK(dprintf(STDOUT_FILENO, "paused\n"));
    return fuse_loop(fuse);
}
