//! PHP's offsets.

use anyhow::Result;
use nsprof_tests::php;

pub fn table() -> Result<String> {
    let row = |version| Ok(format!("    {},\n", super::probe("php.c", probe_flags(version))?));
    let rows: String = php::VERSIONS.into_iter().map(row).collect::<Result<_>>()?;
    let count = php::VERSIONS.len();
    Ok(format!(
        "use super::abi::Layout;\n\npub const LAYOUTS: [((u8, u8), Layout); {count}] = [\n{rows}];\n"
    ))
}

/// What the probe needs to compile, for the linters too.
pub fn probe_flags(version: &str) -> Vec<String> {
    let headers = php::headers(version);
    let folders =
        ["", "main", "Zend", "TSRM"].map(|it| format!("-isystem{}", headers.join(it).display()));
    [&folders[..], &["-D_GNU_SOURCE".into()]].concat()
}
