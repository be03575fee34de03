//! Python as it is found on a host: already running, in a library, unknown or corrupt.

use std::collections::HashMap;
use std::fs;

use nsprof_tests::{Cmd, Diagnosis, Program, Scene, Spin, conda, debian, paths, pypi};

use crate::python::{DEBIAN, in_story, python_frames, stories, with_a_gil};
use crate::report::report;

const MISSING: &str = "samples without interpreter frames";

/// An interpreter in `libpython` that is older than the profiler: Debian's stripped one, and 3.13.
#[test]
fn already_running_with_libpython() {
    let prefix = conda::python("3.13").ancestors().nth(2).unwrap().display().to_string();
    let newer = format!("-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lpython3.13");
    for (library, home) in [("-lpython3.11", "/usr"), (&newer, &prefix)] {
        let embedder = Program::from_c(
            "embedder",
            &["python/embedder.c"],
            &format!("-Wl,--no-as-needed {library}"),
        );
        let scene = Scene::new();
        let mut running = scene.start_paused(
            stories(&embedder.path, "400 pause with_gil").env(&format!("PYTHONHOME={home}")),
        );
        let profiler = scene.start_recording("");
        // As with any process that is older than the profiler, its first samples have it looked at.
        let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
        assert!(
            doctor.contains("read at each sample") && doctor.contains("libpython3.1"),
            "{doctor}"
        );
        running.resume();
        let [_, burn] = running.finish().burns();
        profiler.interrupt();
        in_story(&scene.profile(), &["with_gil", "hot"]).assert_amounts_to(&burn);
    }
}

/// Debian's 3.9 is stripped, and its evaluator is in two parts.
#[test]
fn an_older_python_that_is_stripped() {
    let root = debian::root("bullseye", "python3.9 libpython3.9");
    let library = root.join("usr/lib/x86_64-linux-gnu/libpython3.9.so.1.0");
    let flags = format!("-Wl,--no-as-needed {}", library.display());
    let embedder = Program::from_c("embedder", &["python/embedder.c"], &flags);
    for python in [root.join("usr/bin/python3.9"), embedder.path] {
        let scene = Scene::new();
        let ffi = root.join("usr/lib/x86_64-linux-gnu/libffi.so.7");
        let preload = format!(
            "LD_PRELOAD={}:{}",
            ffi.display(),
            ffi.with_file_name("libpython3.9.so.1.0").display()
        );
        let home = format!("PYTHONHOME={}/usr", root.display());
        let [_, burn] = scene
            .record("", stories(python, "300 plain through_c").env(&preload).env(&home))
            .burns();
        in_story(&scene.profile(), &["through_c", "called_back", "hot"]).assert_amounts_to(&burn);
    }
}

/// An extension that links a `libpython` of its own, of any version, takes nothing from the
/// interpreter that runs, whether that is in the executable or in a library.
#[test]
fn a_second_libpython() {
    let prefix = conda::python("3.13").ancestors().nth(2).unwrap().display().to_string();
    let newer = format!("-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lpython3.13");
    let extensions = ["-lpython3.11", &newer].map(|library| {
        let flags = format!("-shared -fPIC -DPREFIX=extension -Wl,--no-as-needed {library}");
        Program::from_c("extension", &["burn.c"], &flags).path.display().to_string()
    });
    let embedder =
        Program::from_c("embedder", &["python/embedder.c"], "-Wl,--no-as-needed -lpython3.11");
    for python in [DEBIAN.into(), embedder.path] {
        let scene = Scene::new();
        let profiler = scene.start_recording("");
        let environment = format!("PYTHONHOME=/usr LIBRARIES={}", extensions.join(":"));
        let mut running =
            scene.start_paused(stories(&python, "100 with_gil loading pause").env(&environment));
        let doctor = Cmd::nsprof("doctor --json -p").arg(running.pid().to_string());
        let diagnosis = Diagnosis::read(scene.run(doctor));
        running.resume();
        let [_, burn, _] = running.finish().burns();
        profiler.interrupt();

        let profile = scene.profile().labelled("pid", burn.pid);
        let loading = profile.under(&["timed", "loading"]);
        loading.assert_amounts_to(&burn);
        let file = diagnosis.json["process"]["interpreter"]["file"].as_str().unwrap();
        let runner = loading.frames().find(|frame| frame.name == "Py_BytesMain").unwrap();
        assert_eq!(file, runner.module);
    }
}

