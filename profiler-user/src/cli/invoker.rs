//! The user who ran us through sudo.

use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{User, getgrouplist};

use crate::kernel::sys::Credentials;

pub struct Invoker {
    pub credentials: Credentials,
    /// Absent for an id that the user database does not have.
    pub account: Option<(String, PathBuf)>,
}

impl Invoker {
    pub fn from_environment() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let (uid, gid) = (number("SUDO_UID")?, number("SUDO_GID")?);
        if uid == 0 || !rustix::process::geteuid().is_root() {
            return None;
        }
        let user = User::from_uid(uid.into()).ok().flatten();
        let groups = user
            .as_ref()
            .and_then(|user| getgrouplist(&CString::new(&*user.name).ok()?, gid.into()).ok());
        Some(Self {
            credentials: Credentials {
                uid,
                gid,
                groups: groups.map_or(vec![gid], |all| all.into_iter().map(u32::from).collect()),
            },
            account: user.map(|user| (user.name, user.dir)),
        })
    }
}
