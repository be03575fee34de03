//! A full store gives up detail and keeps its totals, and the stores of each release open.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::{Cmd, Profile, Scene, Signal, Spin, Window, Written, eventually, paths};
use serde_json::Value;

use crate::report::{WINDOW, report};

const DELETED: &str = "nsprof_store_deleted_files_total";
const MADE: &str = "nsprof_store_history_files_total";
const HOUR: Duration = Duration::from_secs(3600);
const BURN: [&str; 4] = ["main", "spin_outer", "spin_middle", "spin_hot"];
/// What a made-up sample weighs.
const SAMPLE: Duration = Duration::from_millis(10);

/// The names that end so, sorted.
fn files(scene: &Scene, ending: &str) -> Vec<String> {
    let entries = fs::read_dir(scene.path("store")).unwrap().flatten();
    let names = entries.map(|entry| entry.file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(ending)).collect();
    names.sort();
    names
}

/// The file that `report` writes. It must find nothing to pass over.
#[track_caller]
fn reported(scene: &Scene, flags: &str, file: &str) -> Vec<u8> {
    let run = report(scene, &format!("store {flags} -o {file}")).exited_with(0);
    assert!(!run.stderr.contains("cannot read"), "{run}");
    fs::read(scene.path(file)).unwrap()
}

#[track_caller]
fn everything(scene: &Scene) -> Profile {
    Profile::decode(&reported(scene, "", "all.pb.gz"))
}

#[track_caller]
fn time(scene: &Scene, flags: &str) -> Duration {
    let figures: Value = serde_json::from_slice(&reported(scene, flags, "all.json")).unwrap();
    Duration::from_nanos(figures["total"].as_u64().unwrap())
}

fn with_fixture(name: &str) -> Scene {
    let (scene, fixtures) = (Scene::new(), paths::workspace_root().join("tests/fixtures"));
    scene.run(Cmd::new("cp").arg("-r").arg(fixtures.join(name)).arg("store")).exited_with(0);
    scene
}

fn format(scene: &Scene) -> String {
    fs::read_to_string(scene.path("store/nsprof-format")).unwrap()
}

/// Real windows outgrow the store several times, and every sample is still there, under its stack.
#[test]
fn a_full_store_loses_no_total() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let agent = scene.start_agent("--interval 100ms --max-disk 32KiB --where comm=spin");
    let burn = scene.run(spin.steps("burn 1000")).burn();
    agent.await_metric("nsprof_store_merged_windows_total", "", 24.0);
    agent.await_windows(1);
    assert_eq!(agent.metric(DELETED, "\"size\""), 0.0);
    assert_eq!(agent.metric("nsprof_store_upkeep_failures_total", ""), 0.0);
    let (log, all) = (agent.stop(), everything(&scene));
    log.said(&format!(" {} samples taken", all.count()));
    assert_eq!(all.counted("samples taken"), all.count());
    all.under(&BURN).assert_amounts_to(&burn);
}

/// Windows that are hours apart cannot share a file, so the coarsest form does not fit either.
#[test]
fn a_shortfall_is_told() {
    let (scene, now) = (Scene::new(), UNIX_EPOCH.elapsed().unwrap());
    for number in 1..=5 {
        let mut window = Written::new(now - HOUR * 2 * (5 - number) - WINDOW, WINDOW);
        window.add(&["main"], &[], 1 << number).store(&scene.path("store"), number.into());
    }
    let agent = scene.start_agent("--interval 1h --max-disk 12KiB --web 127.0.0.1:0");
    agent.await_metric("nsprof_store_cut_short", "", 1.0);
    assert_eq!(agent.metric(MADE, "common-stacks"), 4.0);
    let kept = agent.metric("nsprof_store_kept_seconds", "") as u64;
    assert_eq!(Duration::from_mins(kept / 60), 4 * HOUR);
    let head = agent.ask("/api/newest").head;
    assert!(head.contains("keeps only the last 4h"), "{head}");
    assert_eq!(time(&scene, ""), (8 + 16 + 32) * SAMPLE);
    agent.stop().said("keeps only the last 4h");
}

