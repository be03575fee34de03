//! `cargo xtask test-deploy`: the package and the image, under Debian's systemd, Docker and Podman.

use std::fs;

use anyhow::Result;
use nsprof_tests::paths::{self, Artifact, workspace_root};

use crate::dist;
use crate::shell::{Run, as_root, cargo};
use crate::tools::{self, Purpose};

pub fn run() -> Result<()> {
    tools::install_missing(Purpose::TestDeploy)?;
    // The cache must be the user's, although root fills this part of it.
    fs::create_dir_all(paths::cache())?;
    let make_root = workspace_root().join("tests/deployed/make-root.sh");
    let machine = as_root(make_root).arg(paths::cache()).read()?;
    dist::run(&dist::Options::default())?;
    eprintln!("The guest's console is target/guests/deployed/console");
    cargo("test --locked --package nsprof-tests --test deployed")
        .env("DEBIAN_MACHINE", machine)
        .env(Artifact::FRESH, Artifact::list([Artifact::Package]))
        .run()
}
