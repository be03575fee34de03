//! Perl's frames, on every build. Each acts out `stories.pl` once. The replays have more of its names.

use std::path::Path;
use std::sync::LazyLock;

use nsprof_tests::perl::{self, Build, INSTALLED};
use nsprof_tests::{
    Cmd, Frame, Profile, Program, Sample, Scene, debian, line_of, oldest_and_newest, paths,
};

use crate::stacks::is_whole;
use crate::stories::{Run, assert_order, assert_refused, frame, record_running};

const MODULE: &str = "[perl]";
const SOURCE: &str = "perl/stories.pl";
const STORIES: &str = "200 hot plain sorting sorting_by_name multicall matching resting magic caught \
    loading calls forks deep too_deep ending threads";
const PLAIN: [&str; 7] = [
    "main::timed",
    "main::plain",
    "Shop::Cart::checkout",
    "Shop::Cart::__ANON__",
    "Shop::Cart::total",
    "price",
    "main::hot",
];

fn stories(perl: Cmd, words: &str) -> Cmd {
    perl.arg(paths::workload_sources().join(SOURCE)).words(words)
}

fn builds() -> impl Iterator<Item = Build> {
    oldest_and_newest("Perl", Build::OTHERS).into_iter().chain([Build::BOOKWORM])
}

fn has_defer(build: Build) -> bool {
    !build.to_string().starts_with("5.32")
}

fn runs_and_builds() -> impl Iterator<Item = &'static (Run, Build)> {
    static RUNS: LazyLock<Vec<(Run, Build)>> = LazyLock::new(|| {
        let record = |build: Build| {
            let scene = Scene::new();
            let (container, perl) = build.contained(&scene);
            let command =
                stories(perl, STORIES).words(if has_defer(build) { "deferring" } else { "" });
            (Run::record(MODULE, (&scene, container), command), build)
        };
        builds().map(record).collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|(_, build)| eprintln!("{build}"))
}

fn runs() -> impl Iterator<Item = &'static Run> {
    runs_and_builds().map(|(run, _)| run)
}

/// The story has its time under these calls, where a bar stands for native frames, and only a bar does.
#[track_caller]
fn assert_woven(run: &Run, story: &str, calls: &str) {
    let outline = |sample: &Sample| {
        let name = |it: &Frame| if it.module == MODULE { it.name.clone() } else { "|".into() };
        let mut names: Vec<_> = sample.stack.iter().map(name).collect();
        names.dedup_by(|one, other| one == "|" && other == "|");
        names.join(" ")
    };
    let is_right = |sample: &Sample| {
        let has_evaluator = sample.stack.iter().any(|it| it.name == "Perl_runops_standard");
        is_whole(sample) && !has_evaluator && outline(sample).contains(calls)
    };
    run.profile.labelled("thread", story).filter(is_right).assert_amounts_to(run.burn(story));
}

#[test]
fn names_files_and_lines() {
    for run in runs() {
        let plain = run.assert_story("plain", &[&["(main)"], &PLAIN[..]].concat());
        for sample in &plain.samples {
            assert_eq!(frame(sample, PLAIN[4]).start_line, line_of(SOURCE, "# total begins"));
            for (name, mark) in [
                ("(main)", "# from the top"),
                (PLAIN[2], "# from checkout"),
                (PLAIN[4], "# from total"),
                (PLAIN[5], "# from price"),
            ] {
                let frame = frame(sample, name);
                let is_right = frame.file.ends_with(SOURCE) && frame.line == line_of(SOURCE, mark);
                assert!(is_right, "{frame:?}");
            }
        }
        let line = line_of(SOURCE, "# in spin");
        let is_spinning = |it: &Sample| {
            it.stack.last().is_some_and(|it| it.name == "main::spin" && it.line == line)
        };
        plain.filter(is_spinning).assert_at_least(0.5, run.burn("plain"));
    }
}

