//! What a program goes by when nothing else names its service.

use super::options::is_among;
use super::{base_name, is_descriptor, terminated};
use crate::model::{limits, text};

/// What nsprof's own processes are started as, and the name of their service.
pub const OWN_NAME: &str = engine::profile::OWN_NAME;
/// Many services on one host have a script of such a name, or keep it in such a folder.
const COMMON_SCRIPTS: &str = "__main__ app application index main manage run server start www";
const COMMON_FOLDERS: &str = "bin build dist lib out src target";

/// For a command line as it was at the exec. Empty if its first word is no plain name.
pub fn started_as(command_line: &[u8]) -> String {
    plain_name(terminated(command_line).next().unwrap_or_default())
}

/// For a command line as it is now, whose first word may be a title. `executed` is the path that
/// the exec was given.
pub fn running_as(command_line: &[u8], executed: &[u8]) -> String {
    // A `#!` line puts its interpreter first, and the script after it or after one option.
    let is_script = terminated(command_line).skip(1).take(2).any(|word| word == executed);
    let first = started_as(command_line);
    if is_script || first == OWN_NAME { first } else { plain_name(executed) }
}

/// A login shell's begins with `-`, and that of a daemon which systemd is to spare with `@`.
fn plain_name(path: &[u8]) -> String {
    let path = text::borrowed(path);
    let name = base_name(&path).trim_start_matches(['-', '@']);
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "._+-".contains(it))
        && name.len() <= limits::APP_BYTES
        && !path.contains(char::is_whitespace)
        && !is_descriptor(&path);
    if is_plain { name.to_owned() } else { String::new() }
}

/// A script's base name, after as many of its folders as tell it from other services' scripts.
pub fn script_name(path: &str) -> String {
    telling_tail(path).0
}

/// Whether [`script_name`] would say more if it had the path from the root.
pub fn needs_working_folder(path: &str) -> bool {
    !path.starts_with('/') && !telling_tail(path).1
}

/// Also says whether the path was long enough.
fn telling_tail(path: &str) -> (String, bool) {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    let script = parts.pop().unwrap_or_default();
    let stem = script.rsplit_once('.').map_or(script, |(stem, _)| stem);
    let (mut tail, mut is_telling) = (script.to_owned(), !is_among(stem, COMMON_SCRIPTS));
    while !is_telling
        && let Some(folder) = parts.pop().filter(|it| it.len() + tail.len() < limits::APP_BYTES)
    {
        (tail, is_telling) = (format!("{folder}/{tail}"), !is_among(folder, COMMON_FOLDERS));
    }
    (tail, is_telling)
}