/// What a Python process execs has no Python frames, and another Python has its own.
#[test]
fn exec() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let exec = Cmd::new(DEBIAN)
        .arg("-c")
        .arg("import os, sys; sum(range(10**6)); os.execv(sys.argv[1], sys.argv[1:])");
    let burn = scene.record("", exec.clone().then(spin.steps("burn 300"))).burn();
    let profile = scene.profile().labelled("comm", "spin");
    profile.assert_named(&spin, &burn);
    assert!(profile.samples.iter().all(|sample| python_frames(sample).count() == 0), "{profile}");
    let burn = scene.record("", exec.then(stories(conda::python("3.15"), "300 with_gil"))).burn();
    in_story(&scene.profile(), &["with_gil", "hot"]).assert_amounts_to(&burn);
}

/// A version from the future has native frames, a count, and an explanation.
#[test]
fn unknown_version() {
    let change = "[it.to_bytes(8, 'little') for it in (sys.hexversion, 0x036300f0)]";
    assert_refused(change, "CPython 3.99.0", "unknown_version");
}

/// So has a build whose code objects are larger than its version's, as with `--with-trace-refs`.
#[test]
fn unknown_build() {
    // A type's name, and then its size, follow the three words of an object's header.
    let change = "[ctypes.string_at(id(types.CodeType) + 24, 8) + size.to_bytes(8, 'little')
        for size in (types.CodeType.__basicsize__, types.CodeType.__basicsize__ + 16)]";
    let version = Cmd::new(DEBIAN).arg("--version").run_tool();
    assert_refused(change, &format!("C{}", version.trim()), "unknown_build");
}

/// `change` is Python for a pair: some bytes of Debian's interpreter, and what takes their place.
fn assert_refused(change: &str, title: &str, reason: &str) {
    let scene = Scene::new();
    let patch = format!(
        "import ctypes, os, sys, types; original = open(sys.executable, 'rb').read()
open('changed', 'wb').write(original.replace(*{change})); os.chmod('changed', 0o755)"
    );
    scene.run(Cmd::new(DEBIAN).arg("-c").arg(patch)).exited_with(0);
    let changed = |words| stories(scene.path("changed"), words).env("PYTHONHOME=/usr");
    let run = scene.record("", changed("300 with_gil"));
    let burn = run.said(&format!("lack the frames of {title} ({reason})")).burn();
    let profile = scene.profile();
    assert!(profile.frames().all(|frame| frame.module != "[python]"), "{profile}");
    profile.under(&["_PyEval_EvalFrameDefault"]).assert_at_least(280.0 / 300.0, &burn);
    assert!(profile.counted(&format!("{MISSING} ({reason})")) > 280, "{profile}");

    let running = scene.start_paused(changed("0 pause"));
    let diagnosis =
        Diagnosis::read(scene.run(Cmd::nsprof("doctor --json -p").arg(running.pid().to_string())));
    let interpreter = &diagnosis.json["process"]["interpreter"];
    assert_eq!(interpreter["name"], title);
    assert_eq!(interpreter["problem"]["reason"], reason);
}

/// Frames that loop or lead nowhere, and objects of noise, cost no sample and give no made-up name.
#[test]
fn corrupt_memory() {
    let script = paths::workload_sources().join("python/corrupt.py");
    for python in [DEBIAN.into(), conda::python("3.15")] {
        let scene = Scene::new();
        let profiler = scene.start_recording("");
        let spoil = |(seed, how): (usize, &str)| {
            scene.run(Cmd::new(&python).arg(&script).arg(how).arg(seed.to_string())).burn()
        };
        let burns: Vec<_> =
            ["loop", "link", "code", "name", "lines"].into_iter().enumerate().map(spoil).collect();
        profiler.interrupt();
        let profile = scene.profile();
        for burn in &burns {
            let theirs = profile.labelled("pid", burn.pid);
            theirs.assert_at_least(0.9, burn);
            for sample in &theirs
                .filter(|sample| python_frames(sample).any(|it| it.name == "spoil_and_burn"))
                .samples
            {
                let known = |name: &str| {
                    ["<module>", "victim"].contains(&name) || name.contains("spoil_and_burn")
                };
                let mut callers =
                    python_frames(sample).take_while(|frame| frame.name != "spoil_and_burn");
                assert!(callers.all(|frame| known(&frame.name)), "{sample:?}");
            }
        }
        assert!(profile.counted(&format!("{MISSING} (unreadable)")) > 250, "{profile}");
        assert!(
            profile.counted("stacks truncated") > 100 && profile.counted("samples lost") == 0,
            "{profile}"
        );
    }
}

