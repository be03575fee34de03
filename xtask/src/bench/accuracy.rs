//! Whether the frames of a real build have names, and the right ones.
//!
//! cargo builds one of this workspace's packages from nothing, with its macros and build scripts.
//! nsprof and perf both sample that one run; there are no rounds, since nothing is timed.
//!
//! A frame counts once for each sample that it is in, and only if its file has a symbol table or an
//! installed debug file. Every such address then goes to llvm-symbolizer. The function must be the
//! same, or an alias of it. Where either side has lines, the inlined calls and every line must be
//! the same too. Frames that llvm-symbolizer cannot name, such as PLT stubs, are counted apart.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use anyhow::{Context, Result};
use nsprof_tests::{Cmd, Frame, Profile, Scene, paths};

use super::symbolizer::{Call, Symbolizer};
use super::table::{Table, Target};
use super::{Options, peers, toolchain};

const TOP_FUNCTIONS: usize = 10;
const FAULTS_SHOWN: usize = 8;

/// One address: its function with the calls inlined there, and how many times it is in a sample.
type Place<'a> = (&'a [Frame], u64);

#[derive(Default)]
struct Tally {
    frames: u64,
    named: u64,
    compared: u64,
    agreed: u64,
    with_lines: u64,
    lines_agreed: u64,
    faults: Vec<(u64, String)>,
}

pub fn measure(_: &Options) -> Result<Table> {
    let scene = Scene::without_namespaces();
    let both = peers::nsprof_record().on(peers::perf_record("").on(build_job()?));
    scene.run(both).exited_with(0);
    let profile = scene.profile().filter(|sample| sample.label("comm") != "perf");

    let mut tally = Tally::default();
    for ((module, build_id), places) in places_by_file(&profile) {
        if let Some(symbolizer) = Symbolizer::of(Path::new(module), build_id)? {
            let offsets: Vec<_> = places.keys().copied().collect();
            let answers = symbolizer.calls_at(&offsets, &scene.path("addresses"))?;
            for (place, theirs) in places.into_values().zip(answers) {
                tally.add(place, &theirs, &symbolizer);
            }
        }
    }
    let mut table = tally.into_table();
    let leaves = scene.run(Cmd::new("perf").words("script -i perf.data -F ip,sym --no-demangle"));
    add_top_functions(&profile, &leaves.exited_with(0).stdout(), &mut table);
    Ok(table)
}

fn build_job() -> Result<Cmd> {
    let bin = toolchain::sysroot()?.join("bin");
    let cargo_home = env::var("CARGO_HOME").context("run this as `cargo xtask bench`")?;
    Ok(Cmd::new("env")
        .arg(format!("CARGO_HOME={cargo_home}"))
        .arg(format!("RUSTC={}", bin.join("rustc").display()))
        .arg(bin.join("cargo"))
        .words("build --locked --offline --package profiler-common --target-dir target")
        .arg("--manifest-path")
        .arg(paths::workspace_root().join("Cargo.toml")))
}

fn places_by_file(profile: &Profile) -> BTreeMap<(&str, &str), BTreeMap<u64, Place<'_>>> {
    let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
    for sample in &profile.samples {
        for frames in sample.stack.chunk_by(|_, next| next.is_inlined) {
            let Frame { module, build_id, offset, .. } = &frames[0];
            let places = files.entry((module.as_str(), build_id.as_str())).or_default();
            places.entry(*offset).or_insert((frames, 0)).1 += sample.count;
        }
    }
    files
}

impl Tally {
    fn add(&mut self, (ours, count): Place, theirs: &[Call], symbolizer: &Symbolizer) {
        self.frames += count;
        if ours[0].name.is_empty() {
            return self.fault("unnamed", (ours, count), theirs);
        }
        self.named += count;
        let Some(function) = theirs.first().filter(|call| !call.raw_name.is_empty()) else {
            return;
        };
        self.compared += count;
        if !symbolizer.is_same_function(&ours[0].raw_name, &function.raw_name) {
            return self.fault("another function", (ours, count), theirs);
        }
        self.agreed += count;
        if ours.iter().all(|frame| frame.line == 0) && theirs.iter().all(|call| call.line == 0) {
            return;
        }
        self.with_lines += count;
        let is_same = |(frame, call): (&Frame, &Call)| {
            frame.line == call.line && (!frame.is_inlined || frame.raw_name == call.raw_name)
        };
        if ours.len() != theirs.len() || !ours.iter().zip(theirs).all(is_same) {
            return self.fault("other lines", (ours, count), theirs);
        }
        self.lines_agreed += count;
    }

    fn fault(&mut self, kind: &str, (ours, count): Place, theirs: &[Call]) {
        let place = format!("{}+{:#x}", ours[0].module, ours[0].offset);
        let ours: Vec<_> = ours.iter().map(|frame| (&frame.raw_name, frame.line)).collect();
        let theirs: Vec<_> = theirs.iter().map(|call| (&call.raw_name, call.line)).collect();
        self.faults.push((count, format!("{kind} at {place}: ours {ours:?}, LLVM's {theirs:?}")));
    }

    fn into_table(mut self) -> Table {
        let mut table = Table::default();
        table.row("frames in files with symbols", self.frames as f64, "");
        table.row("named", percent(self.named, self.frames), "%").target(Target::AtLeast(99.9));
        table.row("frames that both name", self.compared as f64, "");
        table
            .row("same function as llvm-symbolizer", percent(self.agreed, self.compared), "%")
            .target(Target::AtLeast(100.0));
        table.row("frames with lines", self.with_lines as f64, "");
        table
            .row("same lines and inlined calls", percent(self.lines_agreed, self.with_lines), "%")
            .target(Target::AtLeast(100.0));
        self.faults.sort_by_key(|(count, _)| Reverse(*count));
        for (count, fault) in self.faults.iter().take(FAULTS_SHOWN) {
            table.note(format!("- {count} frames, {fault:.500}"));
        }
        table
    }
}

/// By their own time, with inlined calls counted as their function's, as perf counts them.
fn add_top_functions(profile: &Profile, perf_leaves: &str, table: &mut Table) {
    let mut counts = BTreeMap::<_, u64>::new();
    for sample in &profile.samples {
        if let Some(leaf) = sample.stack.iter().rfind(|frame| !frame.is_inlined) {
            *counts.entry((&leaf.raw_name, &leaf.name)).or_default() += sample.count;
        }
    }
    let total = counts.values().sum();
    let mut top: Vec<_> = counts.into_iter().filter(|((_, name), _)| !name.is_empty()).collect();
    top.sort_by_key(|(_, count)| Reverse(*count));
    let theirs: Vec<_> =
        perf_leaves.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    for ((raw_name, name), count) in top.into_iter().take(TOP_FUNCTIONS) {
        let in_perf = theirs.iter().filter(|symbol| *symbol == raw_name).count();
        let share = percent(in_perf as u64, theirs.len() as u64);
        let row = table.row(format!("own time in {name:.70}"), percent(count, total), "%");
        if in_perf > 0 {
            row.against(&format!("perf's {share:.2} %"), share);
        } else {
            table.note(format!("- perf has no samples in {name:.70}; it may have chosen an alias"));
        }
    }
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}
