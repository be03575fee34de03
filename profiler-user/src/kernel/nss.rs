//! Keeps a static nsprof from loading the host's name service modules.
//!
//! glibc loads the modules that `/etc/nsswitch.conf` names even into a static program. They bring
//! the host's glibc with them, which works only by luck beside the one that we were linked with.

/// Call it before any thread starts. Users are then looked up in `/etc`, and hosts also by DNS.
pub fn keep_out_foreign_modules() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the declaration is that of `nss.h`, the strings end in NUL, and no lookup has begun.
    unsafe {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // A static program has no dynamic loader. These two services are part of glibc itself.
        if libc::getauxval(libc::AT_BASE) == 0 {
            for database in [c"passwd", c"group", c"initgroups"] {
                __nss_configure_lookup(database.as_ptr(), c"files".as_ptr());
            }
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
        }
    }
}
