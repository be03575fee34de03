//! The JVM: what its samples cost, and whether they agree with async-profiler's.

mod agreement;
mod cost;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use nsprof_tests::{Cmd, conda, java, paths};

use super::Options;
use super::table::Table;
use crate::shell::Run;
use crate::tools::{self, Purpose};

const ASYNC_PROFILER: &str = "4.6";
const LIBRARY: &str = "linux-x64/libasyncProfiler.so";

fn home() -> PathBuf {
    conda::jdk("21")
}

fn peer_folder() -> PathBuf {
    paths::cache().join(format!("async-profiler-{ASYNC_PROFILER}"))
}

/// The JVM's flag that has async-profiler write the file `stacks`.
fn async_profiler(hertz: u32) -> String {
    let (library, interval) = (peer_folder().join(LIBRARY), 1_000_000_000 / hertz);
    format!(
        "-agentpath:{}=start,event=cpu,interval={interval},collapsed,ann,file=stacks",
        library.display()
    )
}

/// A step of `bench/jvm.sh`.
fn script(words: &str) -> Cmd {
    let script = Cmd::new("bash").arg(paths::workload_sources().join("bench/jvm.sh")).words(words);
    script.env(&format!("JAVA_HOME={}", home().display()))
}

pub fn install() -> Result<()> {
    tools::install_missing(Purpose::JvmBench)?;
    java::classes();
    let (folder, jar) = (peer_folder(), home().join("bin/jar"));
    if folder.join(LIBRARY).exists() {
        return Ok(());
    }
    Command::new("mvn")
        .args(["--quiet", "dependency:copy"])
        .arg(format!("-Dartifact=tools.profiler:async-profiler:{ASYNC_PROFILER}"))
        .arg(format!("-DoutputDirectory={}", folder.display()))
        .run()?;
    let archive = format!("async-profiler-{ASYNC_PROFILER}.jar");
    Command::new(jar).current_dir(folder).args(["xf", &archive, LIBRARY]).run()
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    let is_chosen = |job: &str| options.only.as_ref().is_none_or(|part| job.contains(part));
    if is_chosen("cost") {
        cost::of_a_sample(options, &mut table)?;
    }
    if is_chosen("memory") {
        cost::of_a_jvm(options, &mut table)?;
    }
    for job in agreement::JOBS.into_iter().filter(|job| is_chosen(job)) {
        agreement::measure(job, options, &mut table)?;
    }
    Ok(table)
}
