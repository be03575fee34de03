//! JavaScript's frames, on every release of Node. Each acts out `stories.js` once, as PID 1 of a
//! container. The replays have more of its names.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nsprof_tests::{
    Agent, Burn, Cmd, Container, Diagnosis, Frame, Profile, Program, Sample, Scene, debian,
    line_of, node, oldest_and_newest, paths,
};

use crate::jit::contained;
use crate::stacks::{is_whole, passes_through};

const SOURCE: &str = "node/stories.js";
const STORIES: &str = "plain builtins library regexp wasm garbage awaiting worker";
const PLAIN: [&str; 4] = ["plain", "checkout", "total", "hot"];

fn officials() -> Vec<PathBuf> {
    oldest_and_newest("Node", ["18", "20", "22", "24", "26"])
        .into_iter()
        .map(node::official)
        .collect()
}

fn stories(node: impl AsRef<Path>, flags: &str, words: &str) -> Cmd {
    Cmd::new(node.as_ref()).words(flags).arg(paths::workload_sources().join(SOURCE)).words(words)
}

fn script_frames(sample: &Sample) -> impl Iterator<Item = &Frame> {
    sample.stack.iter().filter(|frame| frame.module == "[v8]")
}

/// The samples that are whole, and whose JavaScript frames end in `timed` and these.
fn in_story(profile: &Profile, calls: &[&str]) -> Profile {
    let expected = [&["timed"], calls].concat();
    profile.filter(|sample| {
        let names: Vec<_> = script_frames(sample).map(|frame| frame.name.as_str()).collect();
        is_whole(sample) && names.ends_with(&expected)
    })
}

struct Run {
    title: String,
    profile: Profile,
    burns: Vec<Burn>,
    summary: String,
}

fn record(node: Option<&Path>, flags: &str, words: &str) -> Run {
    let (scene, sources) = (Scene::new(), paths::workload_sources());
    let container = match node {
        Some(node) => Container::new(&scene).with_host_system().with_mount(node, "/node"),
        None => debian::container(&scene, &debian::root("bookworm", "nodejs")),
    };
    let container = container.with_mount(&sources, sources.to_str().unwrap());
    let command = stories(if node.is_some() { "/node" } else { "/usr/bin/node" }, flags, words);
    // At the usual rate, a busy machine would let the ring fill up with such stacks.
    let hertz = if words.ends_with("deep") { 199 } else { 997 };
    let profiler = Cmd::nsprof(&format!("record -F {hertz}"));
    let output = scene.run(profiler.on(container.running(command))).exited_with(0);
    // The test runner shows this only if the test fails.
    eprint!("{}", output.stderr);
    let profile = scene.profile().filter(|sample| sample.label("exe").ends_with("/node"));
    let title = node.map_or("Debian's".into(), |it| it.display().to_string());
    Run { title, profile, burns: output.all_burns(), summary: output.stderr }
}

fn runs() -> impl Iterator<Item = &'static Run> {
    static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
        let officials = officials();
        let nodes = officials.iter().map(|it| Some(it.as_path())).chain([None]);
        nodes.map(|node| record(node, "", &format!("600 starting {STORIES}"))).collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|run| eprintln!("{}", run.title))
}

impl Run {
    fn burn(&self, story: &str) -> &Burn {
        self.burns.iter().find(|burn| burn.thread == story).expect("the story was acted out")
    }

    /// The story has its time under these calls.
    #[track_caller]
    fn assert_story(&self, story: &str, calls: &[&str]) -> Profile {
        let under = in_story(&self.profile.labelled("thread", story), calls);
        under.assert_amounts_to(self.burn(story));
        under
    }

    /// For a story whose time is in many places.
    #[track_caller]
    fn assert_below(&self, story: &str) -> Profile {
        let under = self.profile.under(&["timed", story]).filter(is_whole);
        under.assert_amounts_to(self.burn(story));
        under
    }
}

fn frame<'a>(sample: &'a Sample, name: &str) -> &'a Frame {
    script_frames(sample).find(|frame| frame.name == name).expect(name)
}

