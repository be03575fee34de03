//! `--symbols URL`.

use std::fs;
use std::net::TcpListener;

use nsprof_tests::{Cmd, Process, Program, Scene, Spin, Split, eventually};

/// In the server's own network namespace, which has nothing but loopback.
const URL: &str = "http://127.0.0.1:8002";
const CACHE: &str = "cache/nsprof/debuginfod";

/// A stripped program is named from the server, and from the cache once the server is gone.
#[test]
fn names_come_from_the_server_then_the_cache() {
    let (scene, app) = (Scene::new(), Program::inlined("app", "-static"));
    let split = Split::of(&scene, &app);
    let server = serve(&scene, &[&app]);
    let run = scene.run(beside(&server, record(&scene, URL).on(Cmd::new(&split.stripped))));
    let burn = run.exited_with(0).burn();
    scene.profile().assert_described(&app, &burn);
    drop(server);
    let run = scene.run(record(&scene, &dead_url()).on(Cmd::new(&split.stripped)));
    let burn = run.exited_with(0).burn();
    scene.profile().assert_described(&app, &burn);
}

/// `report` names a profile that was recorded without the server.
#[test]
fn names_come_to_a_report() {
    let (scene, app) = (Scene::new(), Program::inlined("app", ""));
    let burn = scene.record("", Cmd::new(Split::of(&scene, &app).stripped)).burn();
    let server = serve(&scene, &[&app]);
    let report = Cmd::nsprof("report profile.pb.gz -o profile.pb.gz --symbols").arg(URL);
    scene.run(beside(&server, report.env("XDG_CACHE_HOME=cache"))).exited_with(0);
    scene.profile().assert_described(&app, &burn);
}

/// A cache with room for one debug file keeps only the newest.
#[test]
fn cache_is_bounded() {
    let scene = Scene::new();
    let apps = ["app", "foe"].map(|name| Program::inlined(name, "-static"));
    let splits = apps.each_ref().map(|app| Split::of(&scene, app));
    let server = serve(&scene, &apps.each_ref());
    let room = fs::metadata(&splits[0].debug).unwrap().len() * 3 / 2 / 1024;
    for (app, split) in apps.iter().zip(&splits) {
        let record = record(&scene, URL).on(Cmd::new(&split.stripped));
        let run =
            scene.run(beside(&server, record.env(&format!("NSPROF_SYMBOL_CACHE_SIZE={room}KiB"))));
        let burn = run.exited_with(0).burn();
        scene.profile().assert_described(app, &burn);
        let cached = fs::read_dir(scene.path(CACHE)).unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(cached.collect::<Vec<_>>(), [&*format!("{}.debug", app.build_id())]);
    }
}

/// A server that refuses connections costs a warning, and only the names that it would have given.
#[test]
fn dead_server() {
    assert!(profile_without_answers(&dead_url()).contains("cannot get the debug file"));
}

/// A server that never answers holds up neither sampling nor the profile.
#[test]
fn silent_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    profile_without_answers(&format!("http://{}", listener.local_addr().unwrap()));
    listener.set_nonblocking(true).unwrap();
    listener.accept().expect("the server was asked");
}

/// Returns what the profiler said.
fn profile_without_answers(url: &str) -> String {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let split = Split::of(&scene, &Program::inlined("app", ""));
    let both = Cmd::shell(r#"./app && "$0" burn 300"#).arg(&spin);
    let run = scene.run(record(&scene, url).on(both)).exited_with(0);
    let [unnamed, named] = run.burns();
    scene.profile().assert_unnamed(&split.stripped, "stripped", &unnamed);
    scene.profile().assert_named(&spin, &named);
    run.stderr
}

fn record(scene: &Scene, url: &str) -> Cmd {
    let cache = format!("XDG_CACHE_HOME={}", scene.path("cache").display());
    Cmd::record("--symbols").arg(url).env(&cache)
}

fn dead_url() -> String {
    format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

/// Starts debuginfod, and waits until it has the debug files of these programs.
fn serve(scene: &Scene, programs: &[&Program]) -> Process {
    let script = "ip link set lo up && echo paused && exec debuginfod -F -p 8002 -d index aside";
    let server = scene.start_paused(Cmd::new("unshare").arg("--net").then(Cmd::shell(script)));
    for program in programs {
        // The client remembers a miss, so each try has a fresh cache.
        let find = Cmd::shell(r#"rm -rf probe; debuginfod-find debuginfo "$0""#);
        let find = find.arg(program.build_id());
        let find = find.env(&format!("DEBUGINFOD_URLS={URL} DEBUGINFOD_CACHE_PATH=probe"));
        let is_served = || !scene.run(beside(&server, find.clone())).stdout_bytes.is_empty();
        assert!(eventually(is_served), "debuginfod does not serve {}", program.name);
    }
    server
}

fn beside(server: &Process, cmd: Cmd) -> Cmd {
    Cmd::new("nsenter").words(&format!("--net --target {}", server.pid())).then(cmd)
}
