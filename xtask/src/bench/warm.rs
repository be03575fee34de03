//! What a runtime's sample costs once nsprof knows its code.
//!
//! The interrupt is measured as in `cost.rs`, by the same spinning code: under its 30 native calls, or
//! under the runtime's compiled frames. The profiler's CPU is what it uses in a stretch that begins
//! once the spinning has. The peer runs inside the runtime, and only its time in the sampled thread is
//! counted.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use nsprof_tests::{Cgroup, Cmd, Program, Sample, Scene, eventually};

use super::cost::Placement;
use super::meter::{cpu_of, members};
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{HERTZ, Options, peers};

const NATIVE_DEPTH: &str = "30";
const WARM_UP: Duration = Duration::from_millis(1500);

pub struct Subject<'a> {
    pub language: &'a str,
    /// How many frames it gets, and their mapping.
    pub depth: usize,
    pub module: &'a str,
    /// Given flags for the runtime, a command that takes the arguments of `gaps.c`.
    pub workload: &'a dyn Fn(&str) -> Cmd,
    /// Its name, and the flags that turn it on.
    pub peer: Option<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    NativeUnprofiled,
    Native,
    RuntimeUnprofiled,
    Runtime,
    Peer,
}

/// In microseconds for each sample.
struct Run {
    gaps: f64,
    cpu: f64,
}

pub fn measure(subject: &Subject, options: &Options, table: &mut Table) -> Result<()> {
    use Case::{Native, NativeUnprofiled, Peer, Runtime, RuntimeUnprofiled};
    let (placement, span) = (Placement::find()?, Duration::from_secs(options.seconds.into()));
    let cases = [NativeUnprofiled, Native, RuntimeUnprofiled, Runtime, Peer];
    let [native_alone, native, alone, runtime, peer] =
        interleave(options.rounds, cases, |case| match (case, subject.peer) {
            (Peer, None) => Ok(Run { gaps: 0.0, cpu: 0.0 }),
            _ => run(subject, *case, &placement, span),
        })?;
    let [native_alone, alone] = [native_alone, alone].map(|series| series.median(|run| run.gaps));
    if let Some((name, _)) = subject.peer {
        table.median(format!("{name}: interrupt"), &peer, |run| run.gaps - alone, "µs");
    }
    for (name, series, alone) in
        [("native", &native, native_alone), (subject.language, &runtime, alone)]
    {
        table.median(format!("{name}: interrupt"), series, |run| run.gaps - alone, "µs");
        table.median(format!("{name}: profiler CPU"), series, |run| run.cpu, "µs");
    }
    let both = |alone| move |run: &Run| run.gaps - alone + run.cpu;
    table.median("a native sample", &native, both(native_alone), "µs");
    let what = format!("a sample of {} {} frames", subject.depth, subject.language);
    let row = table.median(what, &runtime, both(alone), "µs");
    row.against("a native one", native.median(both(native_alone))).target(Target::AtMost(2.0));
    Ok(())
}

fn run(subject: &Subject, case: Case, placement: &Placement, span: Duration) -> Result<Run> {
    let scene = Scene::without_namespaces();
    let (own, theirs) = (Cgroup::v2(&scene), Cgroup::v2(&scene));
    let workload = match case {
        Case::NativeUnprofiled | Case::Native => {
            Program::from_c("gaps", &["bench/gaps.c"], "-fomit-frame-pointer").steps(NATIVE_DEPTH)
        }
        Case::Peer => {
            (subject.workload)(subject.peer.unwrap_or_default().1).arg(subject.depth.to_string())
        }
        _ => (subject.workload)("").arg(subject.depth.to_string()),
    };
    let workload =
        workload.words(&format!("{} {}", (span + WARM_UP).as_millis(), placement.own_cpu));
    let workload = workload.arg(theirs.folder.join("cgroup.procs")).arg("0");
    let is_ours = matches!(case, Case::Native | Case::Runtime);
    let profiler = if is_ours { peers::nsprof_record() } else { Cmd::new("env") };
    let running =
        scene.start(own.holding(placement.on_other_cpus.clone().then(profiler).on(workload)));
    ensure!(eventually(|| !members(&theirs).is_empty()), "the spinning has not begun");
    let [before, after] = [WARM_UP, span].map(|pause| {
        sleep(pause);
        cpu_of(&own)
    });
    running.finish().exited_with(0);
    if case == Case::Runtime {
        let is_deep = |sample: &Sample| {
            let frames =
                sample.stack.iter().filter(|it| it.module == subject.module && !it.name.is_empty());
            frames.count() >= subject.depth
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