/// The whole story is soon one piece of code, and the innermost function still gets its time.
#[test]
fn names_files_lines_and_inlined_functions() {
    for run in runs() {
        let plain = run.assert_story("plain", &PLAIN);
        assert!(plain.samples.iter().all(|it| frame(it, "hot").file.ends_with(SOURCE)), "{plain}");
        let has_lines = |sample: &Sample| {
            let (line, in_loop) = (|name| frame(sample, name).line, line_of(SOURCE, "// in hot"));
            line("checkout") == line_of(SOURCE, "// from checkout")
                && line("total") == line_of(SOURCE, "// from total")
                && (in_loop - 1..=in_loop).contains(&line("hot"))
        };
        let inlined = plain.filter(|it| has_lines(it) && frame(it, "total").is_inlined);
        inlined.assert_at_least(0.8, run.burn("plain"));
    }
}

#[test]
fn every_tier_gives_the_same_functions() {
    for (major, tier) in [
        ("18", "--jitless"),
        ("26", "--jitless"),
        ("26", "--max-optimized-bytecode-size=0 --no-maglev --always-sparkplug"),
        ("26", "--no-turbofan"),
        ("26", "--no-maglev --no-turbo-inlining"),
    ] {
        eprintln!("{major} {tier}");
        record(Some(&node::official(major)), tier, "500 starting plain")
            .assert_story("plain", &PLAIN);
    }
}

#[test]
fn builtins_and_libraries_are_in_the_same_stack() {
    for run in runs() {
        let sorting = run.assert_story("builtins", &["builtins", "compare", "hot"]);
        assert_eq!(sorting.under(&["builtins", "compare"]).samples.len(), 0, "{sorting}");
        let library = run.assert_below("library");
        let is_native = |sample: &Sample| sample.stack.last().unwrap().module != "[v8]";
        library.filter(is_native).assert_at_least(0.9, run.burn("library"));
    }
}

#[test]
fn other_code_says_what_it_is() {
    for run in runs() {
        run.assert_story("regexp", &["regexp", "[regular expression]"]);
        let wasm = run
            .assert_below("wasm")
            .filter(|it| script_frames(it).last().unwrap().name == "[WebAssembly]");
        wasm.assert_amounts_to(run.burn("wasm"));
        let collects =
            |sample: &Sample| sample.stack.iter().any(|it| it.name.contains("CollectGarbage"));
        run.assert_below("garbage").filter(collects).assert_at_least(0.05, run.burn("garbage"));
    }
}

#[test]
fn deep_stacks() {
    for node in officials() {
        let calls = [&["deep"][..], &["descend"; 1100], &["hot"]].concat();
        record(Some(&node), "", "1200 starting deep").assert_story("deep", &calls);
    }
}

#[test]
fn workers_modules_and_async_functions() {
    for run in runs() {
        run.assert_story("worker", &PLAIN);
        let resumed = run.profile.under(&["fromModule", "hot"]).filter(is_whole);
        resumed.assert_amounts_to(run.burn("awaiting"));
        let module = paths::workload_sources().join("node/module.mjs");
        assert_eq!(Path::new(&frame(&resumed.samples[0], "fromModule").file), module);
        assert!(!run.summary.contains("--perf"), "{}", run.summary);
    }
}

#[test]
fn moved_and_collected_functions_never_lend_their_names() {
    for node in officials() {
        let run = record(Some(&node), "--expose-gc --stress-compaction", "100 churn");
        let theirs = run.profile.filter(|sample| sample.label("thread").starts_with("gen"));
        let has_function = |sample: &Sample, is_own: bool| {
            let mut names = script_frames(sample).filter(|frame| frame.name.starts_with("gen"));
            names.any(|frame| frame.name.starts_with(sample.label("thread")) == is_own)
        };
        let wrong = theirs.filter(|sample| has_function(sample, false));
        assert!(wrong.samples.is_empty(), "{}:\n{wrong}", run.title);
        let named = theirs.filter(|sample| has_function(sample, true)).time();
        assert!(named > theirs.time() / 2, "{}:\n{theirs}", run.title);
    }
}

