//! Servers that are down, slow or unwilling. Sampling goes on, and each window is accounted for.

use std::fs;
use std::time::{Duration, Instant};

use nsprof_tests::servers::{Server, free_address};
use nsprof_tests::{Agent, Burn, Cmd, Program, Scene, Spin};

const WINDOWS: &str = "nsprof_export_windows_total";
pub const RETRIES: &str = "nsprof_export_retries_total";
const LAG: &str = "nsprof_export_lag_seconds";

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
        agent.await_metric(WINDOWS, "sent", 1.0);
        assert_eq!(agent.metric(WINDOWS, "refused"), 0.0);
        agent.stop().said(status);
        assert_has_everything_once(&mut server, &scene);
        server.received().assert_named(&spin, &burn);
    }
}

/// A window that gets 400, 401 or only 413 is counted, stays in the store, and blocks nothing.
#[test]
fn refused_windows_are_counted_and_passed() {
    for status in ["400", "401", "413"] {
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

/// A window that is too large for the server arrives in parts, each of them once.
#[test]
fn large_window_arrives_in_parts() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), "-max-body 4000"));
    let config = format!(
        "[[send]]\nprotocol = 'pyroscope'\nurl = '{}'\nlabels = ['pid']\nwhere = ['comm=spin']\n",
        server.url()
    );
    fs::write(scene.path("agent.toml"), config).unwrap();
    let command = Cmd::nsprof("agent -F 997 --dir store --config agent.toml");
    let agent = Agent::start(&scene, command);
    let children = "[ burn-kernel 10 ] ".repeat(40);
    scene.run(Spin::named("spin").build().steps(&children).arg("wait")).exited_with(0);
    agent.stop();
    assert!(server.records().iter().any(|record| record["fault"] == "413"));
    assert_eq!(server.received().time(), scene.stored().labelled("comm", "spin").time());
}

pub fn burn_in(scene: &Scene) -> (Program, Burn) {
    let spin = Spin::named("spin").build();
    let burn = scene.run(spin.steps("burn 400")).burn();
    (spin, burn)
}

#[track_caller]
pub fn assert_has_everything_once(server: &mut Server, scene: &Scene) {
    let received = server.received();
    assert!(received.0.is_sorted_by_key(|sample| sample.start), "{received:?}");
    assert_eq!(received.time(), scene.stored().time());
}
