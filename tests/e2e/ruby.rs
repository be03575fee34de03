//! Ruby's frames, on every series. Each acts out `stories.rb` once. The replays have more of its names.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use nsprof_tests::{
    Cmd, Container, Sample, Scene, conda, debian, line_of, oldest_and_newest, paths,
};

use crate::jit::contained;
use crate::stories::{Run, assert_order, assert_refused, frame, record_running};

const MODULE: &str = "[ruby]";
const SOURCE: &str = "ruby/stories.rb";
const STORIES: &str = "300 hot plain through_c library threads fibers forks reused deep too_deep";
const PLAIN: [&str; 9] = [
    "Object#plain",
    "Shop::Cart.checkout",
    "Shop::Cart#total",
    "Shop::Pricing#price",
    "Array#each",
    "block in Shop::Pricing#price",
    "Array#each",
    "block (2 levels) in Shop::Pricing#price",
    "Object#hot",
];

fn stories(ruby: impl AsRef<Path>, flags: &str, words: &str) -> Cmd {
    Cmd::new(ruby.as_ref()).words(flags).arg(paths::workload_sources().join(SOURCE)).words(words)
}

fn from_conda(version: &str, flags: &str, words: &str) -> Run {
    let (scene, ruby) = (Scene::new(), conda::ruby(version));
    let prefix = ruby.ancestors().nth(2).unwrap();
    let container =
        Container::new(&scene).with_host_system().with_mount(prefix, prefix.to_str().unwrap());
    Run::record(MODULE, (&scene, container), stories(&ruby, flags, words))
}

/// Debian's are stripped. 3.2 finds its classes' names as no other does.
fn runs() -> impl Iterator<Item = &'static Run> {
    static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
        let from_debian = [("bookworm", "ruby3.1"), ("trixie", "ruby3.3")].map(|(suite, ruby)| {
            let scene = Scene::new();
            let container = debian::container(&scene, &debian::root(suite, ruby));
            Run::record(
                MODULE,
                (&scene, container),
                stories(format!("/usr/bin/{ruby}"), "", STORIES),
            )
        });
        let versions = oldest_and_newest("Ruby", ["3.2", "3.1", "3.3", "3.4", "4.0"]);
        from_debian
            .into_iter()
            .chain(versions.iter().map(|it| from_conda(it, "", STORIES)))
            .collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|run| eprintln!("{}", run.title))
}

#[test]
fn names_files_and_lines() {
    for run in runs() {
        let plain = run.assert_story("plain", &PLAIN);
        for sample in &plain.samples {
            assert_eq!(run.frames(sample)[0].name, "<main>");
            assert_eq!(frame(sample, PLAIN[2]).start_line, line_of(SOURCE, "def total"));
            for (name, mark) in [(1, "# from checkout"), (2, "# from total"), (5, "# from block")] {
                let frame = frame(sample, PLAIN[name]);
                assert!(
                    frame.file.ends_with(SOURCE) && frame.line == line_of(SOURCE, mark),
                    "{frame:?}"
                );
            }
        }
        let line = line_of(SOURCE, "# in spin");
        let is_spinning = |it: &Sample| {
            it.stack.last().is_some_and(|it| it.name == "Object#spin" && it.line == line)
        };
        plain.filter(is_spinning).assert_at_least(0.5, run.burn("plain"));
    }
}

#[test]
fn c_methods_and_native_frames_are_in_order() {
    for run in runs() {
        let calls = ["Object#through_c", "Array#sort", "block in Object#through_c", "Object#hot"];
        let sorting = run.assert_story("through_c", &calls);
        let is_sorted_by_libc = |sample: &Sample| {
            let between = sample.stack.iter().skip_while(|it| it.name != calls[1]);
            between.take_while(|it| it.name != calls[2]).any(|it| it.module.contains("/libc"))
        };
        sorting.filter(is_sorted_by_libc).assert_amounts_to(run.burn("through_c"));
        let calls = ["Object#library", "Zlib::Deflate.deflate"];
        let in_zlib = run.assert_story("library", &calls).under(&["deflate"]);
        in_zlib.assert_at_least(0.8, run.burn("library"));
        assert_order(&in_zlib, &["<main>", calls[0], calls[1], "deflate"]);
    }
}

