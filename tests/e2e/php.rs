//! PHP's frames, on every release that can be had. Each acts out `stories.php` once.
//! The replays have more of its names.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use nsprof_tests::{
    Burn, Cmd, Container, Frame, Sample, Scene, debian, eventually, line_of, oldest_and_newest,
    paths, php,
};

use crate::stories::{Run, assert_order, assert_refused, frame, record_running};

const MODULE: &str = "[php]";
const SOURCE: &str = "php/stories.php";
const STORIES: &str = "hot builtin plain through_c generators deep too_deep";
const PLAIN: [&str; 4] =
    ["Shop\\timed", "Shop\\plain", "Shop\\Cart::checkout", "Shop\\Cart::total"];
const HOT: &str = "Shop\\hot";

fn stories(php: impl AsRef<Path>, flags: &str, words: &str) -> Cmd {
    let script = paths::workload_sources().join(SOURCE);
    Cmd::new(php.as_ref()).arg("-n").words(flags).arg(script).words(words)
}

/// Debian's are stripped.
fn record(version: &str, flags: &str, words: &str) -> Run {
    let scene = Scene::new();
    let (container, php) = match php::debian_root(version) {
        Some(root) => (debian::container(&scene, &root), format!("/usr/bin/php{version}").into()),
        None => {
            let (prefix, container) =
                (php::conda_prefix(version), Container::new(&scene).with_host_system());
            (container.with_mount(&prefix, prefix.to_str().unwrap()), prefix.join("bin/php"))
        }
    };
    Run::record(MODULE, (&scene, container), stories(php, flags, words))
}

fn versions() -> Vec<&'static str> {
    [oldest_and_newest("PHP", ["8.0", "8.1", "8.4", "8.5"]), vec!["8.2"]].concat()
}

fn runs() -> impl Iterator<Item = &'static Run> {
    static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
        let fibers = |version| if version == "8.0" { "" } else { "fibers" };
        versions()
            .into_iter()
            .map(|it| record(it, "", &format!("300 {STORIES} {}", fibers(it))))
            .collect()
    });
    // The test runner shows this only if the test fails.
    RUNS.iter().inspect(|run| eprintln!("{}", run.title))
}

/// From `{main}` to the spinning, through a closure.
#[track_caller]
fn assert_plain(run: &Run) {
    let is_complete = |sample: &Sample| {
        let names: Vec<_> = run.frames(sample).iter().map(|it| it.name.as_str()).collect();
        matches!(names[..], ["{main}", _, _, _, _, closure, HOT, "Shop\\spin"]
            if closure == "Shop\\Cart::{closure}" || closure.starts_with("{closure:Shop\\Cart::total():"))
    };
    let plain = run.assert_story("plain", &PLAIN).filter(is_complete);
    plain.assert_at_least(0.9, run.burn("plain"));
    for sample in &plain.samples {
        assert_eq!(frame(sample, PLAIN[3]).start_line, line_of(SOURCE, "function total"));
        for (name, mark) in [(PLAIN[2], "// from checkout"), (PLAIN[3], "// from total")] {
            let frame = frame(sample, name);
            assert!(
                frame.file.ends_with(SOURCE) && frame.line == line_of(SOURCE, mark),
                "{frame:?}"
            );
        }
    }
}

/// The time is on the loop's two lines, and on both. The instruction that PHP stores in a frame
/// stands still in this loop, so a profiler that read that one would show a single line.
#[track_caller]
fn assert_lines_of_the_loop(run: &Run) {
    let (plain, head) = (run.under("plain", &PLAIN), line_of(SOURCE, "// in spin"));
    let on = |lines: &[i64]| {
        let is_there = |it: &&Frame| it.name == "Shop\\spin" && lines.contains(&it.line);
        plain.filter(|sample| run.frames(sample).last().is_some_and(is_there))
    };
    on(&[head, head + 1]).assert_amounts_to(run.burn("plain"));
    // The body has four of the loop's seven instructions.
    let (in_head, in_body) = (on(&[head]).time(), on(&[head + 1]).time());
    assert!(in_body > in_head && in_head > in_body / 20, "{plain}");
}

#[test]
fn names_files_and_lines() {
    for run in runs() {
        assert_plain(run);
        assert_lines_of_the_loop(run);
    }
}

#[test]
fn built_in_functions_and_native_frames_are_in_order() {
    for run in runs() {
        let calls = ["Shop\\through_c", "usort", "Shop\\compare", HOT];
        let order = ["zend_execute", calls[0], calls[1], "zend_call_function", calls[2]];
        assert_order(&run.assert_story("through_c", &calls), &order);
        run.under("builtin", &["Shop\\builtin", "md5"]).assert_at_least(0.8, run.burn("builtin"));
    }
}

