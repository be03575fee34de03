//! Builds of PHP. conda-forge has some releases and Debian others. Neither has 8.3.

use std::path::PathBuf;

use crate::{conda, debian};

pub const VERSIONS: [&str; 5] = ["8.0", "8.1", "8.2", "8.4", "8.5"];

/// The root of Debian's, for the releases that come from there.
pub fn debian_root(version: &str) -> Option<PathBuf> {
    let packages = ["cli", "fpm", "opcache"].map(|part| format!("php{version}-{part}"));
    Some(debian::root(suite(version)?, &packages.join(" ")))
}

pub fn conda_prefix(version: &str) -> PathBuf {
    conda::environment(&format!("php-{version}"), &format!("php={version}"))
}

pub fn headers(version: &str) -> PathBuf {
    let Some(suite) = suite(version) else { return conda_prefix(version).join("include/php") };
    let folder = debian::root(suite, &format!("php{version}-dev")).join("usr/include/php");
    let mut releases = folder.read_dir().expect("the package has headers").flatten();
    releases.next().expect("the package has headers").path()
}

fn suite(version: &str) -> Option<&'static str> {
    match version {
        "8.2" => Some("bookworm"),
        "8.4" => Some("trixie"),
        _ => None,
    }
}
