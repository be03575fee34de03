//! Servers that are down, slow or unwilling. Sampling goes on, and each window is accounted for.

use std::fs;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant, UNIX_EPOCH};

use nsprof_tests::servers::{Parca, Server, free_address};
use nsprof_tests::{Agent, Burn, Cmd, Process, Program, Scene, Spin, Written, eventually};
use serde_json::json;

use crate::export_events::without_samples;
use crate::report::WINDOW;

pub const WINDOWS: &str = "nsprof_export_windows_total";
pub const RETRIES: &str = "nsprof_export_retries_total";
pub const STUCK: &str = "nsprof_export_stuck";
const HELD: &str = "nsprof_export_held_series";
const REPEATS: &str = "nsprof_export_repeats_total";
const LAG: &str = "nsprof_export_lag_seconds";
const HOUR: Duration = Duration::from_secs(3600);
/// What a made-up sample weighs.
const SAMPLE: Duration = Duration::from_millis(10);

/// What was sampled while the server was down arrives later, oldest first and once.
#[test]
fn outage_is_made_up_for() {
    let (scene, address) = (Scene::new(), free_address());
    let agent = scene.start_agent(&format!("--pyroscope http://{address}"));
    let (spin, burn) = burn_in(&scene);
    agent.await_metric(RETRIES, "", 1.0);
    agent.await_metric(LAG, "", 0.3);
    let mut server = Server::receiver(address, "");
    agent.await_metric(WINDOWS, "sent", 1.0);
    agent.stop();
    assert_has_everything_once(&mut server, &scene);
    server.received().assert_named(&spin, &burn);
}

/// After 429 or 503 nothing is lost, and the pause that 429 asks for is kept.
#[test]
fn overloaded_server_is_tried_again() {
    for (status, least_pause) in [("429", Duration::from_secs(1)), ("503", Duration::ZERO)] {
        let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
        server.answer(status);
        let before_the_first_try = Instant::now();
        let agent = scene.start_agent(&format!("--pyroscope {}", server.url()));
        let (spin, burn) = burn_in(&scene);
        agent.await_metric(RETRIES, "", 2.0);
        assert!(before_the_first_try.elapsed() >= least_pause);
        server.answer("");
        await_recovery(&agent);
        agent.stop().said(status);
        assert_has_everything_once(&mut server, &scene);
        server.received().assert_named(&spin, &burn);
    }
}

/// An expired token or a proxy that is being redeployed loses nothing, and is named meanwhile.
#[test]
fn windows_wait_for_an_unwilling_server() {
    for (status, reason) in
        [("401", "credentials"), ("403", "credentials"), ("404", "endpoint"), ("500", "server")]
    {
        let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
        server.answer(status);
        let agent = scene.start_agent(&format!("--pyroscope {}", server.url()));
        burn_in(&scene);
        agent.await_metric(RETRIES, "", 2.0);
        assert_eq!([reason, ""].map(|reason| agent.metric(STUCK, reason)), [1.0, 1.0]);
        server.answer("");
        await_recovery(&agent);
        agent.stop().said(&format!("stuck ({reason}), so windows wait: {status}"));
        assert_has_everything_once(&mut server, &scene);
    }
}

/// Windows wait while the agent cannot read its token, or can open no file at all.
#[test]
fn windows_outlast_our_own_troubles() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    let (token, away) = (scene.path("token"), scene.path("away"));
    fs::write(&token, "hunter2").unwrap();
    let mut agent =
        Agent::start(&scene, sending(&scene, "pyroscope", &server.url(), "token_file = 'token'"));
    fs::rename(&token, &away).unwrap();
    burn_in(&scene);
    agent.await_metric(STUCK, "local", 1.0);
    let prlimit = Cmd::new("prlimit").words(&format!("--pid {}", agent.process.pid()));
    scene.run(prlimit.clone().arg("--nofile=0:")).exited_with(0);
    agent.process.await_output("EMFILE", |output| {
        output.stderr.contains("cannot read a window: Too many open files")
    });
    scene.run(prlimit.arg("--nofile=1024:")).exited_with(0);
    fs::rename(&away, &token).unwrap();
    await_recovery(&agent);
    agent.stop().said("cannot read token");
    assert_has_everything_once(&mut server, &scene);
}

