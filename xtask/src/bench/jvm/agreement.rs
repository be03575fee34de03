//! Real programs, sampled by nsprof and by async-profiler in one run.
//!
//! A method's total is the share of the samples with Java frames that have it on their stack. A stack
//! has reached its root if it begins in the C library, where every thread does. async-profiler makes
//! the JVM record more of its inlining, and nsprof profits from that here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Frame, Profile, Scene};

use super::super::table::{Table, Target};
use super::super::{Options, peers};
use super::{async_profiler, script};

pub const JOBS: [&str; 3] = ["javac", "maven", "tomcat"];
const TOP: usize = 20;
/// Not nsprof's rate, or one would always sample the other's signal handler.
const PEER_HERTZ: u32 = 701;

#[derive(Default)]
struct Totals {
    samples: f64,
    total: BTreeMap<String, f64>,
    own: BTreeMap<String, f64>,
}

impl Totals {
    /// Outermost first. Each profiler names a lambda's class in its own way, so those are left out.
    fn add(&mut self, methods: Vec<String>, samples: f64) {
        let methods: Vec<_> = methods
            .into_iter()
            .filter(|it| !it.contains("$$Lambda") && !it.contains("LambdaForm$"))
            .collect();
        let Some(leaf) = methods.last() else { return };
        self.samples += samples;
        *self.own.entry(leaf.clone()).or_default() += samples;
        for method in BTreeSet::from_iter(methods) {
            *self.total.entry(method).or_default() += samples;
        }
    }

    fn percent(&self, method: &str) -> f64 {
        100.0 * self.total.get(method).unwrap_or(&0.0) / self.samples
    }

    /// By their totals, and by their own time.
    fn top(&self) -> impl Iterator<Item = &String> {
        [&self.total, &self.own].into_iter().flat_map(|times| {
            let mut methods: Vec<_> = times.iter().collect();
            methods.sort_by(|one, other| other.1.total_cmp(one.1));
            methods.into_iter().take(TOP).map(|(method, _)| method)
        })
    }
}

pub fn measure(job: &str, options: &Options, table: &mut Table) -> Result<()> {
    eprintln!("  {job}");
    let scene = Scene::new();
    scene.run(script(&format!("prepare {job}"))).exited_with(0);
    let run = script(&format!("run {job} {}", options.seconds)).arg(async_profiler(PEER_HERTZ));
    scene.run(peers::nsprof_record().on(run)).exited_with(0);

    let is_java = |frame: &Frame| ["[jvm]", "[anon]"].contains(&frame.module.as_str());
    let java = scene.profile().filter(|sample| sample.stack.iter().any(is_java));
    let count = |profile: &Profile| profile.samples.iter().map(|it| it.count).sum::<u64>() as f64;
    ensure!(count(&java) >= 1000.0, "{job} ran too little:\n{java}");
    let rooted = java.filter(|sample| sample.stack[0].module.contains("/libc.so"));
    let what = format!("{job}: reach their root, of {} Java stacks", count(&java));
    table.row(what, 100.0 * count(&rooted) / count(&java), "%").target(Target::AtLeast(99.0));

    let (mut ours, mut theirs) = (Totals::default(), Totals::default());
    for sample in &java.samples {
        let methods = sample.stack.iter().filter(|it| is_java(it) && it.raw_name != it.name);
        ours.add(methods.map(|frame| frame.name.clone()).collect(), sample.count as f64);
    }
    for line in fs::read_to_string(scene.path("stacks"))?.lines() {
        let (stack, count) = line.rsplit_once(' ').context("a stack has no count")?;
        // Only a Java frame ends in one of these.
        let method = |frame: &str| {
            ["_[j]", "_[i]", "_[0]", "_[1]"]
                .iter()
                .find_map(|it| Some(frame.strip_suffix(it)?.replace('/', ".")))
        };
        theirs.add(stack.split(';').filter_map(method).collect(), count.parse()?);
    }
    let distance = |method: &&String| (ours.percent(method) - theirs.percent(method)).abs();
    let worst = ours
        .top()
        .chain(theirs.top())
        .max_by(|one, other| distance(one).total_cmp(&distance(other)));
    let worst = worst.context("there are no methods")?;
    table
        .row(format!("{job}: largest difference in a top method"), distance(&worst), "points")
        .target(Target::AtMost(3.0));
    table.note(format!(
        "- {job}: {worst} has {:.1}%, and {:.1}% by async-profiler",
        ours.percent(worst),
        theirs.percent(worst)
    ));
    Ok(())
}
