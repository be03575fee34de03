//! `cargo xtask dist`: the static binary and the Debian package.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nsprof_tests::ARM64_TARGET;
use nsprof_tests::paths::{self, workspace_root};

use crate::shell::{Run, build_nsprof, cargo, in_workspace};
use crate::tools::{self, Purpose};

const X86_64_TARGET: &str = "x86_64-unknown-linux-gnu";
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
    ("CHANGELOG.md", "usr/share/doc/nsprof/CHANGELOG.md"),
    ("LICENSE-APACHE", "usr/share/doc/nsprof/LICENSE-APACHE"),
    ("LICENSE-MIT", "usr/share/doc/nsprof/LICENSE-MIT"),
    ("profiler-ebpf/LICENSE-GPL", "usr/share/doc/nsprof/LICENSE-GPL"),
];

const COMPLETIONS: &[(&str, &str)] = &[
    ("nsprof.bash", "usr/share/bash-completion/completions/nsprof"),
    ("nsprof.fish", "usr/share/fish/vendor_completions.d/nsprof.fish"),
    ("_nsprof", "usr/share/zsh/vendor-completions/_nsprof"),
];

#[derive(clap::Args, Default)]
pub struct Options {
    /// Build for another machine than this one
    #[arg(long, value_parser = [X86_64_TARGET, ARM64_TARGET])]
    pub target: Option<String>,
}

pub fn run(Options { target }: &Options) -> Result<()> {
    tools::install_missing(Purpose::Dist)?;
    let cross = foreign(target.as_deref());
    let is_arm64 = cross.unwrap_or(ARCH).starts_with("aarch64");
    let architecture = if is_arm64 { "arm64" } else { "amd64" };
    let program = build_static_nsprof(cross)?;
    let (dist, scratch) = (paths::dist_dir(), paths::target_dir().join("debian"));
    make_empty(&scratch)?;
    // The Dockerfile takes the folder of the platform that it is built for.
    copy(&program, &dist.join(architecture).join("nsprof"))?;
    if cross.is_none() {
        copy(&program, &dist.join("nsprof"))?;
    }

    let root = scratch.join("root");
    copy(&program, &root.join("usr/bin/nsprof"))?;
    for (source, place) in FILES {
        copy(&workspace_root().join(source), &root.join(place))?;
    }
    copy_folder(&workspace_root().join("docs"), &root.join("usr/share/doc/nsprof/docs"))?;
    add_generated_files(&scratch, &root)?;
    pack(&root, architecture)?;
    eprintln!("wrote {architecture}/nsprof and a package in {}", dist.display());
    Ok(())
}

fn foreign(target: Option<&str>) -> Option<&str> {
    target.filter(|target| !target.starts_with(ARCH))
}

/// Only the last link differs, so no dependency is built again. Cargo puts it in the ordinary
/// build's place, so that one is built afterwards. It also writes the manual for any target.
pub fn build_static_nsprof(target: Option<&str>) -> Result<PathBuf> {
    let cross = foreign(target);
    let words = "rustc --locked --release --package profiler-user --bin nsprof";
    let mut build = cross.map_or_else(|| Ok(cargo(words)), |target| cross_cargo(words, target))?;
    build.args(["--", "-Ctarget-feature=+crt-static"]).run()?;
    let built = paths::target_dir().join(cross.unwrap_or_default()).join("release/nsprof");
    let program = built.with_file_name("nsprof-static");
    copy(&built, &program)?;
    build_nsprof().map(|()| program)
}

/// `cargo WORDS` for another machine, with the tools for that installed.
pub fn cross_cargo(words: &str, target: &str) -> Result<Command> {
    let is_arm64 = target == ARM64_TARGET;
    tools::install_missing(if is_arm64 { Purpose::ForArm64 } else { Purpose::ForX86_64 })?;
    let libraries = ["--print", "target-libdir", "--target", target];
    if !Path::new(&in_workspace("rustc").args(libraries).read()?).exists() {
        in_workspace("rustup").args(["target", "add", target]).run()?;
    }
    let mut cargo = cargo(words);
    let linker = format!("target.{target}.linker='{}-gcc'", target.replace("-unknown", ""));
    cargo.args(["--target", target, "--config", &linker]);
    Ok(cargo)
}

fn add_generated_files(scratch: &Path, root: &Path) -> Result<()> {
    Command::new(paths::nsprof()).arg("generate").arg(scratch).run()?;
    for (name, place) in COMPLETIONS {
        copy(&scratch.join("completions").join(name), &root.join(place))?;
    }
    let man = scratch.join("man");
    Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(&man).run()?;
    copy_folder(&man, &root.join("usr/share/man/man1"))
}

fn pack(root: &Path, architecture: &str) -> Result<()> {
    let usage = Command::new("du").args(["-sk", "--apparent-size"]).arg(root).read()?;
    let kibibytes = usage.split_whitespace().next().context("du printed nothing")?;
    let control = fs::read_to_string(workspace_root().join("deploy/debian/control"))?;
    let control = control.replace("@VERSION@", VERSION).replace("@KIBIBYTES@", kibibytes);
    fs::write(root.join("DEBIAN/control"), control.replace("@ARCHITECTURE@", architecture))?;
    // The builder's umask must not reach the package.
    Command::new("chmod").args(["--recursive", "u=rwX,go=rX,a-s"]).arg(root).run()?;
    // Every dpkg reads gzip, and the tests of the package need not wait for xz.
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
        .args([root, &paths::dist_dir().join(format!("nsprof_{VERSION}_{architecture}.deb"))])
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