#[test]
fn a_process_that_is_already_running() {
    let scene = Scene::new();
    let mut running =
        scene.start_paused(stories(node::official("26"), "", "1500 pause plain pause"));
    let profiler = scene.start_recording("");
    let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
    let says_so = doctor.contains("V8 14.6") && doctor.contains("read at each sample");
    assert!(says_so && !doctor.contains("--perf"), "{doctor}");
    running.resume();
    let [burn] = running.await_burns();
    profiler.interrupt();
    in_story(&scene.profile(), &PLAIN).assert_amounts_to(&burn);
}

#[test]
fn new_code_under_an_agent() {
    let scene = Scene::new();
    let agent = Agent::start(&scene, Cmd::nsprof("agent -F 99 --dir store"));
    let words = "3000 starting pause plain pause";
    let mut service = scene.start_paused(stories(node::official("26"), "", words));
    service.resume();
    service.await_pauses(2);
    agent.stop();
    let plain = scene.stored().labelled("thread", "plain");
    let named = plain.filter(|it| is_whole(it) && passes_through(it, &["timed", "plain", "hot"]));
    assert!(named.count() > 200 && named.time() > plain.time() * 9 / 10, "{plain}");
}

/// Makes a copy of Node that claims to have compressed pointers.
const COMPRESS: &str = r#"set -e; cp "$0" node
    set -- $(nm -D node | grep ' v8dbg_TaggedSize$') $(readelf -SW node | sed -n 's/.* \.data  *PROGBITS//p')
    printf '\4' | dd of=node conv=notrunc bs=1 seek=$((0x$1 - 0x$4 + 0x$5))"#;

/// A copy of Node that does not say its minor version, so that only its perf map names its code.
pub fn unread_node(major: &str) -> Program {
    // `built_by` adds `-o PATH`.
    let script = r#"LC_ALL=C sed s/7Version6minor_E/7Version6other_E/g "$0" >"$2"; chmod +x "$2""#;
    Program::built_by("node", Cmd::shell(script).arg(node::official(major)))
}

/// Only then is a flag recommended.
#[test]
fn other_builds_are_refused_with_a_reason() {
    let scene = Scene::new();
    scene.run(Cmd::shell(COMPRESS).arg(node::official("26"))).exited_with(0);
    for (node, title, reason) in [
        (unread_node("26").path, "V8 14.0", "unknown_version"),
        (scene.path("node"), "V8 14.6, with pointer compression", "unknown_build"),
    ] {
        let output = scene.record("", stories(&node, "", "300 plain"));
        output.said(title).said(reason).said("Node.js").said("--perf-basic-prof");
        assert!(scene.profile().frames().all(|frame| frame.module != "[v8]"));
        let running = scene.start_paused(stories(&node, "", "0 pause"));
        let doctor = Diagnosis::read(
            scene.run(Cmd::nsprof("doctor --json -p").arg(running.pid().to_string())),
        );
        assert_eq!(doctor.json["process"]["interpreter"]["problem"]["reason"], reason);
    }
}

/// A perf map keeps its names in the files, and a table has one row for all of a function's tiers.
#[test]
fn a_perf_maps_tiers_are_one_row() {
    let scene = Scene::new();
    let flags = "--perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining";
    let node = stories(unread_node("20").path, flags, "300 plain");
    scene.record("", contained("", node));
    scene.run(Cmd::nsprof("report profile.pb.gz -o all.folded")).exited_with(0);
    let folded = fs::read_to_string(scene.path("all.folded")).unwrap();
    assert!(folded.contains(":*hot "), "{folded}");
    let table = scene.run(Cmd::nsprof("report profile.pb.gz")).exited_with(0).stdout();
    let rows: Vec<_> = table.lines().filter(|line| line.contains("hot ")).collect();
    assert!(matches!(rows[..], [only] if only.contains("JS:hot ")), "{table}");
}
