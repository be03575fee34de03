//! Programs that are newer than the distribution's, from conda-forge.

use std::env;
use std::path::PathBuf;

use crate::Cmd;

/// The interpreter of a Python such as `3.12`, installed on first use.
pub fn python(version: &str) -> PathBuf {
    let home = || PathBuf::from(env::var_os("HOME").expect("HOME is set")).join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let prefix = cache.join(format!("nsprof/python-{version}"));
    let python = prefix.join(format!("bin/python{version}"));
    if !python.exists() {
        let script = r#"tool=$(command -v micromamba || command -v mamba || command -v conda) ||
            { echo "this test needs Python $1 from conda-forge: put micromamba on PATH" >&2; exit 1; }
            "$tool" create --yes --quiet --prefix "$0" --channel conda-forge "python=$1""#;
        Cmd::shell(script).arg(&prefix).arg(version).run_tool();
    }
    python
}
