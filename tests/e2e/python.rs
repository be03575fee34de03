//! Python's frames, on every version. Each acts out `stories.py` once, as PID 1 of a container.
//! The replays have more of its names.

use std::ops::{RangeBounds, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nsprof_tests::{
    Burn, Cmd, Container, Frame, Profile, Program, Sample, Scene, conda, line_of,
    oldest_and_newest, paths,
};

pub const DEBIAN: &str = "/usr/bin/python3.11";
const MINORS: RangeInclusive<u8> = 11..=15;
const SOURCE: &str = "python/stories.py";
const STORIES: &str =
    "plain through_c threads generators coroutines forks reused deep too_deep alternating crowd";

/// Debian's is stripped, and not position-independent.
pub fn interpreter(version: &str) -> PathBuf {
    if version == "3.11" { DEBIAN.into() } else { conda::python(version) }
}

/// Those that this run tries, of the versions of Python 3 that have these minor numbers.
pub fn with_a_gil(minors: impl RangeBounds<u8>) -> Vec<PathBuf> {
    let versions = MINORS.filter(|minor| minors.contains(minor)).map(|minor| format!("3.{minor}"));
    oldest_and_newest("Python", versions).iter().map(|version| interpreter(version)).collect()
}

/// The same, and a free-threaded one.
pub fn interpreters(minors: impl RangeBounds<u8>) -> Vec<PathBuf> {
    [with_a_gil(minors), vec![interpreter("3.14t")]].concat()
}

/// Those from before 3.11, whose functions have no qualified names.
fn without_anchors() -> Vec<PathBuf> {
    oldest_and_newest("Python", ["3.8", "3.9", "3.10"]).into_iter().map(interpreter).collect()
}

pub fn stories(python: impl AsRef<Path>, words: &str) -> Cmd {
    let script = paths::workload_sources().join(SOURCE);
    Cmd::new(python.as_ref()).arg(script).arg(Program::library("native")).words(words)
}

/// Records the stories in a container that has the host's libraries, and nothing else of use.
fn record(python: &Path, flags: &str, words: &str) -> Run {
    let (scene, command) = (Scene::new(), stories(python, words));
    let prefix = python.ancestors().nth(2).unwrap();
    let folders = [
        paths::workload_sources(),
        paths::built_workloads().canonicalize().unwrap(),
        prefix.to_owned(),
    ];
    let mount = |container: Container, folder: &PathBuf| {
        container.with_mount(folder, folder.to_str().unwrap())
    };
    let container = folders.iter().fold(Container::new(&scene).with_host_system(), mount);
    let burns = scene.record(flags, container.running(command)).all_burns();
    let profile = scene
        .profile()
        .filter(|sample| Path::new(sample.label("exe")) == python.canonicalize().unwrap());
    Run { python: python.to_owned(), profile, burns }
}

struct Run {
    python: PathBuf,
    profile: Profile,
    burns: Vec<Burn>,
}

fn runs() -> impl Iterator<Item = &'static Run> {
    static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
        let all = [without_anchors(), interpreters(..)].concat();
        all.iter().map(|python| record(python, "", &format!("200 {STORIES}"))).collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|run| eprintln!("{}", run.python.display()))
}

pub fn python_frames(sample: &Sample) -> impl DoubleEndedIterator<Item = &Frame> {
    sample.stack.iter().filter(|frame| frame.module == "[python]")
}

pub fn python_names(sample: &Sample) -> Vec<&str> {
    python_frames(sample).map(|frame| frame.name.as_str()).collect()
}

pub fn is_whole(sample: &Sample) -> bool {
    sample.stack[0].name != "[truncated]"
}

/// The samples of a story of the main thread's, whole and with just these Python frames below it.
pub fn in_story(profile: &Profile, calls: &[&str]) -> Profile {
    let expected = [&["<module>", "main", "timed"], calls].concat();
    profile.filter(|sample| is_whole(sample) && python_names(sample) == expected)
}

impl Run {
    fn burn(&self, story: &str) -> &Burn {
        self.burns.iter().find(|burn| burn.thread == story).expect("the story was acted out")
    }

    fn name<'a>(&self, qualified: &'a str) -> &'a str {
        let is_older =
            ["3.8", "3.9", "3.10"].iter().any(|it| self.python.to_string_lossy().ends_with(it));
        qualified.rsplit_once('.').filter(|_| is_older).map_or(qualified, |(_, name)| name)
    }

    fn names<'a>(&self, calls: &[&'a str]) -> Vec<&'a str> {
        calls.iter().map(|call| self.name(call)).collect()
    }

    /// The story, which is the first call, has its time under these calls.
    #[track_caller]
    fn assert_story(&self, calls: &[&str]) -> Profile {
        let under = in_story(&self.profile, &self.names(calls));
        under.assert_amounts_to(self.burn(calls[0]));
        under
    }

    /// For a burn that `timed` measures inside a story. Its Python frames end in these calls.
    #[track_caller]
    fn assert_ends_in(&self, burn: &str, calls: &[&str]) -> Profile {
        let calls = self.names(calls);
        let under = self
            .profile
            .filter(|sample| is_whole(sample) && python_names(sample).ends_with(&calls));
        under.assert_amounts_to(self.burn(burn));
        under
    }
}

