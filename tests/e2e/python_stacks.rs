//! Python whose stack is not one plain chain: greenlets, subinterpreters and trampolines.

use std::collections::HashSet;
use std::path::Path;

use nsprof_tests::{Burn, Cmd, Profile, Sample, Scene, paths, pypi};

use crate::jit::contained;
use crate::python::{
    in_story, interpreter, interpreters, is_whole, python_names, stories, with_a_gil,
};

const MISSING: &str = "samples without interpreter frames";
const GEVENT: &str = "gevent==26.9.0 greenlet==3.5.6";

fn script(python: &Path, name: &str) -> Cmd {
    // The test runner shows this only if the test fails.
    eprintln!("{}", python.display());
    Cmd::new(python).arg(paths::workload_sources().join("python").join(name))
}

fn burn<'a>(burns: &'a [Burn], story: &str) -> &'a Burn {
    burns.iter().find(|burn| burn.thread == story).expect("the story was acted out")
}

/// The whole stacks that have just these Python frames.
fn with_calls(profile: &Profile, calls: &[&str]) -> Profile {
    profile.filter(|sample| is_whole(sample) && python_names(sample) == calls)
}

/// A function has the same callers in every greenlet, wherever on the stack that began, and they
/// end at the greenlet's entry. The main greenlet keeps the thread's root.
#[test]
fn greenlets_make_one_tower() {
    for python in &with_a_gil(..=14) {
        let scene = Scene::new();
        let burns = scene
            .record("", script(&pypi::python_with(python, GEVENT), "greenlets.py"))
            .all_burns();
        let profile = scene.profile();
        let working = with_calls(&profile, &["work", "hot"]);
        working.assert_amounts_to(burn(&burns, "in_greenlets"));
        let callers = |sample: &Sample| -> Vec<String> {
            let names = sample.stack.iter().map(|frame| frame.name.clone());
            names.take_while(|name| name != "work").collect()
        };
        let towers: HashSet<_> = working.samples.iter().map(callers).collect();
        assert_eq!(towers.len(), 1, "{towers:#?}");
        assert!(towers.iter().all(|tower| tower[0].contains("inner_bootstrap")), "{towers:#?}");

        let in_main = with_calls(&profile, &["<module>", "main", "hot"]);
        in_main.under(&["Py_BytesMain"]).assert_amounts_to(burn(&burns, "in_main"));
    }
}

/// The running interpreter's frames are under those of the ones that wait for it, on its own thread.
#[test]
fn subinterpreters() {
    let thread = ["Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run"];
    let stories: [(&str, &[&str]); 6] = [
        ("direct", &["<module>", "direct", "run"]),
        ("outer", &["<module>", "outer"]),
        ("nested", &["<module>", "nested", "run", "<module>", "relay"]),
        ("borrowed", &[&thread[..], &["run"]].concat()),
        ("maker", &["<module>", "borrowed"]),
        ("crowded", &["<module>", "crowded", "run"]),
    ];
    for python in interpreters(..) {
        let scene = Scene::new();
        let command =
            script(&python, "subinterpreters.py").words("direct outer nested borrowed crowded");
        let burns = scene.record("", command).all_burns();
        let profile = scene.profile();
        for (story, callers) in stories {
            let inner = format!("in_{story}");
            with_calls(&profile, &[callers, &["<module>", &inner, "hot"]].concat())
                .assert_amounts_to(burn(&burns, story));
        }
    }
}

/// The same through the public modules of 3.14 and later.
#[test]
fn interpreter_pools() {
    for python in &interpreters(14..) {
        let scene = Scene::new();
        let command = script(python, "subinterpreters.py").words("public pool");
        let burns = scene.record("", command).all_burns();
        let profile = scene.profile();
        let calls = ["<module>", "public", "Interpreter.exec", "<module>", "in_public", "hot"];
        with_calls(&profile, &calls).assert_amounts_to(burn(&burns, "public"));
        for story in ["pool1", "pool2"] {
            let is_in_worker = |sample: &Sample| {
                let names = python_names(sample);
                names.starts_with(&["Thread._bootstrap"])
                    && names.contains(&"WorkerContext.run")
                    && names.ends_with(&[&format!("in_{story}"), "hot"])
            };
            profile.filter(is_in_worker).filter(is_whole).assert_amounts_to(burn(&burns, story));
        }
    }
}

/// A thread in more interpreters than a sample has turns for keeps the inner ones, and is counted.
#[test]
fn too_many_nested_interpreters() {
    let scene = Scene::new();
    let command = script(&interpreter("3.14"), "subinterpreters.py").arg("tower");
    let burn = scene.record("", command).burn();
    let profile = scene.profile();
    let inner = profile.filter(|sample| python_names(sample).ends_with(&["in_tower", "hot"]));
    inner.assert_amounts_to(&burn);
    assert!(
        profile.counted(&format!("{MISSING} (too_many_threads)")) >= inner.count(),
        "{profile}"
    );
}

/// With trampolines each function is there once, in whole stacks. A forked child is inside some that
/// its own map lacks.
#[test]
fn perf_trampolines() {
    let runs = [(interpreters(12..), "perf"), (interpreters(13..), "perf_jit")];
    for (python, option) in
        runs.iter().flat_map(|(pythons, option)| pythons.iter().map(move |it| (it, option)))
    {
        eprintln!("{} -X {option}", python.display());
        let scene = Scene::new();
        let variable = match *option {
            "perf" => "PYTHONPERFSUPPORT=1",
            _ => "PYTHON_PERF_JIT_SUPPORT=1",
        };
        let command = stories(python, "200 with_gil through_c forks").env(variable);
        let burns = scene.record("", contained("", command)).all_burns();
        let profile = scene.profile();
        for (story, calls) in [
            ("with_gil", &["with_gil", "hot"][..]),
            ("through_c", &["through_c", "called_back", "hot"]),
            ("worker", &["forks", "timed", "worker", "hot"]),
        ] {
            let under = in_story(&profile, calls);
            under.assert_amounts_to(burn(&burns, story));
            let generated = ["[jit]", "[anon]"];
            assert!(under.frames().all(|frame| !generated.contains(&&*frame.module)), "{under}");
            // Only a hook on the evaluator keeps a call from Python to Python out of one C frame.
            let is_inline = |sample: &Sample| {
                sample.stack.windows(2).any(|pair| pair.iter().all(|it| it.module == "[python]"))
            };
            assert!(!under.samples.iter().all(is_inline), "the option had no effect in\n{under}");
        }
    }
}

/// Code that the experimental JIT has compiled is under the function that it came from.
#[test]
fn compiled_by_the_jit() {
    for python in &with_a_gil(13..) {
        let scene = Scene::new();
        let burn = scene.record("", stories(python, "400 with_gil").env("PYTHON_JIT=1")).burn();
        let calls = ["<module>", "main", "timed", "with_gil", "hot"];
        let hot = scene.profile().filter(|sample| python_names(sample) == calls);
        hot.assert_amounts_to(&burn);
        let is_on = hot.frames().any(|frame| frame.module == "[anon]");
        assert!(is_on, "{} compiled nothing in\n{hot}", python.display());
    }
}
