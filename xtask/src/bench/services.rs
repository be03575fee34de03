//! A busy machine with native, Go, Python, Java and Node services.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use nsprof_tests::{Cmd, Process, Scene, paths};

use super::{jvm, node};
use crate::tools::{self, Purpose};

/// Tomcat starts slowly beside the others.
const WARM_UP: Duration = Duration::from_secs(30);

pub fn install() -> Result<()> {
    jvm::home();
    node::install().and_then(|()| tools::install_missing(Purpose::JvmBench))
}

/// They run at nice 10, so that the meter gets to run.
pub fn start(scene: &Scene) -> Process {
    let script = Cmd::new("nice")
        .words("-n 10 bash")
        .arg(paths::workload_sources().join("bench/services.sh"));
    let goroot = Cmd::new("go").words("env GOROOT").run_tool();
    let variables =
        format!("JAVA_HOME={} NODE_PATH={}", jvm::home().display(), node::packages().display());
    let services =
        scene.start_paused(script.arg(node::program()).arg(goroot.trim()).env(&variables));
    sleep(WARM_UP);
    services
}
