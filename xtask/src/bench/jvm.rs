//! The JVM: what its samples cost (see `warm.rs`), and whether they agree with async-profiler's.
//!
//! Both sample one run of a real program. async-profiler makes the JVM record more of its inlining, and
//! nsprof profits from that there. Memory is the agent's peak while four copies of `javac` compile, less
//! that with one, over three.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use nsprof_tests::{Agent, Cgroup, Cmd, Frame, Scene, conda, java, paths};

use super::agreement::{self, Totals};
use super::memory::History;
use super::meter::members;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::warm::{self, Subject};
use super::{HERTZ, Options, peers};
use crate::shell::Run;
use crate::tools::{self, Purpose};

const DEPTH: usize = 100;
const JVMS: u32 = 4;
/// Not nsprof's rate, or one would always sample the other's signal handler.
const PEER_HERTZ: u32 = 701;
const ASYNC_PROFILER: &str = "4.6";
const LIBRARY: &str = "linux-x64/libasyncProfiler.so";

pub fn home() -> PathBuf {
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
    if options.includes("cost") {
        let library =
            java::native_library(&["java/gaps_native.c", "bench/gaps.c"], "-Wl,-Bsymbolic");
        let workload = |flags: &str| java::java(&home(), flags).arg("Gaps").arg(&library);
        let flags = async_profiler(HERTZ);
        let peer = Some(("async-profiler", &*flags));
        let subject =
            Subject { language: "Java", depth: DEPTH, module: "[jvm]", workload: &workload, peer };
        warm::measure(&subject, options, &mut table)?;
    }
    if options.includes("memory") {
        memory(options, &mut table)?;
    }
    for job in ["javac", "maven", "tomcat"].into_iter().filter(|job| options.includes(job)) {
        compare(job, options, &mut table)?;
    }
    Ok(table)
}

fn compare(job: &str, options: &Options, table: &mut Table) -> Result<()> {
    eprintln!("  {job}");
    let scene = Scene::new();
    scene.run(script(&format!("prepare {job}"))).exited_with(0);
    let run = script(&format!("run {job} {}", options.seconds)).arg(async_profiler(PEER_HERTZ));
    scene.run(peers::nsprof_record().on(run)).exited_with(0);

    let is_java = |frame: &Frame| ["[jvm]", "[anon]"].contains(&frame.module.as_str());
    let java = scene.profile().filter(|sample| sample.stack.iter().any(is_java));
    agreement::add_roots(job, &java, table)?;
    // Each profiler names a lambda's class in its own way.
    let is_comparable =
        |method: &String| !method.contains("$$Lambda") && !method.contains("LambdaForm$");
    let (mut ours, mut theirs) = (Totals::default(), Totals::default());
    for sample in &java.samples {
        // A stub has no signature.
        let methods = sample.stack.iter().filter(|it| is_java(it) && it.raw_name != it.name);
        ours.add(
            methods.map(|it| it.name.clone()).filter(is_comparable).collect(),
            sample.count as f64,
        );
    }
    for line in fs::read_to_string(scene.path("stacks"))?.lines() {
        let (stack, count) = line.rsplit_once(' ').context("a stack has no count")?;
        // Only a Java frame ends in one of these.
        let method = |frame: &str| {
            ["_[j]", "_[i]", "_[0]", "_[1]"]
                .iter()
                .find_map(|it| Some(frame.strip_suffix(it)?.replace('/', ".")))
        };
        theirs.add(
            stack.split(';').filter_map(method).filter(is_comparable).collect(),
            count.parse()?,
        );
    }
    agreement::add_difference(job, &ours, &theirs, table)
}

fn memory(options: &Options, table: &mut Table) -> Result<()> {
    let span = Duration::from_secs(5) * options.seconds;
    let [one, several] = interleave(options.rounds, [1, JVMS], |&jvms| agent_mib(jvms, span))?;
    table.median("the agent with one JVM", &one, |it| *it, "MiB");
    let one = one.median(|it| *it);
    table
        .median("each further JVM", &several, |it| (it - one) / f64::from(JVMS - 1), "MiB")
        .target(Target::AtMost(10.0));
    Ok(())
}

/// At nsprof's highest usual rate, so that it meets as much code as it would in hours at the default.
fn agent_mib(jvms: u32, span: Duration) -> Result<f64> {
    let scene = Scene::new();
    let cgroup = Cgroup::v2(&scene);
    scene.run(script("prepare javac")).exited_with(0);
    let agent = Cmd::nsprof(&format!("agent --dir store -F {HERTZ} --interval 1s"));
    let agent = Agent::start(&scene, cgroup.holding(agent));
    let again = || Cmd::shell(r#"while "$0" "$@"; do :; done"#).then(script("run javac"));
    let _compilers = Vec::from_iter((0..jvms).map(|_| scene.start(again())));
    let is_over = AtomicBool::new(false);
    let memory = thread::scope(|scope| {
        let members = || (!is_over.load(Ordering::Relaxed)).then(|| members(&cgroup));
        let memory = scope.spawn(move || History::record(members));
        sleep(span);
        is_over.store(true, Ordering::Relaxed);
        memory.join().ok().context("the reader of memory panicked")
    });
    agent.stop();
    Ok(memory??.peak_mib(..))
}
