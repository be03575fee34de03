//! `cargo xtask test`: the unit tests, then the end-to-end tests as root.

use std::env;

use anyhow::Result;

use crate::dist;
use crate::shell::{Run, cargo, is_root};
use crate::tools::{self, Purpose};

pub fn run(filters: &[String]) -> Result<()> {
    tools::install_missing(Purpose::Test)?;
    cargo("test --locked --workspace --exclude nsprof-tests --").args(filters).run()?;

    // The tests use the ordinary build, the static one and the package.
    dist::run()?;
    let mut end_to_end = cargo("test --locked --package nsprof-tests");
    if !is_root() {
        end_to_end.arg("--config").arg(sudo_runner()?);
    }
    // One at a time: the tests measure CPU time, and some make up to 200 processes.
    end_to_end.args(["--", "--test-threads=1"]).args(filters).run()
}

/// Cargo builds as the user, and only the test binary goes through sudo.
fn sudo_runner() -> Result<String> {
    let mut runner = ["sudo", "--preserve-env", "env"].map(String::from).to_vec();
    // sudo resets these even so, and the tests need the user's cargo and Go.
    runner.push(format!("PATH={}:/usr/sbin:/sbin", env::var("PATH")?));
    runner.push(format!("HOME={}", env::var("HOME")?));
    // An array of strings in JSON is one in TOML too.
    Ok(format!("target.'cfg(all())'.runner = {}", serde_json::to_string(&runner)?))
}