/// A service that gets 429 for good waits alone. After a restart, even with other labels, it gets
/// all that it missed, and the others get nothing again.
#[test]
fn throttled_service_holds_up_no_other() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    server.answer("429 noisy");
    let agent = scene.start_agent(&format!("--pyroscope {}", server.url()));
    let mut agent = with_two_services(&scene, agent, |agent| agent.metric(HELD, "") == 1.0);
    agent
        .process
        .await_output("its name", |output| output.stderr.contains(r#"="noisy"} is stuck"#));
    assert_eq!(agent.metric(STUCK, "rate_limit"), 1.0);
    agent.stop();
    let noisy = scene.stored().labelled("service_name", "noisy").time();
    assert_eq!(server.received().time(), scene.stored().time() - noisy);

    server.answer("");
    Agent::start(&scene, sending(&scene, "pyroscope", &server.url(), "labels = ['comm']")).stop();
    assert_eq!((server.received().time(), server.twins()), (scene.stored().time(), 0));
    assert!(server.received().is_in_order());
    let files = fs::read_dir(scene.path("store")).unwrap().flatten();
    assert!(!files.map(|file| file.path()).any(|path| path.extension() == Some("note".as_ref())));
}

/// A profile that gets 500 while the server takes others is given up, and takes no other with it.
#[test]
fn profile_that_breaks_the_server_is_refused_alone() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    server.answer("500 noisy");
    let agent = scene.start_agent(&format!("--pyroscope {}", server.url()));
    with_two_services(&scene, agent, |agent| agent.metric(WINDOWS, "refused") >= 1.0).stop();
    let quiet = server.received().time_where(|sample| sample.labels["service_name"] == "quiet");
    assert_eq!(quiet, scene.stored().labelled("service_name", "quiet").time());
}

/// A window that gets 400, or only 413, is counted, stays in the store, and blocks nothing.
#[test]
fn refused_windows_are_counted_and_passed() {
    for status in ["400", "413"] {
        let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
        server.answer(status);
        let agent = scene.start_agent(&format!("--pyroscope {}", server.url()));
        let (spin, refused) = burn_in(&scene);
        agent.await_metric(WINDOWS, "refused", 1.0);
        server.answer("");
        agent.await_windows(1);
        burn_in(&scene);
        agent.await_metric(WINDOWS, "sent", 1.0);
        assert_eq!(agent.metric(RETRIES, ""), 0.0);
        agent.stop().said(status);
        scene.stored().assert_named(&spin, &refused);
        assert!(server.received().time() < scene.stored().time());
    }
}

/// A server that never answers stops neither sampling nor the exit, and the next run sends what it
/// missed, and nothing that it had.
#[test]
fn slow_server_gets_the_rest_after_a_restart() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    let flags = format!("--pyroscope {}", server.url());
    let agent = scene.start_agent(&flags);
    burn_in(&scene);
    agent.await_metric(WINDOWS, "sent", 1.0);
    server.answer("slow");
    burn_in(&scene);
    server.await_record("a request that hangs", |record| record["fault"] == "slow");
    let (spin, meanwhile) = burn_in(&scene);
    agent.stop().said("slow");
    scene.stored().assert_named(&spin, &meanwhile);
    server.answer("");
    scene.start_agent(&flags).stop();
    assert_has_everything_once(&mut server, &scene);
}

/// Windows that leave the store before they are sent are counted as expired.
#[test]
fn deleted_windows_are_counted() {
    let (scene, server) = (Scene::new(), Server::receiver(free_address(), ""));
    let flags = format!("--pyroscope {}", server.url());
    let agent = scene.start_agent(&flags);
    agent.await_windows(1);
    agent.stop();
    let sent = scene.windows().len();
    let without_destination = scene.start_agent("");
    without_destination.await_windows(3);
    without_destination.stop();
    for window in &scene.windows()[sent..sent + 2] {
        fs::remove_file(&window.path).unwrap();
    }
    let agent = scene.start_agent(&flags);
    agent.await_metric(WINDOWS, "expired", 1.0);
    assert_eq!(agent.metric(WINDOWS, "expired"), 2.0);
}

/// A window that is too large for the server arrives in parts, none of them the twin of another.
#[test]
fn large_window_arrives_in_parts() {
    assert_arrives_in_parts(&mut Server::receiver(free_address(), "-max-body 4000"), "pyroscope");
}

