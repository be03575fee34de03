//! Ruby's offsets. It installs none of the headers that have them, but rbspy publishes what bindgen
//! makes of each release's.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use nsprof_tests::paths::target_dir;
use serde_json::Value;

use crate::shell::{Run, cargo, in_workspace};

const BINDINGS: &str = "rbspy-ruby-structs";
const MANIFEST: &str = r#"
package = { name = "probe", edition = "2021" }
bin = [{ name = "probe", path = "probe.rs" }]
dependencies = { rbspy-ruby-structs = "=0.55.0" }
[workspace]
"#;
const OLDEST: [u8; 3] = [3, 1, 0];

pub fn table() -> Result<String> {
    let folder = target_dir().join("ruby-layouts");
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), MANIFEST)?;
    let (mut modules, mut calls) = (include_str!("ruby.in").to_owned(), String::new());
    for ([major, minor, patch], bindings) in releases(folder.join("Cargo.toml"))? {
        let name = format!("ruby_{major}_{minor}_{patch}");
        writeln!(modules, "#[path = {bindings:?}] mod {name};")?;
        writeln!(calls, "({major}, {minor}, {patch}, layout!({name}, {major}, {minor})),")?;
    }
    fs::write(&source, format!("{modules} fn main() {{ print(&[{calls}]) }}"))?;
    in_workspace("rustc").arg("--edition=2021").arg(source).arg("-o").arg(&program).run()?;
    Ok(Command::new(program).read()? + "\n")
}

/// Each one's number and file, in order.
fn releases(manifest: PathBuf) -> Result<Vec<([u8; 3], PathBuf)>> {
    let described = cargo("metadata --format-version=1 --manifest-path").arg(manifest).read()?;
    let described: Value = serde_json::from_str(&described)?;
    let mut packages = described["packages"].as_array().into_iter().flatten();
    let found =
        packages.find(|it| it["name"] == BINDINGS).and_then(|it| it["manifest_path"].as_str());
    let sources =
        PathBuf::from(found.context("cargo did not fetch the bindings")?).with_file_name("src");
    let release = |file: PathBuf| {
        let numbers = file.file_stem()?.to_str()?.strip_prefix("ruby_")?.split('_');
        let numbers: Vec<u8> = numbers.map(|it| it.parse().ok()).collect::<Option<_>>()?;
        Some((numbers.try_into().ok().filter(|it| *it >= OLDEST)?, file))
    };
    let mut releases: Vec<_> =
        fs::read_dir(sources)?.filter_map(|it| release(it.ok()?.path())).collect();
    releases.sort();
    Ok(releases)
}
