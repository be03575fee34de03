//! `cargo xtask python-layouts`: where each CPython keeps what nsprof reads, from its own headers.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nsprof_tests::conda;
use nsprof_tests::paths::{target_dir, workspace_root};

use crate::shell::{Run, in_workspace};
use crate::tools::{self, Purpose};

const TABLE: &str = "profiler-user/src/runtimes/python/layouts.rs";
const PROBE: &str = "xtask/src/python_layouts.c";
/// The minor version, and whether it is free-threaded. One release's headers serve for both kinds.
const BUILDS: [(u8, bool); 8] = [
    (11, false),
    (12, false),
    (13, false),
    (13, true),
    (14, false),
    (14, true),
    (15, false),
    (15, true),
];

pub fn run(check: bool) -> Result<()> {
    tools::install_missing(Purpose::Lint)?;
    let columns = BUILDS.iter().map(|&build| probe(build)).collect::<Result<Vec<_>>>()?;
    let mut table = format!(
        "//! Written by `cargo xtask python-layouts`, from CPython's headers.\n\n\
         use super::abi::{{FIELDS, Field}};\nuse super::build::Offset::{{self, At, Is}};\n\n\
         /// The minor version, and whether it is free-threaded.\n\
         pub const BUILDS: [(u8, bool); {}] = {BUILDS:?};\n\n\
         pub const OFFSETS: [(Field, [Offset; BUILDS.len()]); FIELDS] = [\n",
        BUILDS.len()
    );
    for (row, (field, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|column| column[row].1.as_str()).collect();
        writeln!(table, "    (Field::{field}, [{}]),", cells.join(", "))?;
    }
    table += "];\n";

    let path = workspace_root().join(TABLE);
    if fs::read_to_string(&path).is_ok_and(|committed| committed == table) {
        eprintln!("{TABLE} is up to date");
        return Ok(());
    }
    ensure!(
        !check,
        "{TABLE} differs from the headers: run `cargo xtask python-layouts` and commit it"
    );
    fs::write(path, table).with_context(|| format!("cannot write {TABLE}"))
}

/// What the probe needs to compile, for the linters too.
pub fn probe_flags((minor, is_free_threaded): (u8, bool)) -> Vec<String> {
    let name = format!("python3.{minor}");
    let prefix = match minor {
        11 => PathBuf::from("/usr"),
        _ => conda::python(&format!("3.{minor}"))
            .ancestors()
            .nth(2)
            .map(PathBuf::from)
            .unwrap_or_default(),
    };
    let headers = format!("-isystem{}", prefix.join("include").join(name).display());
    [headers].into_iter().chain(is_free_threaded.then(|| "-DPy_GIL_DISABLED=1".into())).collect()
}

/// Each field's name, and its offset in Rust.
fn probe(build: (u8, bool)) -> Result<Vec<(String, String)>> {
    let program = target_dir().join("python-layouts");
    in_workspace("cc").args(probe_flags(build)).args([PROBE, "-o"]).arg(&program).run()?;
    let row =
        |line: &str| line.split_once(' ').map(|(field, offset)| (field.into(), offset.into()));
    Ok(Command::new(program).read()?.lines().filter_map(row).collect())
}
