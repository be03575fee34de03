// A name service module with one user, as LDAP's would be. It ends any nsprof that loads it, as a
// module for another glibc may.

#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

enum { USER = 5321, GROUP = 5322, OTHER_GROUP = 5323, LOADED_BY_NSPROF = 99 };

__attribute__((constructor)) static void refuse_nsprof(void) {
    char program[4096] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0 && strstr(program, "/nsprof")) {
        _exit(LOADED_BY_NSPROF);
    }
}

// NOLINTBEGIN: glibc chooses these names, and passes more arguments than are needed here.
enum nss_status _nss_directory_getpwuid_r(uid_t uid, struct passwd *user) {
    *user = (struct passwd){"grace", "x", USER, GROUP, "", "/home/grace", "/bin/sh"};
    return uid == USER ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_directory_initgroups_dyn(const char *name, gid_t primary, long *used, long *size,
                                              gid_t **groups) {
    (void)primary;
    if (strcmp(name, "grace") != 0 || *used == *size) {
        return NSS_STATUS_NOTFOUND;
    }
    (*groups)[(*used)++] = OTHER_GROUP;
    return NSS_STATUS_SUCCESS;
}
// NOLINTEND
