//! Programs that are newer than the distribution's, from conda-forge.

use std::path::{Path, PathBuf};

use crate::{Cmd, cache, paths, pypi};

/// The prefix of an environment with these packages, such as `openjdk=21`, installed on first use.
pub fn environment(name: &str, packages: &str) -> PathBuf {
    let python = pypi::python_with(pypi::SYSTEM_PYTHON.as_ref(), "py-rattler==0.28.0");
    let script = paths::workspace_root().join("tests/src/conda.py");
    let installer = |prefix: &Path| Cmd::new(&python).arg(&script).arg(prefix).words(packages);
    cache::installed(&format!("conda/{name}"), packages, installer)
}

/// The interpreter of a Python such as `3.12`, or the free-threaded `3.14t`.
pub fn python(version: &str) -> PathBuf {
    let packages = match version.strip_suffix('t') {
        Some(version) => format!("python-freethreading={version} pip"),
        None => format!("python={version} pip"),
    };
    environment(&format!("python-{version}"), &packages).join(format!("bin/python{version}"))
}

/// The home of a JDK such as `21`.
pub fn jdk(version: &str) -> PathBuf {
    let prefix = environment(&format!("jdk-{version}"), &format!("openjdk={version}"));
    if version == "8" { prefix } else { prefix.join("lib/jvm") }
}

/// The interpreter of a Ruby such as `3.4`.
pub fn ruby(version: &str) -> PathBuf {
    environment(&format!("ruby-{version}"), &format!("ruby={version}")).join("bin/ruby")
}
