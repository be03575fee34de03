//! Debian's own builds, which are stripped, of any suite and without installing them.

use std::path::{Path, PathBuf};

use crate::{Cmd, Container, Scene, cache, paths};

/// A root with these packages and all that they need, unpacked on first use.
pub fn root(suite: &str, packages: &str) -> PathBuf {
    let fetch = |root: &Path| {
        let script = paths::workspace_root().join("tests/guest/fetch-root.sh");
        Cmd::new(script).arg(root).words(&format!("{suite} amd64 {packages}"))
    };
    let first = packages.split(' ').next().unwrap_or_default();
    cache::installed(&format!("{suite}-{first}"), packages, fetch)
}

/// A container with that root's programs and libraries.
pub fn container(scene: &Scene, root: &Path) -> Container {
    ["usr", "lib", "lib64"].iter().fold(Container::new(scene), |container, folder| {
        // From trixie on, the last two are only links into the first, which no package has.
        let own = Some(root.join(folder)).filter(|it| it.exists());
        container.with_mount(own.unwrap_or(root.join("usr").join(folder)), &format!("/{folder}"))
    })
}