/// The agent is killed again and again, each time at work on two hours that have no room. After each
/// death every window counts once, and a view then says what is gone.
#[test]
fn killed_while_coarsening() {
    let (scene, first) = (Scene::new(), UNIX_EPOCH.elapsed().unwrap() - 9 * HOUR);
    for number in 1..=721 {
        let mut window = Written::new(first + WINDOW * number, WINDOW);
        window.add(&["main", "serve"], &[("thread", "a")], number.into());
        window.store(&scene.path("store"), number.into());
    }
    let (flags, total) = ("--interval 1h --max-disk 12KiB", 721 * 722 / 2 * SAMPLE);
    let is_done = || files(&scene, "common-stacks.history").len() == 2;
    let mut deaths = 0;
    while deaths < 8 && !is_done() {
        let (before, agent) = (files(&scene, ".history"), scene.start(Cmd::agent(flags)));
        // A new file's parts take some milliseconds to delete.
        assert!(eventually(|| files(&scene, ".history").iter().any(|it| !before.contains(it))));
        std::thread::sleep(Duration::from_millis(deaths * deaths));
        agent.signal(Signal::KILL);
        agent.finish();
        deaths += 1;
        assert_eq!(time(&scene, ""), total, "{:?}", files(&scene, ""));
    }
    assert!(deaths > 2);
    let agent = scene.start_agent(flags);
    assert!(eventually(|| is_done() && files(&scene, "").len() == 4), "{:?}", files(&scene, ""));
    assert_eq!((time(&scene, ""), agent.metric(DELETED, "\"size\"")), (total, 0.0));
    report(&scene, "store --by thread").exited_with(0).said("has no PIDs, threads");
}

/// A store that version 0.1 wrote is taken over whole: every file stays, and numbering goes on. While it
/// has room it keeps its format, so that version can have it back.
#[test]
fn store_of_format_1() {
    let scene = with_fixture("store-format-1");
    let (old, agent) = (scene.windows(), scene.start_agent("--interval 1h --retain 99y"));
    agent.await_metric("nsprof_store_files", "", old.len() as f64);
    agent.stop();

    let ranges =
        |windows: &[Window]| Vec::from_iter(windows.iter().map(|file| (file.first, file.last)));
    let next = old.last().unwrap().last + 1;
    assert_eq!(ranges(&scene.windows()), [ranges(&old), vec![(next, next)]].concat());
    assert!(old.iter().any(|file| file.first < file.last), "the fixture has a merged file");
    let burned = scene.stored().labelled("node", "fixture").under(&BURN);
    assert!(
        burned.time().abs_diff(Duration::from_secs(1)) < Duration::from_millis(100),
        "{burned}"
    );
    assert_eq!(format(&scene), "1\n");
}

/// One that is over its size loses no total. It then has the number that version 0.1 refuses.
#[test]
fn full_store_of_format_1() {
    let scene = with_fixture("store-format-1");
    let (old, agent) =
        (scene.stored(), scene.start_agent("--interval 1h --retain 99y --max-disk 12KiB"));
    agent.await_metric(DELETED, "merged", 3.0);
    assert_eq!(agent.metric(DELETED, "\"size\""), 0.0);
    let new = everything(&scene);
    let figures = |it: &Profile| (it.time(), it.under(&BURN).time(), it.counted("samples taken"));
    assert_eq!(figures(&new), figures(&old));
    assert_eq!((files(&scene, ".pb.gz").len(), format(&scene)), (1, "2\n".into()));
}

/// It has a file of each grade, and these are the figures of the windows that those were made of. They
/// hold as it is, and when an agent has coarsened it further.
#[test]
fn store_of_format_2() {
    let scene = with_fixture("store-format-2");
    let queries = ["", "-e wait", "-e wait --where wait_kind=lock", "-e wait --where peer=ledger"];
    let figures = || queries.map(|it| time(&scene, it).as_nanos());
    assert_eq!(figures(), [1_180_904_375, 33_849_593_872, 1_500_645_867, 3_268_044_693]);
    assert_eq!(time(&scene, "-e wait --focus need_stock").as_nanos(), 2_455_110_091);
    let tenth = "--since 2027-01-04T12:03:34.200Z --until 2027-01-04T12:03:34.300Z";
    assert_eq!(time(&scene, tenth).as_nanos(), 50_251_250);
    let locks = report(&scene, "store -e wait --where wait_kind=lock").exited_with(0).stdout();
    assert!(locks.contains("97.9%  held by handoffs") && locks.contains("count_slowly"), "{locks}");
    let (before, agent) =
        (figures(), scene.start_agent("--interval 1h --retain 99y --max-disk 20KiB"));
    let is_done = || matches!(&files(&scene, ".history")[..], [it] if it.contains("common-stacks"));
    assert!(eventually(is_done), "{:?}", files(&scene, ""));
    assert_eq!((figures(), agent.metric(DELETED, "\"size\"")), (before, 0.0));
}