/// Qualified names, files and current lines stand where the interpreter's own function was.
#[test]
fn names_files_and_lines() {
    let callers =
        [("Shop.checkout", "# from checkout"), ("Shop.checkout.<locals>.nested", "# from nested")];
    for run in runs() {
        let plain = run.assert_story(&["plain", callers[0].0, callers[1].0, "hot"]);
        for sample in &plain.samples {
            assert_eq!(sample.label("ns_pid"), "1");
            assert!(python_frames(sample).all(|frame| frame.file.ends_with(SOURCE)), "{sample:?}");
            for (name, mark) in callers {
                let frame =
                    python_frames(sample).find(|frame| frame.name == run.name(name)).unwrap();
                assert_eq!(frame.line, line_of(SOURCE, mark), "{name}");
            }
            let position = |name| sample.stack.iter().position(|frame| frame.name == name);
            assert!(
                position("Py_BytesMain").is_some()
                    && position("Py_BytesMain") < position("<module>")
            );
            assert_eq!(position("_PyEval_EvalFrameDefault"), None, "{plain}");
        }
        let hot_line = line_of(SOURCE, "while count :=");
        let on_it =
            plain.filter(|sample| python_frames(sample).next_back().unwrap().line == hot_line);
        assert!(on_it.time() > plain.time().mul_f64(0.9), "{:?} of\n{plain}", on_it.time());
    }
}

/// Python calls C, which calls Python again, and the stack has them in that order.
#[test]
fn python_calls_c_calls_python() {
    let order = ["through_c", "ffi_call", "native_hot", "called_back", "hot"];
    for run in runs() {
        for sample in &run.assert_story(&["through_c", "called_back", "hot"]).samples {
            let names = sample.stack.iter().map(|frame| frame.name.as_str());
            assert!(names.filter(|name| order.contains(name)).eq(order), "{sample:?}");
        }
    }
}

/// A thread that has released the GIL keeps its own callers, while another runs Python.
#[test]
fn threads_with_and_without_the_gil() {
    for run in runs() {
        run.assert_ends_in("with_gil", &["threads", "timed", "with_gil", "hot"]);
        let in_c = run.assert_ends_in("without_gil", &["Thread.run", "timed", "without_gil"]);
        in_c.under(&["native_hot"]).assert_amounts_to(run.burn("without_gil"));
    }
}

/// The main thread is found though it is the last of 600 in CPython's list.
#[test]
fn many_threads() {
    runs().for_each(|run| {
        _ = run.assert_ends_in("among_many", &["crowd", "timed", "among_many", "hot"])
    });
}

/// A generator or a coroutine is under whoever has resumed it.
#[test]
fn generators_and_coroutines() {
    for run in runs() {
        run.assert_story(&["generators", "outer_generator", "inner_generator", "hot"]);
        let calls = ["Handle._run", "coroutines.<locals>.task", "coroutines.<locals>.step", "hot"];
        run.assert_ends_in("coroutine", &calls);
    }
}

/// A forked worker has its frames, those from before the fork too.
#[test]
fn forked_workers() {
    for run in runs() {
        let worker =
            run.assert_ends_in("worker", &["main", "timed", "forks", "timed", "worker", "hot"]);
        assert!(worker.samples.iter().all(|sample| sample.label("ns_pid") != "1"), "{worker}");
    }
}

/// Functions that take turns at one address never get each other's name or file.
#[test]
fn reused_code_objects() {
    for run in runs() {
        let mut seen = std::collections::HashSet::new();
        for sample in &run.profile.samples {
            let frames: Vec<_> = python_frames(sample).collect();
            for pair in
                frames.windows(2).filter(|pair| ["for_even", "for_oddd"].contains(&&*pair[1].name))
            {
                let kind = &pair[1].name["for_".len()..];
                assert!(
                    pair[0].name.starts_with(kind) && pair[0].file == format!("<{kind}>"),
                    "{pair:?}"
                );
                seen.insert(&pair[0].name);
            }
        }
        assert!(seen.len() > 150, "only {} of 200 functions were seen", seen.len());
    }
}

/// 300 frames are whole, and 260 with C between each two are all there. Of 900, the innermost stay and are counted.
#[test]
fn deep_stacks() {
    for run in runs() {
        run.assert_story(&[&["deep"][..], &["descend"; 300], &["deep_leaf", "hot"]].concat());
        let alternating = [&["alternating"][..], &["alternate"; 260], &["hot"]].concat();
        let all_there = run.profile.filter(|sample| python_names(sample).ends_with(&alternating));
        all_there.assert_amounts_to(run.burn("alternating"));

        let innermost = [&["descend"; 383][..], &["too_deep_leaf"]].concat();
        let cut =
            run.profile.filter(|sample| !is_whole(sample) && python_names(sample) == innermost);
        cut.under(&["native_hot"]).assert_amounts_to(run.burn("too_deep"));
        assert!(cut.samples.iter().all(|sample| sample.stack[1].name == "descend"), "{cut}");
        assert!(cut.counted("stacks truncated") >= cut.count(), "{cut}");
    }
}

/// At the default frequency, a script that lives for one second has its frames from the start.
#[test]
fn a_script_of_one_second() {
    for python in interpreters(..) {
        record(&python, "-F 99", "1000 with_gil").assert_story(&["with_gil", "hot"]);
    }
}