#[test]
fn blocks_that_c_runs_are_in_order() {
    for (run, build) in runs_and_builds() {
        assert_woven(run, "sorting", "main::sorting | (sort block) main::compare main::hot");
        assert_woven(run, "sorting_by_name", "main::sorting_by_name | main::compare main::hot");
        assert_woven(run, "multicall", "main::multicall | main::__ANON__ main::hot");
        assert_woven(run, "matching", "main::matching | (regex block) main::hot");
        if has_defer(*build) {
            assert_woven(run, "deferring", "main::deferrer | (defer block) main::hot");
        }
    }
}

#[test]
fn ties_overloading_destructors_and_signals_are_in_order() {
    let calls = "(main) main::timed main::magic | Tied::FETCH | Overloaded::plus | Doomed::DESTROY | \
                 main::on_signal main::hot";
    runs().for_each(|run| assert_woven(run, "magic", calls));
}

#[test]
fn an_eval_in_a_callback_moves_nothing() {
    let calls = "(main) main::timed main::caught | main::catching | main::__ANON__ main::hot";
    runs().for_each(|run| assert_woven(run, "caught", calls));
}

/// The block's context stays between its calls, and must not be taken for List::Util's caller.
#[test]
fn a_callback_at_rest_is_not_shown() {
    for run in runs() {
        let all = run.assert_story("resting", &["main::resting", "main::repeat", "main::__ANON__"]);
        let with_block = run.under("resting", &["main::__ANON__"; 2]);
        let is_adjacent = with_block.under(&["main::__ANON__"; 2]);
        assert!(is_adjacent.count() <= all.count() / 100, "{is_adjacent}");
        assert!(with_block.count() > 0 && with_block.count() < all.count(), "{all}");
    }
}

#[test]
fn require_begin_eval_and_end() {
    for run in runs() {
        assert_woven(run, "loading", "main::loading (require) | Loaded::BEGIN (eval) main::hot");
        let loading = run.under("loading", &["(eval)", "main::hot"]);
        for sample in &loading.samples {
            assert!(["/tmp/Loaded.pm", ""].contains(&frame(sample, "(require)").file.as_str()));
            assert_eq!(frame(sample, "Loaded::BEGIN").file, "/tmp/Loaded.pm");
            assert!(frame(sample, "(eval)").file.starts_with("(eval "));
        }
        assert_outside_main(&run.assert_story("ended", &[&["main::END"], &PLAIN[..]].concat()));
    }
}

#[track_caller]
fn assert_outside_main(profile: &Profile) {
    assert!(profile.frames().all(|it| it.name != "(main)"), "{profile}");
}

#[test]
fn threads_and_forked_workers() {
    for run in runs() {
        run.assert_story("worker", &[&["main::forks"], &PLAIN[..]].concat());
        run.assert_story("first", &[&["main::threads"], &PLAIN[..]].concat());
        let second = run.assert_story("second", &[&["main::__ANON__"], &PLAIN[..]].concat());
        assert_outside_main(&second);
    }
}

#[test]
fn a_sub_never_has_the_line_of_its_caller_or_callee() {
    for run in runs() {
        let calls = run.assert_story("calls", &["main::calls"]);
        for (name, line) in [("ping", 100), ("pong", 200), ("pang", 300)] {
            let own: Vec<_> = calls.frames().filter(|it| it.name.ends_with(name)).collect();
            assert!(own.iter().any(|it| it.line == line), "no {name} in\n{calls}");
            for frame in own {
                let is_right =
                    frame.file == format!("{name}.pl") && [0, line].contains(&frame.line);
                assert!(is_right, "{frame:?}");
            }
        }
    }
}

#[test]
fn deep_stacks() {
    let descending = |depth| [vec!["main::descend"; depth], vec!["main::hot"]].concat();
    for run in runs() {
        run.assert_story("deep", &[vec!["main::deep"], descending(400)].concat());
        run.assert_cut("too_deep", &descending(480));
    }
}

fn header_flags(headers: &Path) -> String {
    format!("-isystem {}", headers.display())
}

