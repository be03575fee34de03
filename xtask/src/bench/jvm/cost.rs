//! What a Java sample costs once the JVM is warm, and what a JVM adds to the agent.
//!
//! The interrupt is measured as in `cost.rs`, by the same spinning code: under its 30 native calls, or
//! under 100 compiled Java frames. The profiler's CPU is what it uses in a stretch that begins once
//! the spinning has. async-profiler runs inside the JVM, so all of its cost is in the gaps.
//!
//! Memory is the agent's peak while four copies of `javac` compile, less that with one, over three.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Agent, Cgroup, Cmd, Program, Sample, Scene, java};

use super::super::cost::Placement;
use super::super::memory::History;
use super::super::meter::{cpu_of, members};
use super::super::rounds::{Series, interleave};
use super::super::table::{Table, Target};
use super::super::{HERTZ, Options, peers};
use super::{async_profiler, home, script};

const DEPTH: usize = 100;
const NATIVE_DEPTH: usize = 30;
const WARM_UP: Duration = Duration::from_millis(1500);
const JVMS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    NativeUnprofiled,
    Native,
    JavaUnprofiled,
    Java,
    AsyncProfiler,
}

/// In microseconds for each sample.
struct Run {
    gaps: f64,
    cpu: f64,
}

pub fn of_a_sample(options: &Options, table: &mut Table) -> Result<()> {
    use Case::{AsyncProfiler, Java, JavaUnprofiled, Native, NativeUnprofiled};
    let (placement, span) = (Placement::find()?, Duration::from_secs(options.seconds.into()));
    let cases = [NativeUnprofiled, Native, JavaUnprofiled, Java, AsyncProfiler];
    let [native_alone, native, java_alone, java, peer] =
        interleave(options.rounds, cases, |case| run(*case, &placement, span))?;
    let mut cost = |name, series: &Series<Run>, alone: &Series<Run>| {
        let interrupt = series.median(|run| run.gaps) - alone.median(|run| run.gaps);
        let cpu = series.median(|run| run.cpu);
        table.row(format!("{name}: interrupt"), interrupt, "µs");
        table.row(format!("{name}: profiler CPU"), cpu, "µs");
        interrupt + cpu
    };
    let (native, ours) = (cost("native", &native, &native_alone), cost("Java", &java, &java_alone));
    let peer = cost("async-profiler", &peer, &java_alone);
    table
        .row("a Java sample", ours, "µs")
        .against("a native one", native)
        .target(Target::AtMost(2.0));
    table.row("a Java sample", ours, "µs").against("async-profiler's", peer);
    Ok(())
}

fn run(case: Case, placement: &Placement, span: Duration) -> Result<Run> {
    let scene = Scene::without_namespaces();
    let (own, theirs) = (Cgroup::v2(&scene), Cgroup::v2(&scene));
    let workload = if matches!(case, Case::NativeUnprofiled | Case::Native) {
        let gaps = Program::from_c("gaps", &["bench/gaps.c"], "-fomit-frame-pointer");
        gaps.steps(&NATIVE_DEPTH.to_string())
    } else {
        let library =
            java::native_library(&["java/gaps_native.c", "bench/gaps.c"], "-Wl,-Bsymbolic");
        let flags = if case == Case::AsyncProfiler { async_profiler(HERTZ) } else { String::new() };
        java::java(&home(), &flags).arg("Gaps").arg(library).arg(DEPTH.to_string())
    };
    let workload =
        workload.words(&format!("{} {}", (span + WARM_UP).as_millis(), placement.own_cpu));
    let workload = workload.arg(theirs.folder.join("cgroup.procs")).arg("0");
    let is_ours = matches!(case, Case::Native | Case::Java);
    let profiler = if is_ours { peers::nsprof_record() } else { Cmd::new("env") };
    let running =
        scene.start(own.holding(placement.on_other_cpus.clone().then(profiler).on(workload)));
    ensure!(
        nsprof_tests::eventually(|| !members(&theirs).is_empty()),
        "the spinning has not begun"
    );
    let [before, after] = [WARM_UP, span].map(|pause| {
        sleep(pause);
        cpu_of(&own)
    });
    running.finish().exited_with(0);
    if case == Case::Java {
        let is_deep = |sample: &Sample| {
            sample.stack.iter().filter(|frame| frame.name == "Gaps.descend").count() == DEPTH
        };
        let profile = scene.profile();
        ensure!(
            profile.filter(is_deep).time() > span,
            "too few samples have their frames:\n{profile}"
        );
    }
    let gaps: f64 = fs::read_to_string(scene.path("gaps.txt"))?.parse()?;
    let cpu = (after? - before?).div_duration_f64(span) * 1e6;
    Ok(Run { gaps: gaps / 1e3 / f64::from(HERTZ), cpu: cpu / f64::from(HERTZ) })
}

pub fn of_a_jvm(options: &Options, table: &mut Table) -> Result<()> {
    let span = Duration::from_secs(5) * options.seconds;
    let [one, several] = interleave(options.rounds, [1, JVMS], |&jvms| agent_mib(jvms, span))?;
    let (one, several) = (one.median(|it| *it), several.median(|it| *it));
    table.row("the agent with one JVM", one, "MiB");
    table
        .row("each further JVM", (several - one) / f64::from(JVMS - 1), "MiB")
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
