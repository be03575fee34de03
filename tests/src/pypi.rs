//! Programs that Debian lacks, from PyPI.

use std::path::{Path, PathBuf};

use crate::{Cmd, cache};

pub(crate) const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// Installed on first use.
pub fn program(package: &str, version: &str, program: &str) -> PathBuf {
    python_with(SYSTEM_PYTHON.as_ref(), &format!("{package}=={version}")).with_file_name(program)
}

/// The interpreter of an environment that has these packages, installed on first use.
pub fn python_with(python: &Path, packages: &str) -> PathBuf {
    let interpreter = python.file_name().expect("an interpreter").display();
    let name = format!("pypi/{interpreter}-{}", packages.replace(' ', "-"));
    let script = r#"folder=$1; shift; "$0" -m venv "$folder" &&
        "$folder/bin/pip" install --quiet --only-binary=:all: "$@""#;
    let installer = |folder: &Path| Cmd::shell(script).arg(python).arg(folder).words(packages);
    cache::installed(&name, packages, installer).join("bin/python")
}

pub fn py_spy() -> PathBuf {
    program("py-spy", "0.4.4", "py-spy")
}
