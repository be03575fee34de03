//! Java's frames, on every JDK. Each acts out `Stories.java` once, as PID 1 of a container.
//! The replays have more of its names.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nsprof_tests::java::{java, native_library};
use nsprof_tests::{
    Burn, Cmd, Container, Frame, Profile, Sample, Scene, conda, line_of, oldest_and_newest, paths,
};

use crate::stacks::is_whole;

const SOURCE: &str = "java/Stories.java";
const STORIES: &str = "compiled interpreted calls jni reflection intrinsics exceptions garbage";
/// These only make the true stacks known. nsprof needs none of them.
const PINNED: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Stories::hot \
    -XX:CompileCommand=dontinline,Stories::tiny -XX:CompileCommand=exclude,Stories::slow*";

pub fn jdks() -> Vec<PathBuf> {
    oldest_and_newest("JDK", ["8", "11", "17", "21", "25"]).into_iter().map(conda::jdk).collect()
}

pub fn stories(home: &Path, flags: &str, words: &str) -> Cmd {
    let library = native_library(&["java/natives.c"], "");
    java(home, &format!("{PINNED} {flags}")).arg("Stories").arg(library).words(words)
}

pub fn java_frames(sample: &Sample) -> impl DoubleEndedIterator<Item = &Frame> {
    sample.stack.iter().filter(|frame| frame.module == "[jvm]")
}

/// The samples that are whole, and in which just these methods of `Stories` are under `timed`.
pub fn in_story(profile: &Profile, calls: &[&str]) -> Profile {
    profile.filter(|sample| {
        let names = java_frames(sample).filter_map(|frame| frame.name.strip_prefix("Stories."));
        let mut names = names.skip_while(|&name| name != "timed");
        is_whole(sample) && names.next().is_some() && names.eq(calls.iter().copied())
    })
}

struct Run {
    home: PathBuf,
    profile: Profile,
    burns: Vec<Burn>,
    summary: String,
}

/// In a container that has the host's libraries and the JDK, and nothing else of use.
fn record(home: &Path, flags: &str, words: &str) -> Run {
    let words = words.replacen(' ', " starting ", 1);
    let (scene, command) = (Scene::new(), stories(home, flags, &words));
    let prefix = home.ancestors().find(|it| it.join("contents").exists()).unwrap_or(home);
    let mount = |container: Container, folder: &Path| {
        container.with_mount(folder, folder.to_str().unwrap())
    };
    let folders = [prefix, &paths::built_workloads().canonicalize().unwrap()];
    let container = folders.into_iter().fold(Container::new(&scene).with_host_system(), mount);
    // At the usual rate, a busy machine would let the ring fill up with such stacks.
    let hertz = if words.ends_with("deep") { 199 } else { 997 };
    let profiler = Cmd::nsprof(&format!("record -F {hertz}"));
    let output = scene.run(profiler.on(container.running(command))).exited_with(0);
    // The test runner shows this only if the test fails.
    eprint!("{}", output.stderr);
    let profile = scene.profile().filter(|sample| sample.label("exe").ends_with("/java"));
    Run { home: home.to_owned(), profile, burns: output.all_burns(), summary: output.stderr }
}

fn runs() -> impl Iterator<Item = &'static Run> {
    static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
        let words = format!("600 {STORIES}");
        jdks().iter().map(|home| record(home, "-XX:+UseG1GC", &words)).collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|run| eprintln!("{}", run.home.display()))
}

impl Run {
    fn burn(&self, story: &str) -> &Burn {
        self.burns.iter().find(|burn| burn.thread == story).expect("the story was acted out")
    }

    /// The story, which is the first call, has its time under these calls.
    #[track_caller]
    fn assert_story(&self, calls: &[&str]) -> Profile {
        let under = in_story(&self.profile, calls);
        under.assert_amounts_to(self.burn(calls[0]));
        under
    }

    /// For a story whose time is in many places.
    #[track_caller]
    fn assert_below(&self, story: &str) -> Profile {
        let under = self.profile.under(&[format!("Stories.{story}")]).filter(is_whole);
        under.assert_amounts_to(self.burn(story));
        under
    }
}

fn frame<'a>(sample: &'a Sample, name: &str) -> Option<&'a Frame> {
    sample.stack.iter().find(|frame| frame.name == name)
}

const COMPILED: [&str; 4] = ["compiled", "checkout", "total", "hot"];

/// Methods that the compiler has inlined are frames all the same.
#[test]
fn names_files_lines_and_inlined_methods() {
    for run in runs() {
        let compiled = run.assert_story(&COMPILED);
        for sample in &compiled.samples {
            for (name, mark) in [("checkout", "// from checkout"), ("total", "// from total")] {
                let caller = frame(sample, &format!("Stories.{name}")).unwrap();
                assert_eq!((&*caller.file, caller.line), ("Stories.java", line_of(SOURCE, mark)));
            }
            assert_eq!(frame(sample, "Stories.hot").unwrap().raw_name, "Stories.hot(I)I");
            let root = frame(sample, "java.lang.Thread.run").expect("the thread's root");
            assert_eq!(root.file, "java/lang/Thread.java");
        }
        assert!(compiled.frames().any(|it| it.name == "Stories.total" && it.is_inlined));
    }
}

#[test]
fn interpreted_frames_have_their_lines() {
    for run in runs() {
        let leaves = run.assert_below("interpreted").under(&["Stories.slowLeaf"]);
        leaves.assert_at_least(0.85, run.burn("interpreted"));
        let line = line_of(SOURCE, "// in slowLeaf");
        let in_loop = |sample: &Sample| {
            (line - 1..=line).contains(&frame(sample, "Stories.slowLeaf").unwrap().line)
        };
        leaves.filter(in_loop).assert_at_least(0.75, run.burn("interpreted"));
    }
}