/// Debian's `libperl` is stripped.
#[test]
fn an_embedder_and_its_xs() {
    let archlib = Cmd::new(INSTALLED).arg("-MConfig").arg("-eprint $Config{archlib}").run_tool();
    let headers = header_flags(&Path::new(&archlib).join("CORE"));
    let flags = format!("{headers} -Wl,--no-as-needed -lperl");
    let embedder = Program::from_c("embedder", &["perl/embedder.c"], &flags);
    let scene = Scene::new();
    let burns = scene.record("", stories(Cmd::new(embedder), "200 hot through_xs")).all_burns();
    let run = Run { title: String::new(), module: MODULE, profile: scene.profile(), burns };
    assert_woven(&run, "through_xs", "main::through_xs | (sort block) | main::compare main::hot");
    let order = ["perl_run", "(sort block)", "call_back", "Perl_call_sv", "main::compare"];
    assert_order(&run.profile.labelled("thread", "through_xs"), &order);
    assert_outside_main(&run.assert_story("embedded", &[&["main::embedded"], &PLAIN[..]].concat()));
}

#[test]
fn a_process_that_is_already_running() {
    let workload = stories(Cmd::new(perl::from_conda("5.44")), "500 pause plain pause");
    let run = record_running(MODULE, workload, "Perl 5.44.");
    let plain = run.assert_story("plain", &PLAIN);
    assert!(
        plain.samples.iter().all(|it| it.label("app") == "stories.pl"),
        "{:?}",
        plain.samples[0]
    );
}

/// It loads its modules, and then reads the same files again and again.
#[test]
fn exiftool() {
    let scene = Scene::new();
    let files = [paths::workspace_root().join("docs/page.png"), INSTALLED.into()];
    let command = files.iter().cycle().take(400).fold(Cmd::new("exiftool").arg("-j"), Cmd::arg);
    scene.record("", command);
    let profile = scene.profile().labelled("app", "exiftool");
    let has_perl = |it: &Sample| is_whole(it) && it.stack.iter().any(|it| it.module == MODULE);
    // Perl compiles the main program before anything of Perl's runs.
    let is_compiling =
        |it: &Sample| !has_perl(it) && it.stack.iter().any(|it| it.name == "perl_parse");
    let (named, all) =
        (profile.filter(has_perl).count(), profile.filter(|it| !is_compiling(it)).count());
    assert!(all > 500 && named * 100 >= all * 99, "{}", profile.filter(|it| !has_perl(it)));
    assert!(profile.frames().any(|it| it.name == "Image::ExifTool::PNG::ProcessPNG"), "{profile}");
}

#[test]
fn an_unknown_version_is_refused_with_a_reason() {
    let scene = Scene::new();
    // Constants of an executable are at their own addresses in its file.
    let change = r#"cp "$0" perl && at=$(nm -D perl | awk '$3 == "PL_version" { print $1 }') &&
        printf c | dd of=perl bs=1 seek=$((0x$at)) conv=notrunc"#;
    scene.run(Cmd::shell(change).arg(INSTALLED)).exited_with(0);
    let changed = |words: &str| stories(Cmd::new("./perl"), words);
    assert_refused(&scene, changed, "Perl 5.99.0", "unknown_version");
}

#[test]
fn a_debugging_build_is_refused_with_a_reason() {
    let perl = debian::root("bookworm", "perl-debug").join("usr/bin/debugperl");
    let debugging = |words: &str| stories(Cmd::new(&perl), words);
    assert_refused(&Scene::new(), debugging, "Perl 5.36.0", "unknown_build");
}

#[test]
fn the_table_of_offsets_agrees_with_the_headers() {
    let table = paths::workspace_root().join("profiler-user/src/runtimes/perl/layouts.rs");
    let table = std::fs::read_to_string(table).unwrap();
    for headers in builds().filter_map(Build::headers) {
        let probe = Program::from_c("layout", &["perl/layout.c"], &header_flags(&headers));
        let row = Cmd::new(probe).run_tool();
        assert!(table.lines().any(|it| it.trim() == row), "the table lacks\n{row}");
    }
}
