//! JVMs that free their code, end early or are corrupt.

use std::path::Path;
use std::time::Duration;

use nsprof_tests::java::{classes, java};
use nsprof_tests::{Cmd, Diagnosis, Sample, Scene, conda, oldest_and_newest};

use crate::jvm::{in_story, java_frames, jdks, stories};

/// Each class runs in a thread of its own name, and its code and methods soon make room for the next.
fn assert_churn_is_named(home: &Path, flags: &str, generations: u32) {
    let scene = Scene::new();
    let unpack = Cmd::new(home.join("bin/jar")).arg("xf").arg(classes());
    scene.run(unpack.arg("Gen0000.class")).exited_with(0);
    scene.record("", java(home, flags).words("Churn Gen0000.class").arg(generations.to_string()));
    let theirs = scene.profile().filter(|sample| sample.label("thread").starts_with("Gen"));
    let has_class = |sample: &Sample, is_own: bool| {
        let mut classes = java_frames(sample).filter(|frame| frame.name.starts_with("Gen"));
        classes.any(|frame| frame.name.starts_with(sample.label("thread")) == is_own)
    };
    let wrong = theirs.filter(|sample| has_class(sample, false));
    assert!(wrong.samples.is_empty(), "{} {flags}:\n{wrong}", home.display());
    let named = theirs.filter(|sample| has_class(sample, true)).time();
    assert!(named > theirs.time() / 2, "{} {flags}:\n{theirs}", home.display());
    let is_doubted = |sample: &Sample| java_frames(sample).any(|it| it.name.is_empty());
    let doubted: u64 = theirs.filter(is_doubted).count();
    assert!(theirs.counted("frames unnamed (code_unconfirmed)") >= doubted, "{theirs}");
}

#[test]
fn freed_code_never_lends_its_name() {
    for home in jdks() {
        assert_churn_is_named(&home, "-XX:ReservedCodeCacheSize=3m -XX:-TieredCompilation", 150);
        assert_churn_is_named(&home, "-XX:-UsePerfData", 150);
    }
}

/// These two unload classes while the program runs.
#[test]
fn freed_methods_never_lend_their_names() {
    for flags in ["-XX:+UseShenandoahGC", "-XX:+UseZGC -XX:-UsePerfData"] {
        assert_churn_is_named(&conda::jdk("25"), &format!("-Xint {flags}"), 20);
    }
}

/// Nothing would show that it has unloaded a class.
#[test]
fn shenandoah_without_its_counters_is_refused() {
    for version in oldest_and_newest("JDK", ["17", "21", "25"]) {
        let (scene, flags) = (Scene::new(), "-XX:+UseShenandoahGC -XX:-UsePerfData");
        let running = scene.start_paused(stories(&conda::jdk(version), flags, "0 pause"));
        let doctor = scene.run(Cmd::nsprof("doctor -p").arg(running.pid().to_string())).stdout();
        assert!(doctor.contains("unknown_build") && doctor.contains("UsePerfData"), "{doctor}");
    }
}

#[test]
fn a_jvm_of_less_than_a_second() {
    for home in jdks() {
        let scene = Scene::new();
        let burn = scene.record("", stories(&home, "", "600 jni")).burn();
        in_story(&scene.profile(), &["jni", "down", "up", "hot"]).assert_at_least(0.85, &burn);
    }
}

/// Its code is new after a pause, and the JVM is gone before the next timer.
#[test]
fn code_that_runs_only_just_before_the_exit() {
    let (scene, home) = (Scene::new(), conda::jdk("25"));
    let (mut named, mut sampled) = (0, 0);
    for _ in 0..6 {
        scene.record("", stories(&home, "-XX:TieredStopAtLevel=1", "50 starting compiled quit"));
        let theirs = scene.profile().labelled("thread", "compiled");
        named += in_story(&theirs, &["compiled", "checkout", "total", "hot"]).count();
        sampled += theirs.count();
    }
    assert!(named * 10 > sampled * 8, "{named} of {sampled} samples are named");
}

/// It is refused with a reason, keeps its time, and costs its neighbour nothing.
#[test]
fn corrupt_tables() {
    let (scene, home) = (Scene::new(), conda::jdk("25"));
    let mut corrupt = scene.start_paused(stories(&home, "", "400 corrupt pause compiled pause"));
    let doctor = Cmd::nsprof("doctor --json -p").arg(corrupt.pid().to_string());
    let process = &Diagnosis::read(scene.run(doctor)).json["process"];
    assert_eq!(process["interpreter"]["problem"]["reason"], "unknown_build", "{process:#}");

    let profiler = scene.start_recording("");
    corrupt.resume();
    let [lost] = corrupt.await_burns();
    let mut sound = scene.start(stories(&home, "", "400 jni pause"));
    let [named] = sound.await_burns();
    profiler.interrupt().said("unknown_build");
    let profile = scene.profile();
    in_story(&profile, &["jni", "down", "up", "hot"]).assert_amounts_to(&named);
    profile.of(&lost).assert_amounts_to(&lost);
    assert_eq!(profile.of(&lost).filter(|it| java_frames(it).count() > 0).time(), Duration::ZERO);
}