/// Like names from two files are two rows in a report, and a name of one file stands alone.
#[test]
fn in_a_report() {
    let scene = Scene::new();
    scene.record("", stories(DEBIAN, "100 alphabets"));
    let table = report(&scene, "profile.pb.gz").exited_with(0).stdout();
    for name in ["hot", "größe", "<module> (python/stories.py)", "<module> (données/файл.py)"]
    {
        crate::report::row(&table, name);
    }
}

/// By `file:function`, the share of the samples that have it.
fn shares<'a>(
    stacks: impl Iterator<Item = (Vec<(&'a str, &'a str)>, f64)>,
) -> HashMap<String, f64> {
    // py-spy misses the start of a process.
    let is_resolving = |&(name, _): &(&str, &str)| name.ends_with("resolve");
    let (mut sums, mut all) = (HashMap::new(), 0.0);
    for (frames, samples) in stacks.filter(|(frames, _)| frames.iter().any(is_resolving)) {
        // py-spy has neither qualified names nor whole paths.
        let key = |&(name, file): &(&str, &str)| {
            format!("{}:{}", file.rsplit('/').next().unwrap(), name.rsplit('.').next().unwrap())
        };
        let mut keys: Vec<_> = frames.iter().map(key).collect();
        keys.push(format!("self {}", keys[keys.len() - 1]));
        keys.sort();
        keys.dedup();
        keys.into_iter().for_each(|key| *sums.entry(key).or_insert(0.0) += samples);
        all += samples;
    }
    assert!(all > 300.0, "only {all} samples");
    sums.into_iter().map(|(key, sum)| (key, sum / all)).collect()
}

/// While pip resolves offline, both profilers give each function the same share, self and total.
#[test]
fn agrees_with_py_spy() {
    let (scene, pip) =
        (Scene::new(), conda::python("3.12").with_file_name("../lib/python3.12/site-packages/pip"));
    scene
        .run(Cmd::new(DEBIAN).arg(paths::workload_sources().join("python/wheels.py")).arg("wheels"))
        .exited_with(0);
    // py-spy knows nothing newer.
    for python in &with_a_gil(..=14) {
        let resolve = Cmd::new(python)
            .arg(&pip)
            .words("install --dry-run --quiet --no-index --break-system-packages");
        let resolve =
            resolve.words("--disable-pip-version-check --no-cache-dir --find-links wheels part0");
        let py_spy = Cmd::new(pypi::py_spy())
            .words("record --function --format raw --rate 397 --output theirs");
        // py-spy's own exit code is at times an error about a child that has gone.
        scene.run(Cmd::record("--where comm=python*").on(py_spy.on(resolve)));
        let profile = scene.profile();
        let ours = shares(profile.samples.iter().map(|sample| {
            (
                python_frames(sample).map(|frame| (&*frame.name, &*frame.file)).collect(),
                sample.count as f64,
            )
        }));
        let folded = fs::read_to_string(scene.path("theirs")).unwrap();
        let theirs = shares(folded.lines().filter_map(|line| line.rsplit_once(' ')).map(
            |(stack, count)| {
                let frames =
                    stack.split(';').filter_map(|frame| frame.rsplit_once(':')?.0.split_once(" ("));
                (frames.collect(), count.parse().unwrap())
            },
        ));
        fs::remove_file(scene.path("theirs")).unwrap();
        assert!(theirs.values().filter(|share| **share > 0.2).count() >= 10, "{theirs:?}");
        let mut widest = (0.0, "");
        for key in ours.keys().chain(theirs.keys()) {
            let [our, their] =
                [&ours, &theirs].map(|shares| shares.get(key).copied().unwrap_or(0.0));
            widest =
                if (our - their).abs() > widest.0 { ((our - their).abs(), key) } else { widest };
        }
        eprintln!("{}: {widest:?} in {:?}", python.display(), profile.time());
        assert!(widest.0 < 0.1, "{} differs by {:.1}% of the samples", widest.1, 100.0 * widest.0);
    }
}
