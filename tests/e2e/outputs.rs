//! Where the profile goes, and who can read it.

use std::fs;
use std::time::Duration;

use nsprof_tests::{ALL_OF_IT, Cmd, Profile, Scene, Share, Spin};

/// With no flags, nsprof samples at 99 Hz and leaves `profile.pb.gz` and nothing else.
#[test]
fn defaults() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let burn = scene.run(Cmd::nsprof("record").on(spin.steps("burn 1000"))).exited_with(0).burn();
    assert_eq!(scene.files(), ["profile.pb.gz"]);
    assert_eq!(scene.profile().period, Duration::from_secs(1) / 99);
    scene.profile().assert_named(&spin, &burn);
}

/// Each `-o` gets the profile, and the default file is not written.
#[test]
fn several_files() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let burn = scene.record("-o a.pb.gz -o b.pprof", spin.steps("burn 300")).burn();
    assert_eq!(scene.files(), ["a.pb.gz", "b.pprof"]);
    for file in scene.files() {
        Profile::read(&scene.path(&file)).assert_named(&spin, &burn);
    }
}

/// `-o -` puts the profile, and nothing else, on stdout.
#[test]
fn standard_output() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let profiler = scene.start_recording("-o - -o copy.pb.gz");
    let burn = scene.run(spin.steps("burn 300")).burn();
    let piped = profiler.interrupt().stdout_bytes;
    Profile::decode(&piped).assert_named(&spin, &burn);
    assert!(piped == fs::read(scene.path("copy.pb.gz")).unwrap(), "stdout differs from the file");
    assert_eq!(scene.files(), ["copy.pb.gz"]);
}

/// An earlier file stays whole until the new one takes its place in one step.
#[test]
fn file_is_replaced_atomically() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let (path, link) = (scene.path("profile.pb.gz"), scene.path("link"));
    fs::write(&path, "earlier").unwrap();
    fs::hard_link(&path, &link).unwrap();
    let profiler = scene.start_recording("");
    let burn = scene.run(spin.steps("burn 300")).burn();
    assert_eq!(fs::read(&path).unwrap(), b"earlier");
    profiler.interrupt();
    assert_eq!(fs::read(&link).unwrap(), b"earlier");
    scene.profile().assert_named(&spin, &burn);
}

/// The counts in the comments agree with the samples.
#[test]
fn comments_give_the_counts() {
    let scene = Scene::new();
    let burn = scene.record("", Spin::named("spin").build().steps("burn 300")).burn();
    let profile = scene.profile();
    let lost = profile.under(&["[lost]"]).count();
    profile.of(&burn).assert_amounts_to(&burn);
    assert_eq!(profile.counted("samples taken"), profile.count() - lost, "{profile}");
    assert_eq!(profile.counted("samples lost"), lost, "{profile}");
    assert_eq!(profile.counted("stacks truncated"), profile.under(&["[truncated]"]).count());
}

/// Go's own pprof reads the file, and finds the burn in the hottest function.
#[test]
fn go_tool_pprof_reads_it() {
    let scene = Scene::new();
    let burn = scene.record("", Spin::named("spin").build().steps("burn 400")).burn();
    let copy = scene.path("readable.pb.gz");
    fs::write(&copy, fs::read(scene.path("profile.pb.gz")).unwrap()).unwrap();
    let top = Cmd::new("go").words("tool pprof -top -unit=ms").arg(copy).run_tool();

    let hottest = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap_or_default();
    let [_, _, _, cumulative, _, "spin_hot"] = hottest.split_whitespace().collect::<Vec<_>>()[..]
    else {
        panic!("spin_hot is not first in\n{top}")
    };
    let milliseconds: f64 = cumulative.trim_end_matches("ms").parse().unwrap();
    let (found, sampled) = (Duration::from_secs_f64(milliseconds / 1e3), scene.profile().of(&burn));
    let share = Share { found, sampled: sampled.time(), burned: burn.time };
    share.assert_within(ALL_OF_IT, "spin_hot", &top);
}
