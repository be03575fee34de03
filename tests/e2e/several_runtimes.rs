//! A process with two runtimes has the frames of both, in one stack and in their true order.
//!
//! Each workload's first story, `starting`, lasts until nsprof has recognised what it loaded.

use nsprof_tests::java::{classes, java, native_library};
use nsprof_tests::{Cmd, Profile, Sample, Scene, conda, paths, pypi};

use crate::stacks::is_whole;
use crate::waits::assert_waited;

const JDK: &str = "25";
const JAVA_IN_PYTHON: [&str; 3] = ["Bilingual.main", "Bilingual.timed", "Bilingual.python"];

/// It can import `guest.py`, and writes nothing beside it.
fn with_guest(host: Cmd) -> Cmd {
    let folder = paths::workload_sources().join("python");
    host.env(&format!("PYTHONPATH={} PYTHONDONTWRITEBYTECODE=1", folder.display()))
}

fn java_host(words: &str) -> Cmd {
    let bridge = native_library(&["java/python_bridge.c"], "-Wl,--no-as-needed -lpython3.11");
    let java = java(&conda::jdk(JDK), "--enable-native-access=ALL-UNNAMED");
    with_guest(java.arg("Bilingual").arg(bridge).words(words)).env("PYTHONHOME=/usr")
}

/// The whole stacks in which these frames, native or not, come once each and in this order.
fn in_order(profile: &Profile, order: &[&str]) -> Profile {
    let is_in_order = |sample: &Sample| {
        let names = sample.stack.iter().map(|frame| frame.name.as_str());
        names.filter(|name| order.contains(name)).eq(order.iter().copied())
    };
    profile.filter(|sample| is_whole(sample) && is_in_order(sample))
}

/// Each story has its time under its frames.
#[track_caller]
fn assert_stories(host: Cmd, stories: &[(&str, &[&str])]) {
    let scene = Scene::new();
    let burns = scene.record("", host).all_burns();
    let profile = scene.profile();
    for (story, order) in stories {
        let burn = burns.iter().find(|it| it.thread == *story).expect(story);
        in_order(&profile.of(burn), order).assert_amounts_to(burn);
    }
}

#[test]
fn java_calls_python_calls_java() {
    let host = java_host("500 starting=java brief=briefly after=java there=stay back=call_back");
    let in_python = [&JAVA_IN_PYTHON[..], &["Java_Bilingual_python"]].concat();
    assert_stories(
        host,
        &[
            ("after", &["Bilingual.main", "Bilingual.timed", "Bilingual.hot"]),
            ("there", &[&in_python[..], &["stay", "hot"]].concat()),
            ("back", &[&in_python[..], &["call_back", "call_java", "Bilingual.hot"]].concat()),
        ],
    );
}

#[test]
fn python_starts_a_jvm() {
    let python = pypi::python_with("/usr/bin/python3".as_ref(), "jpype1==1.7.1");
    // `env` would take a path with `=` in it for a variable.
    let python = Cmd::shell(r#"exec "$0" "$@""#).arg(python);
    let host = python.arg(paths::workload_sources().join("python/jvm_host.py"));
    let host = host.arg(conda::jdk(JDK).join("lib/server/libjvm.so")).arg(classes()).arg("500");
    assert_stories(
        with_guest(host),
        &[
            ("in_java", &["<module>", "timed", "in_java", "Bilingual.hot"]),
            ("there_and_back", &["timed", "there_and_back", "Bilingual.relay", "in_python", "hot"]),
            ("in_python", &["<module>", "timed", "in_python", "hot"]),
        ],
    );
}

#[test]
fn ruby_calls_python_calls_ruby() {
    let script = paths::workload_sources().join("ruby/python_host.rb");
    let host = Cmd::new(conda::ruby("3.1")).arg(script);
    let host = host.words("400 starting=stay there=stay back=call_back after=ruby");
    let in_python = ["<main>", "Object#timed", "Object#python", "PyRun_SimpleStringFlags"];
    assert_stories(
        with_guest(host).env("PYTHONHOME=/usr"),
        &[
            ("there", &[&in_python[..], &["stay", "hot"]].concat()),
            ("back", &[&in_python[..], &["call_back", "host", "Object#hot"]].concat()),
            ("after", &["<main>", "Object#timed", "Object#hot"]),
        ],
    );
}

/// The thread has not run since nsprof began.
#[test]
fn a_parked_thread_has_both_and_doctor_lists_both() {
    let scene = Scene::new();
    let running = scene.start_paused(java_host("0 parked=park"));
    scene.run(Cmd::record(&format!("-e wait -d 1 -p {}", running.pid()))).exited_with(0);
    let order = [&JAVA_IN_PYTHON[..], &["park", "call_java", "Bilingual.stuck"]].concat();
    let profile = scene.profile();
    assert_waited(&in_order(&profile, &order), profile.duration);

    let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
    assert!(doctor.contains("Python 3.11") && doctor.contains("HotSpot"), "{doctor}");
    assert_eq!(doctor.matches("read at each sample").count(), 2, "{doctor}");
}
