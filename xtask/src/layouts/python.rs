//! CPython's offsets.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use nsprof_tests::conda;

/// The minor version, and whether it is free-threaded. One release's headers serve for both kinds.
const BUILDS: [(u8, bool); 11] = [
    (8, false),
    (9, false),
    (10, false),
    (11, false),
    (12, false),
    (13, false),
    (13, true),
    (14, false),
    (14, true),
    (15, false),
    (15, true),
];

pub fn table() -> Result<String> {
    let columns = BUILDS.iter().map(|&build| probe(build)).collect::<Result<Vec<_>>>()?;
    let mut table = format!(
        "use super::abi::{{FIELDS, Field}};\nuse super::build::Offset::{{self, At, Is}};\n\n\
         /// The minor version, and whether it is free-threaded.\n\
         pub const BUILDS: [(u8, bool); {}] = {BUILDS:?};\n\n\
         pub const OFFSETS: [(Field, [Offset; BUILDS.len()]); FIELDS] = [\n",
        BUILDS.len()
    );
    for (row, (field, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|column| column[row].1.as_str()).collect();
        writeln!(table, "    (Field::{field}, [{}]),", cells.join(", "))?;
    }
    Ok(table + "];\n")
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
    let row =
        |line: &str| line.split_once(' ').map(|(field, offset)| (field.into(), offset.into()));
    Ok(super::probe("python.c", probe_flags(build))?.lines().filter_map(row).collect())
}
