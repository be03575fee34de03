//! Programs that are newer than the distribution's, from conda-forge.

use std::path::PathBuf;

use crate::{Cmd, paths};

/// The interpreter of a Python such as `3.12`, or the free-threaded `3.14t`, installed on first use.
pub fn python(version: &str) -> PathBuf {
    let prefix = paths::cache().join(format!("python-{version}"));
    let python = prefix.join(format!("bin/python{version}"));
    let package = match version.strip_suffix('t') {
        Some(version) => format!("python-freethreading={version}"),
        None => format!("python={version}"),
    };
    if !python.exists() {
        let script = r#"tool=$(command -v micromamba || command -v mamba || command -v conda) ||
            { echo "this test needs $1 from conda-forge: put micromamba on PATH" >&2; exit 1; }
            "$tool" create --yes --quiet --prefix "$0" --channel conda-forge "$1" pip"#;
        Cmd::shell(script).arg(&prefix).arg(package).run_tool();
    }
    python
}