/// `server` must find a window of a few hundred samples too large.
pub fn assert_arrives_in_parts(server: &mut Server, protocol: &str) {
    let scene = Scene::new();
    sending(&scene, protocol, &server.url(), "where = ['comm=spin']");
    let command = Cmd::nsprof("agent -F 997 --dir store --config agent.toml");
    let agent = Agent::start(&scene, command);
    let children = "[ burn-kernel 5 ] ".repeat(200);
    scene.run(Spin::named("spin").build().steps(&children).arg("wait")).exited_with(0);
    agent.stop();
    assert!(server.records().iter().any(|record| record["fault"] == "413" || record["fault"] == 8));
    assert_eq!(server.received().time(), scene.stored().labelled("comm", "spin").time());
    assert_eq!(server.twins(), 0);
}

fn ago(age: Duration) -> Duration {
    UNIX_EPOCH.elapsed().unwrap() - age
}

/// Stores adjoining windows, in which each service has a sample in each function.
fn store_past(
    scene: &Scene,
    start: Duration,
    numbers: RangeInclusive<u32>,
    services: &[impl AsRef<str>],
    functions: usize,
) {
    for (earlier, number) in (0..).zip(numbers) {
        let mut window = Written::new(start + WINDOW * earlier, WINDOW);
        for service in services {
            for function in 0..functions {
                window.add(&[format!("f{function}")], &[("service_name", service.as_ref())], 1);
            }
        }
        window.store(&scene.path("store"), number.into());
    }
}

fn send_stored(scene: &Scene, flags: &str) -> Agent {
    Agent::start(scene, without_samples(Cmd::agent(flags)))
}

/// A backlog meets Pyroscope's rate limit, which takes some series and not others, and never takes
/// one that is larger than its burst. Each sample arrives once.
#[test]
fn rate_limit_doubles_and_blocks_nothing() {
    let services: Vec<_> = (0..20).map(|number| format!("shop{number}")).collect();
    for (services, functions) in [(&services[..], 5), (&services[..1], 120)] {
        let scene = Scene::new();
        let mut server = Server::receiver(free_address(), "-burst 4000 -rate 40000");
        store_past(&scene, ago(WINDOW), 1..=1, services, functions);
        let agent = send_stored(&scene, &format!("--pyroscope {}", server.url()));
        await_recovery(&agent);
        agent.stop().said("push rate limit");
        assert_has_once(&mut server, (services.len() * functions) as u32 * SAMPLE);
    }
}

/// A profile whose answer was lost is repeated under its id, even after a restart, and is counted.
#[test]
fn a_repeat_can_be_known_for_one() {
    let (scene, mut server) = (Scene::new(), Server::collector_with(free_address(), "grpc", ""));
    store_past(&scene, ago(2 * WINDOW), 1..=2, &["db", "shop"], 1);
    server.answer(&json!({"code": 4, "message": "no answer in time", "stored": true}).to_string());
    let flags = format!("--otlp-grpc {}", server.url());
    let agent = send_stored(&scene, &flags);
    agent.await_metric(RETRIES, "", 1.0);
    agent.stop();
    server.answer("");
    let agent = send_stored(&scene, &flags);
    agent.await_metric(WINDOWS, "sent", 2.0);
    assert_eq!(agent.metric(REPEATS, ""), 1.0);
    let mut ids: Vec<_> = server.records().iter().map(|it| it["profile_id"].clone()).collect();
    ids.retain(|id| id.as_str().is_some_and(|id| id.len() == 32));
    assert!(ids.len() > 4 && ids[0] == ids[1], "{ids:?}");
    ids.sort_by_key(ToString::to_string);
    ids.dedup();
    assert_eq!(ids.len(), 4, "{ids:?}");
}