/// A generator is under whoever has resumed it. A fiber has a stack of its own.
#[test]
fn generators_and_fibers() {
    for run in runs() {
        run.assert_story("generators", &["Shop\\generators", "Shop\\numbers", HOT]);
        if run.title.ends_with("\"fibers\"") {
            let fiber = run.assert_story("fibers", &["Shop\\in_fiber", HOT]);
            assert!(
                fiber.samples.iter().all(|it| run.frames(it)[0].name == "Shop\\in_fiber"),
                "{fiber}"
            );
        }
    }
}

#[test]
fn deep_stacks() {
    let descending = |depth| [vec!["Shop\\descend"; depth], vec![HOT]].concat();
    for run in runs() {
        run.assert_story("deep", &[vec!["Shop\\deep"], descending(400)].concat());
        run.assert_cut("too_deep", &descending(500));
    }
}

/// Compiled code has the same frames, and none of its own.
#[test]
fn opcache_and_its_jit() {
    for version in versions() {
        let extension = if version == "8.5" { "" } else { "-dzend_extension=opcache" };
        for jit in ["tracing", "function"] {
            // Files that have just been checked out are cached too.
            let flags = format!(
                "{extension} -dopcache.enable_cli=1 -dopcache.file_update_protection=0 -dopcache.jit_buffer_size=8M -dopcache.jit={jit}"
            );
            let run = record(version, &flags, "300 hot plain through_c");
            assert_plain(&run);
            let is_compiled = |it: &Sample| {
                it.stack.last().is_some_and(|it| it.name == "Shop\\spin" && it.line == 0)
            };
            run.under("plain", &PLAIN).filter(is_compiled).assert_at_least(0.5, run.burn("plain"));
            run.assert_story("through_c", &["usort", "Shop\\compare", HOT]);
        }
    }
}

/// The worker was forked before nsprof started.
#[test]
fn php_fpm() {
    let (scene, root) = (Scene::new(), php::debian_root("8.2").unwrap());
    let pool =
        "[global]\nerror_log=/dev/stderr\n[www]\nlisten=socket\npm=static\npm.max_children=1\n";
    fs::write(scene.path("fpm.conf"), pool).unwrap();
    let server = Cmd::new(root.join("usr/sbin/php-fpm8.2"))
        .words("-n -F -R -y fpm.conf -p")
        .arg(scene.path(""));
    let _server = scene
        .start(server.env(&format!("LD_LIBRARY_PATH={}/usr/lib/x86_64-linux-gnu", root.display())));
    assert!(eventually(|| scene.path("socket").exists()), "php-fpm has not started");
    let request = |milliseconds: u32| {
        let script = paths::workload_sources().join(SOURCE);
        let variables = format!(
            "REQUEST_METHOD=GET MILLISECONDS={milliseconds} SCRIPT_FILENAME={}",
            script.display()
        );
        Burn::all_in(
            &scene
                .run(Cmd::new("cgi-fcgi").words("-bind -connect socket").env(&variables))
                .stdout(),
        )
    };
    let profiler = scene.start_recording("");
    request(100);
    let burns = request(2000);
    profiler.interrupt();
    assert_plain(&Run { title: String::new(), module: MODULE, profile: scene.profile(), burns });
}

#[test]
fn a_process_that_is_already_running() {
    let workload = stories(php::conda_prefix("8.5").join("bin/php"), "", "500 pause plain pause");
    assert_plain(&record_running(MODULE, workload, "PHP 8.5."));
}

#[test]
fn an_unknown_version_is_refused_with_a_reason() {
    let (scene, prefix) = (Scene::new(), php::conda_prefix("8.0"));
    let change = r#"LC_ALL=C sed 's|By: PHP/8.0...|By: PHP/9.0.10|' "$0" >php; chmod +x php"#;
    scene.run(Cmd::shell(change).arg(prefix.join("bin/php"))).exited_with(0);
    let libraries = format!("LD_LIBRARY_PATH={}/lib", prefix.display());
    let changed = |words: &str| stories(scene.path("php"), "", words).env(&libraries);
    assert_refused(&scene, changed, "PHP 9.0.10", "unknown_version");
}

/// A thread-safe build exports an offset in place of its globals.
#[test]
fn a_thread_safe_build_is_refused_with_a_reason() {
    let scene = Scene::new();
    let source = r#"const char header[] = "X-Powered-By: PHP/8.4.1"; long executor_globals_offset;
        void execute_ex(long count) { for (volatile long left = count; left--;); }
        int main(int argc, char **argv) { if (*argv[1] == '0') { write(1, "paused\n", 7); pause(); } execute_ex(3e8); }"#;
    fs::write(scene.path("zts.c"), source).unwrap();
    scene.run(Cmd::new("cc").words("-rdynamic -include unistd.h zts.c -o php")).exited_with(0);
    assert_refused(
        &scene,
        |words| Cmd::new(scene.path("php")).words(words),
        "PHP 8.4.1, thread-safe",
        "unknown_build",
    );
}
