//! The user who ran us through sudo.

use std::ffi::CString;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{User, getgrouplist};

use crate::kernel::sys::Credentials;

pub struct SudoUser {
    pub credentials: Credentials,
    /// Absent for an id that the user database does not have.
    pub account: Option<(String, PathBuf)>,
}

impl SudoUser {
    pub fn from_environment() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let (uid, gid) = (number("SUDO_UID")?, number("SUDO_GID")?);
        if uid == 0 || !rustix::process::geteuid().is_root() {
            return None;
        }
        let (account, groups) = look_up(uid, gid).or_else(|| ask_host(uid)).unzip();
        let groups = groups.flatten().unwrap_or(vec![gid]);
        Some(Self { credentials: Credentials { uid, gid, groups }, account })
    }
}

/// A name and a home, and the groups if they can be listed.
type Entry = ((String, PathBuf), Option<Vec<u32>>);

fn look_up(uid: u32, gid: u32) -> Option<Entry> {
    let user = User::from_uid(uid.into()).ok()??;
    let groups = getgrouplist(&CString::new(&*user.name).ok()?, gid.into()).ok();
    Some(((user.name, user.dir), groups.map(|all| all.into_iter().map(u32::from).collect())))
}

/// For a user from LDAP or the like, whom a static nsprof cannot look up (`kernel/nss.rs`).
fn ask_host(uid: u32) -> Option<Entry> {
    let ask = |program, option: &str| {
        let output = Command::new(program).args([option, &uid.to_string()]).output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    };
    let entry = ask("/usr/bin/getent", "passwd")?;
    let [name, _, _, _, _, home, ..] = entry.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let groups = ask("/usr/bin/id", "-G");
    let groups = groups.and_then(|ids| ids.split_whitespace().map(|id| id.parse().ok()).collect());
    Some(((name.into(), home.into()), groups))
}
