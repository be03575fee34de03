//! The agent's folder: its lock, its clock, and faults of the disk.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::{Cmd, Profile, Scene, Spin, Written};

use crate::report::{report, store_incident};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// A second agent refuses a folder that is in use, and the first goes on.
#[test]
fn two_agents() {
    let scene = Scene::new();
    let first = scene.start_agent("");
    scene.run(Cmd::agent("")).refused_with(1).said("another agent is using it");
    first.await_windows(1);
    first.stop();
}

/// A store of a later format is refused.
#[test]
fn later_format() {
    let scene = Scene::new();
    fs::create_dir(scene.path("store")).unwrap();
    fs::write(scene.path("store/nsprof-format"), "3\n").unwrap();
    scene.run(Cmd::agent("")).refused_with(1).said("it has format 3");
}

/// `--retain` deletes the oldest windows, and no file that is someone else's.
#[test]
fn retention() {
    let scene = Scene::new();
    let others =
        ["notes.txt", "profile.pb.gz", "1_2.pb.gz"].map(|name| scene.path("store").join(name));
    fs::create_dir(scene.path("store")).unwrap();
    others.iter().for_each(|path| fs::write(path, "mine").unwrap());
    let agent = scene.start_agent("--interval 100ms --retain 500ms");
    agent.await_metric("nsprof_store_deleted_files_total", "\"age\"", 3.0);
    assert_eq!(agent.metric("nsprof_store_cut_short", ""), 0.0);
    agent.stop().said("of the stored profiles");

    let windows = scene.windows();
    assert!(windows[0].first > 3 && windows.len() < 10, "it kept {}", windows.len());
    assert!(windows.windows(2).all(|pair| pair[0].last + 1 == pair[1].first));
    assert!(others.iter().all(|path| fs::read(path).unwrap() == b"mine"));
}

/// To a store, a clock that is a year ahead is one that finds every window a year old. No start
/// deletes one, and they go when their time has really passed.
#[test]
fn clock_a_year_ahead() {
    let scene = Scene::new();
    store_incident(&scene.path("store"), "one", UNIX_EPOCH.elapsed().unwrap() - YEAR);
    let has_window = |number: u64| {
        let mut files = fs::read_dir(scene.path("store")).unwrap().flatten();
        files.any(|file| file.file_name().to_string_lossy().starts_with(&format!("{number:012}-")))
    };
    for is_first in [true, false] {
        let agent = scene.start_agent("");
        agent.await_windows(1);
        let log = agent.stop().stderr;
        assert!((1..=60).all(has_window));
        assert_eq!(log.contains("the clock is"), is_first, "{log}");
    }
    let agent = scene.start_agent("--retain 5m");
    agent.await_metric("nsprof_store_deleted_files_total", "\"age\"", 30.0);
    agent.stop().said("older than --retain");
    assert_eq!([30, 60].map(has_window), [false, true]);
}

/// Windows that a wrong clock has dated a year ahead are no part of the last minute.
#[test]
fn a_range_ends_now() {
    let (scene, now) = (Scene::without_namespaces(), UNIX_EPOCH.elapsed().unwrap());
    let length = Duration::from_secs(10);
    for (number, start, function) in [(1, now + YEAR, "future"), (2, now - length, "present")] {
        Written::new(start, length).add(&[function], &[], 1).store(&scene.path("store"), number);
    }
    let shown = |flags: &str| {
        let table = report(&scene, &format!("store {flags}")).exited_with(0).stdout();
        ["present", "future"].map(|function| table.contains(function))
    };
    assert_eq!(shown("--since 10m"), [true, false]);
    assert_eq!(shown("--until 1h --base-since 10m"), [true, false]);
    assert_eq!(shown(&format!("--since {}", (now + YEAR / 2).as_secs())), [false, true]);
    assert_eq!(shown(""), [true, true]);
}

/// The folder is made again, and is locked again, whether it was removed, replaced or emptied.
#[test]
fn removed_folder() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("");
    for fault in ["mv store away; rm -r away", "mv store aside; mkdir -p store", "rm store/*"] {
        agent.await_windows(1);
        scene.run(Cmd::shell(fault)).exited_with(0);
        agent.await_windows(2);
        scene.run(Cmd::agent("")).refused_with(1).said("another agent is using it");
        assert!(scene.path("store/nsprof-format").exists(), "{fault}");
    }
    let burn = scene.run(spin.steps("burn 300")).burn();
    agent.stop().said("something has removed");
    scene.stored().assert_named(&spin, &burn);
}

/// The windows of an earlier run are copied in among the agent's own, with the same numbers.
#[test]
fn copied_windows_are_kept() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let run = |then: &str| {
        let agent = scene.start_agent("");
        let burn = scene.run(spin.steps("burn 500")).burn();
        agent.stop();
        scene.run(Cmd::shell(then)).exited_with(0);
        burn
    };
    let burns = [run("mv store earlier"), run("cp earlier/*.pb.gz store"), run("true")];
    scene.run(Cmd::nsprof("report store -o all.pb.gz")).exited_with(0);
    let read = Profile::read(&scene.path("all.pb.gz"));
    burns.iter().for_each(|burn| read.assert_named(&spin, burn));
}

/// On a full disk sampling goes on, the loss is counted, and storing resumes when there is room.
#[test]
fn full_disk() {
    let fill = "cat /dev/zero > store/ballast; true";
    outlast(fill, "rm store/ballast", "disk_full");
}

/// The same holds for a disk that turns read-only.
#[test]
fn read_only_disk() {
    let protect = "until mount -o remount,ro store; do :; done";
    outlast(protect, "mount -o remount,rw store", "read_only");
}

fn outlast(fault: &str, repair: &str, reason: &str) {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    scene.run(Cmd::shell("mkdir store && mount -t tmpfs -o size=2m tmpfs store")).exited_with(0);
    let agent = scene.start_agent("");
    scene.run(Cmd::shell(fault)).exited_with(0);
    agent.await_metric("nsprof_windows_lost_total", reason, 1.0);
    scene.run(spin.steps("burn 300")).burn();
    agent.await_metric("nsprof_samples_lost_total", reason, 250.0);
    assert_eq!(agent.get("/healthz").status, 200);
    let readiness = agent.get("/readyz");
    assert!(readiness.status == 503 && readiness.text().contains(reason), "{}", readiness.text());

    scene.run(Cmd::shell(repair)).exited_with(0);
    agent.await_windows(1);
    assert_eq!(agent.get("/readyz").status, 200);
    let burn = scene.run(spin.steps("burn 300")).burn();
    let lost = agent.metric("nsprof_samples_lost_total", "");
    let log = agent.stop().said("cannot store a window").said("storing windows again");
    log.said(&format!("taken, {lost} lost;"));
    scene.stored().assert_named(&spin, &burn);
}