/// Samples in prologues, epilogues, adapters and dispatch stubs have their true callers.
#[test]
fn between_frames() {
    for run in runs() {
        let calls = run.assert_below("calls");
        let is_possible = |sample: &Sample| {
            let names: Vec<_> = java_frames(sample).map(|frame| frame.name.as_str()).collect();
            names.windows(2).all(|pair| match pair {
                [caller, "Stories.slowMiddle"] => *caller == "Stories.calls",
                [caller, "Stories.tiny"] => {
                    ["Stories.calls", "Stories.slowMiddle"].contains(caller)
                }
                [caller, "Stories.calls"] => caller.starts_with("Stories$$Lambda"),
                _ => true,
            })
        };
        let wrong = run.profile.labelled("thread", "calls").filter(|it| !is_possible(it));
        assert!(wrong.samples.is_empty() && !calls.samples.is_empty(), "{wrong}");
    }
}

/// The first compiler makes `tiny` so short that its epilogue lies where a prologue might.
#[test]
fn the_shortest_methods_have_their_callers() {
    for home in jdks() {
        let run = record(&home, "-XX:TieredStopAtLevel=1", "2000 calls");
        let tiny = run.profile.under(&["Stories.tiny"]);
        let called = tiny.under(&["Stories.calls"]).filter(is_whole);
        assert!(!called.samples.is_empty() && called.time() >= tiny.time().mul_f64(0.9), "{tiny}");
    }
}

#[test]
fn native_code_in_both_directions() {
    for run in runs() {
        for sample in &run.assert_story(&["jni", "down", "up", "hot"]).samples {
            let order = ["Stories.down", "Java_Stories_down", "call_back", "Stories.up"];
            let places = order.map(|name| sample.stack.iter().position(|it| it.name == name));
            assert!(places[0].is_some() && places.is_sorted(), "{sample:?}");
        }
    }
}

#[test]
fn reflection_exceptions_and_intrinsics() {
    for run in runs() {
        let reflected = run.assert_below("reflection").under(&["Stories.reflected", "Stories.hot"]);
        let invoked = reflected.filter(|it| frame(it, "java.lang.reflect.Method.invoke").is_some());
        invoked.assert_at_least(0.85, run.burn("reflection"));
        run.assert_below("exceptions");
        run.assert_below("intrinsics");
    }
}

#[test]
fn deep_stacks() {
    for home in jdks() {
        let calls = [&["deep"][..], &["descend"; 1100], &["hot"]].concat();
        record(&home, "", "1500 deep").assert_story(&calls);
    }
}

/// They are no cause for a complaint, and nothing is left that a flag would name.
#[test]
fn the_jvms_own_threads_have_native_stacks() {
    for run in runs() {
        for part in ["Compiler", "GC"] {
            let is_theirs =
                |name: &str| name.contains(part) || (part == "GC" && name.contains("Gang"));
            let theirs = run.profile.filter(|sample| is_theirs(sample.label("thread")));
            let whole =
                theirs.filter(|sample| is_whole(sample) && java_frames(sample).count() == 0);
            assert!(whole.time() > theirs.time().mul_f64(0.9), "{part}: {theirs}");
        }
        let lacking = run.profile.counted("samples without interpreter frames");
        assert!(lacking * 100 < run.profile.counted("samples taken"), "{}", run.summary);
        assert!(!run.summary.contains("-XX:"), "{}", run.summary);
    }
}

#[test]
fn every_collector_and_tier() {
    let collectors = ["Z", "Shenandoah", "Parallel", "Serial"].map(|it| format!("-XX:+Use{it}GC"));
    let tiers = ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation", "-XX:-UsePerfData"];
    for flag in collectors.iter().map(String::as_str).chain(tiers) {
        eprintln!("{flag}");
        let run = record(&conda::jdk("25"), flag, "600 garbage compiled");
        run.assert_story(&COMPILED);
        run.assert_below("garbage");
    }
}

/// Its stack is whole where it ends, and has nothing of its carrier's.
#[test]
fn a_virtual_thread_says_where_it_ends() {
    for version in oldest_and_newest("JDK", ["21", "25"]) {
        let profile = record(&conda::jdk(version), "", "0 virtual").profile;
        let hot = profile.under(&["Stories.hot"]);
        let mounted = hot.under(&["Stories.mounted", "Stories.hot"]);
        let rooted = mounted.filter(|sample| sample.stack[0].name.starts_with("[virtual thread"));
        assert!(
            rooted.time() > hot.time().mul_f64(0.95) && rooted.time().as_millis() > 100,
            "{profile}"
        );
    }
}

/// Debian's is stripped. nsprof starts after it, and the doctor says that it is read.
#[test]
fn a_jvm_that_is_already_running() {
    let (scene, home) = (Scene::new(), Path::new("/usr/lib/jvm/java-17-openjdk-amd64"));
    let mut running = scene.start_paused(stories(home, "", "500 pause jni compiled pause"));
    let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
    let says_so = doctor.contains("HotSpot 17") && doctor.contains("read at each sample");
    assert!(says_so && !doctor.contains("-XX:") && !doctor.contains("no_jit_map"), "{doctor}");
    let profiler = scene.start_recording("");
    running.resume();
    let [_, burn] = running.await_burns();
    profiler.interrupt();
    in_story(&scene.profile(), &COMPILED).assert_amounts_to(&burn);
}
