// Sandboxes and containers.
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "steps.h"

void enter_empty_root(void) {
    CHECK(unshare(CLONE_NEWNS));
    CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    CHECK(mount("empty", "/tmp", "tmpfs", 0, NULL));
    CHECK(chdir("/tmp"));
    // This stacks the old root on the new one, so that it needs no folder there.
    CHECK(syscall(SYS_pivot_root, ".", "."));
    CHECK(umount2(".", MNT_DETACH));
    CHECK(chdir("/"));
}

void copy_to(int source, char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST) {
            err(99, "mkdir %s", path);
        }
        *slash = '/';
    }
    const int copy = (int)CHECK(open(path, O_WRONLY | O_CREAT | O_EXCL, 0755));
    off_t offset = 0;
    while (CHECK(sendfile(copy, source, &offset, 1 << 20)) > 0) {
    }
    CHECK(close(copy));
}
