//! `cargo xtask dist`: the static binary and the Debian package.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nsprof_tests::guest::static_nsprof;
use nsprof_tests::paths::{self, workspace_root};

use crate::shell::{Run, build_nsprof, cargo};
use crate::tools::{self, Purpose};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each file's place in the checkout, and in the package.
const FILES: &[(&str, &str)] = &[
    ("deploy/agent.toml", "etc/nsprof/agent.toml"),
    ("deploy/nsprof.service", "usr/lib/systemd/system/nsprof.service"),
    ("deploy/nsprof.sysusers", "usr/lib/sysusers.d/nsprof.conf"),
    ("deploy/debian/conffiles", "DEBIAN/conffiles"),
    ("deploy/debian/postinst", "DEBIAN/postinst"),
    ("deploy/debian/prerm", "DEBIAN/prerm"),
    ("README.md", "usr/share/doc/nsprof/README.md"),
    ("LICENSE-APACHE", "usr/share/doc/nsprof/LICENSE-APACHE"),
    ("LICENSE-MIT", "usr/share/doc/nsprof/LICENSE-MIT"),
    ("profiler-ebpf/LICENSE-GPL", "usr/share/doc/nsprof/LICENSE-GPL"),
];

const COMPLETIONS: &[(&str, &str)] = &[
    ("nsprof.bash", "usr/share/bash-completion/completions/nsprof"),
    ("nsprof.fish", "usr/share/fish/vendor_completions.d/nsprof.fish"),
    ("_nsprof", "usr/share/zsh/vendor-completions/_nsprof"),
];

pub fn run() -> Result<()> {
    tools::install_missing(Purpose::Dist)?;
    build_static_nsprof()?;
    let (dist, scratch) = (paths::dist_dir(), paths::target_dir().join("debian"));
    make_empty(&dist)?;
    make_empty(&scratch)?;
    copy(&static_nsprof(), &dist.join("nsprof"))?;

    let root = scratch.join("root");
    copy(&static_nsprof(), &root.join("usr/bin/nsprof"))?;
    for (source, place) in FILES {
        copy(&workspace_root().join(source), &root.join(place))?;
    }
    copy_folder(&workspace_root().join("docs"), &root.join("usr/share/doc/nsprof/docs"))?;
    add_generated_files(&scratch, &root)?;
    pack(&root)?;
    eprintln!("wrote {} and {}", dist.join("nsprof").display(), paths::deb().display());
    Ok(())
}

/// Only the last link differs, so no dependency is built again. Cargo puts it in the ordinary
/// build's place, so that one is built afterwards.
fn build_static_nsprof() -> Result<()> {
    cargo("rustc --locked --release --package profiler-user --bin nsprof")
        .args(["--", "-Ctarget-feature=+crt-static"])
        .run()?;
    copy(&paths::nsprof(), &static_nsprof())?;
    build_nsprof()
}

fn add_generated_files(scratch: &Path, root: &Path) -> Result<()> {
    Command::new(static_nsprof()).arg("generate").arg(scratch).run()?;
    for (name, place) in COMPLETIONS {
        copy(&scratch.join("completions").join(name), &root.join(place))?;
    }
    let man = scratch.join("man");
    Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(&man).run()?;
    copy_folder(&man, &root.join("usr/share/man/man1"))
}

fn pack(root: &Path) -> Result<()> {
    let usage = Command::new("du").args(["-sk", "--apparent-size"]).arg(root).read()?;
    let kibibytes = usage.split_whitespace().next().context("du printed nothing")?;
    let control = fs::read_to_string(workspace_root().join("deploy/debian/control"))?;
    let control = control.replace("@VERSION@", VERSION).replace("@KIBIBYTES@", kibibytes);
    fs::write(root.join("DEBIAN/control"), control)?;
    // The builder's umask must not reach the package.
    Command::new("chmod").args(["--recursive", "u=rwX,go=rX,a-s"]).arg(root).run()?;
    // Every dpkg reads gzip, and the tests, which build a package each time, need not wait for xz.
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
        .args([root, &paths::deb()])
        .run()
}

fn make_empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot empty {}", folder.display()))?;
    }
    Ok(fs::create_dir_all(folder)?)
}

fn copy_folder(source: &Path, place: &Path) -> Result<()> {
    fs::read_dir(source)?.try_for_each(|entry| {
        let name = entry?.file_name();
        let (source, place) = (source.join(&name), place.join(&name));
        if source.is_dir() { copy_folder(&source, &place) } else { copy(&source, &place) }
    })
}

fn copy(source: &Path, place: &Path) -> Result<()> {
    fs::create_dir_all(place.parent().context("a file needs a folder")?)?;
    fs::copy(source, place)
        .with_context(|| format!("cannot copy {} to {}", source.display(), place.display()))?;
    Ok(())
}
