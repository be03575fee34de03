//! `cargo xtask layouts`: where each interpreter keeps what nsprof reads, from its own headers.

pub mod php;
pub mod python;
mod ruby;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nsprof_tests::paths::{target_dir, workspace_root};

use crate::shell::{Run, in_workspace};
use crate::tools::{self, Purpose};

pub fn run(check: bool) -> Result<()> {
    tools::install_missing(Purpose::Lint)?;
    write("python", &python::table()?, check)?;
    write("ruby", &ruby::table()?, check)?;
    write("php", &php::table()?, check)
}

fn write(runtime: &str, table: &str, check: bool) -> Result<()> {
    let name = format!("profiler-user/src/runtimes/{runtime}/layouts.rs");
    let (path, table) =
        (workspace_root().join(&name), format!("//! Written by `cargo xtask layouts`.\n\n{table}"));
    if fs::read_to_string(&path).is_ok_and(|committed| committed == table) {
        eprintln!("{name} is up to date");
        return Ok(());
    }
    ensure!(!check, "{name} differs from the headers: run `cargo xtask layouts` and commit it");
    fs::write(path, table).with_context(|| format!("cannot write {name}"))
}

/// What a program in this folder prints.
fn probe(source: &str, flags: Vec<String>) -> Result<String> {
    let (source, program) = (format!("xtask/src/layouts/{source}"), target_dir().join("layouts"));
    in_workspace("cc").args(flags).args([&source, "-o"]).arg(&program).run()?;
    Command::new(program).read()
}
