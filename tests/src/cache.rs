//! Installing tools on first use, in a cache that test processes share.

use std::path::{Path, PathBuf};

use crate::{Cmd, paths};

/// The note of the contents comes last, so an installation that was interrupted is begun again.
const INSTALL_ONCE: &str = r#"set -e; folder=$0 contents=$1; shift
    mkdir -p "${folder%/*}"
    exec 9>"$folder.lock"; flock 9
    [ "$(cat "$folder/contents" 2>/dev/null)" != "$contents" ] || exit 0
    rm -rf "$folder"
    "$@"
    echo "$contents" >"$folder/contents""#;

/// The folder `name` in the cache, which `installer` fills unless it already has these contents.
pub(crate) fn installed(name: &str, contents: &str, installer: impl Fn(&Path) -> Cmd) -> PathBuf {
    let folder = paths::cache().join(name);
    Cmd::shell(INSTALL_ONCE).arg(&folder).arg(contents).then(installer(&folder)).run_tool();
    folder
}