#[test]
fn threads_fibers_and_forked_workers() {
    for run in runs() {
        run.assert_story("with_lock", &["Object#threads", "Object#timed", "Object#hot"]);
        run.assert_story(
            "without_lock",
            &["block in Object#threads", "Object#timed", "Object#library"],
        );
        run.assert_story("fibers", &["block (2 levels) in Object#fibers", "Object#hot"]);
        run.assert_story(
            "worker",
            &[&["block in Object#forks", "Object#timed"], &PLAIN[..]].concat(),
        );
    }
}

/// Methods are freed and moved, and each has its name and its file from the one that it calls.
#[test]
fn freed_methods_never_lend_their_names() {
    for run in runs() {
        let mut seen = HashSet::new();
        for sample in &run.profile.samples {
            for pair in run.frames(sample).windows(2) {
                let Some(kind) = pair[1].name.strip_prefix("Object#for_") else { continue };
                let is_right = pair[0].name.starts_with(&format!("Object#{kind}_"))
                    && pair[0].file.ends_with(&format!("{kind}.rb"));
                assert!(is_right, "{pair:?}");
                seen.insert(&pair[0].name);
            }
        }
        assert!(seen.len() > 200, "only {} of 300 methods were seen", seen.len());
    }
}

#[test]
fn deep_stacks() {
    let descending = |depth| [vec!["Object#descend"; depth], vec!["Object#hot"]].concat();
    for run in runs() {
        run.assert_story("deep", &[vec!["Object#deep"], descending(400)].concat());
        run.assert_cut("too_deep", &descending(480));
    }
}

/// Compiled code has the same frames, and none of its own.
#[test]
fn yjit() {
    for version in oldest_and_newest("YJIT", ["3.1", "3.3", "3.4", "4.0"]) {
        let run = from_conda(
            version,
            "--yjit --yjit-call-threshold=1",
            "400 hot plain through_c library",
        );
        let plain = run.assert_story("plain", &PLAIN);
        assert!(plain.frames().all(|frame| frame.module != "[anon]"), "{plain}");
        let is_compiled = |it: &Sample| {
            it.stack.last().is_some_and(|it| it.name == "Object#spin" && it.line == 0)
        };
        plain.filter(is_compiled).assert_at_least(0.5, run.burn("plain"));
        run.assert_story("through_c", &["Array#sort", "block in Object#through_c", "Object#hot"]);
        run.assert_story("library", &["Object#library", "Zlib::Deflate.deflate"]);
    }
}

#[test]
fn a_perf_map_keeps_its_names() {
    let (scene, flags) = (Scene::new(), "--yjit --yjit-call-threshold=1 --yjit-perf");
    let burns = scene
        .record("", contained("", stories(conda::ruby("3.4"), flags, "400 hot plain")))
        .all_burns();
    let run = Run { title: String::new(), module: MODULE, profile: scene.profile(), burns };
    let is_mapped =
        |sample: &Sample| sample.stack.iter().any(|it| it.name.starts_with("[JIT] spin@"));
    run.assert_story("plain", &PLAIN).filter(is_mapped).assert_at_least(0.5, run.burn("plain"));
}

#[test]
fn a_process_that_is_already_running() {
    let workload = stories(conda::ruby("4.0"), "", "500 pause plain pause");
    record_running(MODULE, workload, "Ruby 4.0.").assert_story("plain", &PLAIN);
}

#[test]
fn an_unknown_version_is_refused_with_a_reason() {
    let (scene, ruby) = (Scene::new(), conda::ruby("4.0"));
    let change = r##"path = File.read('/proc/self/maps')[/\S*libruby\S*/]
        File.binwrite('libruby.so.4.0', File.binread(path).gsub("#{RUBY_VERSION}\0", '9.9.9'.ljust(RUBY_VERSION.size + 1, "\0")))"##;
    scene.run(Cmd::new(&ruby).arg("-e").arg(change)).exited_with(0);
    let (copy, folder) = (scene.path("libruby.so.4.0"), ruby.with_file_name("../lib"));
    let preload = format!("LD_PRELOAD={} LD_LIBRARY_PATH={}", copy.display(), folder.display());
    // It looks for its own library beside the copy.
    let libraries = Cmd::new(&ruby).arg("-e").arg("print $:.join(':')").run_tool();
    let environment = format!("{preload} RUBYLIB={libraries}");
    let changed = |words: &str| stories(&ruby, "--disable-gems", words).env(&environment);
    assert_refused(&scene, changed, "Ruby 9.9.9", "unknown_version");
}
