//! No runtime lends one function's name to another, whatever it frees, moves or copies.
//! `cargo xtask bench truth` hunts for longer.

use std::path::Path;

use nsprof_tests::truth::Hunt;
use nsprof_tests::{Agent, Cmd, Profile, Scene, conda, node, oldest_and_newest, perl, php};

use crate::jit::contained;

const SEED: u32 = 1;

#[track_caller]
fn assert_true(hunt: &Hunt, profile: &Profile, least_named: f64) {
    let (verdict, command) = (hunt.judge(profile), hunt.command(SEED, 0));
    assert!(verdict.wrong.samples.is_empty(), "{command}:\n{}", verdict.wrong);
    let is_enough = verdict.all.count() > 200 && verdict.named_share() >= least_named;
    assert!(is_enough, "{command}: {:.3} named in\n{}", verdict.named_share(), verdict.all);
}

#[track_caller]
fn assert_true_in_a_recording(hunt: &Hunt, seconds: u32, least_named: f64) {
    let scene = Scene::new();
    scene.record("", contained("cd /tmp", hunt.command(SEED, seconds)));
    assert_true(hunt, &scene.profile(), least_named);
}

/// Redefinition frees methods, and no count of the JVM's shows it.
#[test]
fn redefined_java_classes() {
    let debians = Path::new("/usr/lib/jvm/java-17-openjdk-amd64").to_owned();
    for home in crate::jvm::jdks().into_iter().chain([debians]) {
        assert_true_in_a_recording(&Hunt::java(&home, "").only("redefine"), 4, 0.8);
    }
    let interpreted = Hunt::java(&conda::jdk("25"), "-XX:TieredStopAtLevel=0");
    assert_true_in_a_recording(&interpreted, 3, 0.8);
}

/// An agent reads later than a recording does, when the next worker may have the isolate's memory.
#[test]
fn node_workers_one_after_another() {
    let (scene, hunt) = (Scene::new(), Hunt::node(&node::official("20"), "").only("workers"));
    let agent = Agent::start(&scene, Cmd::nsprof("agent -F 199 --dir store"));
    scene.run(hunt.command(SEED, 6)).exited_with(0);
    agent.stop();
    assert_true(&hunt, &scene.stored(), 0.7);
}

/// One function is compiled into the same place again and again, each time with another inlined.
#[test]
fn recompiled_javascript() {
    for major in oldest_and_newest("Node", ["18", "20", "22", "24", "26"]) {
        assert_true_in_a_recording(
            &Hunt::node(&node::official(major), "").only("contexts"),
            3,
            0.7,
        );
    }
}

/// A perf map keeps the names of code that is gone.
#[test]
fn a_perf_map_does_not_outrank_node() {
    let hunt = Hunt::node(&node::official("20"), "--perf-basic-prof").only("scripts");
    assert_true_in_a_recording(&hunt, 3, 0.8);
}

/// The map is a snapshot of classes that are unloaded soon after.
#[test]
fn a_perf_map_does_not_outrank_the_jvm() {
    let (scene, home) = (Scene::new(), conda::jdk("25"));
    let hunt = Hunt::java(&home, "");
    let script =
        r#""$@" & sleep 1.5; "$0" $! Compiler.perfmap && test -s /tmp/perf-$!.map && wait $!"#;
    let with_map = Cmd::shell(script).arg(home.join("bin/jcmd")).then(hunt.command(SEED, 5));
    scene.record("", contained("mount -t proc proc /proc", with_map));
    assert_true(&hunt, &scene.profile(), 0.8);
}

/// Ruby 3.1 and 3.2 keep a class's name among its variables, which a copy of the class inherits.
#[test]
fn copied_and_compacted_ruby_classes() {
    for version in oldest_and_newest("Ruby", ["3.1", "3.3", "3.4", "4.0", "3.2"]) {
        let (scene, hunt) = (Scene::new(), Hunt::ruby(&conda::ruby(version)));
        scene.record("", hunt.command(SEED, 2));
        let profile = scene.profile();
        assert_true(&hunt, &profile, 0.95);
        let is_bare = |name: &str| name == "step" || name.starts_with("era");
        let classless = hunt.judge(&profile).all.frames().filter(|it| is_bare(&it.name)).count();
        assert_eq!(classless, 0, "{version}:\n{profile}");
    }
}

#[test]
fn freed_python_and_php_code() {
    assert_true_in_a_recording(&Hunt::python(&conda::python("3.14")), 2, 0.95);
    assert_true_in_a_recording(&Hunt::php(&php::conda_prefix("8.5").join("bin/php")), 2, 0.95);
}

/// Before 5.36 a package's name moves whenever its table grows.
#[test]
fn redefined_and_deleted_perl_subs() {
    for release in ["5.32", "5.44"] {
        assert_true_in_a_recording(&Hunt::perl(&perl::from_conda(release)), 1, 0.95);
    }
}