/// Windows are merged while Parca is away, and while one service is throttled elsewhere. Each server
/// gets each sample once.
#[test]
fn merged_windows_arrive_once() {
    let (scene, parca, start) = (Scene::new(), Parca::start(), ago(2 * HOUR));
    let mut server = Server::receiver(free_address(), "-max-age 3h");
    let to_receiver = format!("--pyroscope {}", server.url());
    let to_both = format!("{to_receiver} --parca {}", parca.0.url());
    store_past(&scene, start, 1..=7, &["noisy", "quiet"], 1);
    send_stored(&scene, &format!("--interval 1h {to_both}")).stop();
    // The agent's own empty window makes way for one that adjoins the others.
    scene.run(Cmd::shell("rm store/000000000008-*")).exited_with(0);
    store_past(&scene, start + 7 * WINDOW, 8..=8, &["none"], 0);
    store_past(&scene, start + 8 * WINDOW, 9..=40, &["noisy", "quiet"], 1);
    store_past(&scene, ago(WINDOW), 41..=41, &["quiet"], 1);

    server.answer("429 noisy");
    let agent = send_stored(&scene, &format!("--interval 1h {to_receiver}"));
    assert!(eventually(|| server.received().time() == (7 + 40) * SAMPLE));
    agent.stop();
    let agent = send_stored(&scene, &format!("{to_receiver} --max-disk 200KiB"));
    agent.await_metric("nsprof_store_merged_windows_total", "", 20.0);
    agent.stop();

    server.answer("");
    let agent = send_stored(&scene, &to_both);
    agent.await_metric(WINDOWS, "sent", 64.0);
    assert_eq!(agent.metric(WINDOWS, "expired"), 0.0);
    agent.stop();
    assert_has_once(&mut server, 79 * SAMPLE);
    assert_eq!(parca.query("{}").time(), 79 * SAMPLE);
}

/// Pyroscope says what is too old. It gets all that is not, and is asked only once about the rest.
#[test]
fn pyroscope_decides_what_is_too_old() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), "-max-age 3h"));
    store_past(&scene, ago(4 * HOUR), 1..=20, &["shop"], 1);
    store_past(&scene, ago(2 * HOUR), 21..=23, &["shop"], 1);
    let agent = send_stored(&scene, &format!("--pyroscope {}", server.url()));
    agent.await_metric(WINDOWS, "sent", 3.0);
    assert_eq!(["expired", "refused"].map(|outcome| agent.metric(WINDOWS, outcome)), [20.0, 0.0]);
    agent.stop().said("outside of ingestion window");
    assert_eq!(server.received().time(), 3 * SAMPLE);
    assert_eq!(server.records().iter().filter(|it| it["rejected"].is_string()).count(), 1);
}

/// Keeps the services `noisy` and `quiet` busy until `is_enough`, and for a few windows more.
fn with_two_services(scene: &Scene, agent: Agent, is_enough: impl Fn(&Agent) -> bool) -> Agent {
    let [noisy, quiet] = ["noisy", "quiet"].map(|name| Spin::named(name).build());
    let burn_both = || {
        let running = [&noisy, &quiet].map(|program| scene.start(program.steps("burn 30")));
        drop(running.map(Process::finish));
        agent.await_windows(1);
    };
    assert!(eventually(|| {
        burn_both();
        is_enough(&agent)
    }));
    (0..3).for_each(|_| burn_both());
    agent
}

/// Writes `agent.toml` with one destination, and gives the command that uses it.
pub fn sending(scene: &Scene, protocol: &str, url: &str, settings: &str) -> Cmd {
    let config = format!("[[send]]\nprotocol = '{protocol}'\nurl = '{url}'\n{settings}\n");
    fs::write(scene.path("agent.toml"), config).unwrap();
    Cmd::agent("--config agent.toml")
}

/// Waits until the destination is no longer stuck, and checks that it has refused nothing.
#[track_caller]
pub fn await_recovery(agent: &Agent) {
    agent.await_metric(WINDOWS, "sent", 1.0);
    assert!(eventually(|| agent.metric(STUCK, "") == 0.0), "{}", agent.get("/metrics").text());
    assert_eq!(agent.metric(WINDOWS, "refused"), 0.0);
}

pub fn burn_in(scene: &Scene) -> (Program, Burn) {
    let spin = Spin::named("spin").build();
    let burn = scene.run(spin.steps("burn 400")).burn();
    (spin, burn)
}

#[track_caller]
pub fn assert_has_everything_once(server: &mut Server, scene: &Scene) {
    assert_has_once(server, scene.stored().time());
}

#[track_caller]
fn assert_has_once(server: &mut Server, time: Duration) {
    let received = server.received();
    assert!(received.is_in_order(), "{received:?}");
    assert_eq!((received.time(), server.twins()), (time, 0));
}
