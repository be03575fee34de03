//! Profiles arrive at each kind of server, with the labels that are meant for it.

use std::fs;

use nsprof_tests::servers::{Parca, Server, free_address};
use nsprof_tests::{Agent, Burn, Cmd, Program, Scene, Spin};
use serde_json::{Value, json};

/// A server that speaks Pyroscope's API gets all that is stored, in series with the usual labels.
#[test]
fn pyroscope_gets_a_series_for_each_service() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    let (spin, burn) = profile_a_burn(&scene, &format!("--pyroscope {}", server.url()));
    let received = server.received();
    received.assert_named(&spin, &burn);
    assert_eq!(received.time(), scene.stored().time());
    let expected =
        json!({"__name__": "process_cpu", "service_name": "shop", "node": "n1", "zone": "west"});
    assert!(received.burning(&spin).iter().all(|sample| json!(sample.labels) == expected));
}

/// The OpenTelemetry collector reads our stacks, build IDs, times and attributes.
#[test]
fn collector_reads_the_profile_back() {
    let (scene, mut server) = (Scene::new(), Server::collector());
    let (spin, burn) = profile_a_burn(&scene, &format!("--otlp {}", server.url()));
    let received = server.received();
    received.assert_named(&spin, &burn);
    assert_eq!(received.time(), scene.stored().time());
    let expected = json!({"service.name": "shop", "host.name": "n1", "zone": "west"});
    let (windows, build_id) = (scene.windows(), spin.build_id());
    for sample in received.burning(&spin) {
        assert_eq!(json!(sample.labels), expected);
        assert!(sample.build_ids.contains(&build_id), "{sample:?}");
        assert!(windows.iter().any(|window| window.start.as_nanos() == sample.start.into()));
    }
}

/// Parca finds the profile by its labels, and has all that is stored.
#[test]
fn parca_answers_queries_with_the_profile() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let (spin, burn) = profile_a_burn(&scene, &format!("--parca {}", parca.0.url()));
    parca.query(r#"{service_name="shop",node="n1",zone="west"}"#).assert_named(&spin, &burn);
    assert_eq!(parca.query("{}").time(), scene.stored().time());
}

/// Each destination has its own `labels` and `where`, and one that is down holds up no other.
#[test]
fn destinations_choose_their_samples_and_labels() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    let down = Server::receiver(free_address(), "");
    down.answer("503");
    let config = format!(
        "[[send]]\nprotocol = 'otlp'\nurl = '{}'\n\
         [[send]]\nprotocol = 'pyroscope'\nurl = '{}'\nlabels = ['pid']\nwhere = ['comm=spin']\n",
        down.url(),
        server.url()
    );
    fs::write(scene.path("agent.toml"), config).unwrap();
    let (spin, burn) = profile_a_burn(&scene, "--config agent.toml");
    let received = server.received();
    received.assert_named(&spin, &burn);
    assert_eq!(received.time(), scene.stored().labelled("comm", "spin").time());
    assert!(received.time() < scene.stored().time(), "the agent's own samples are stored");
    let expected: Value = json!({"__name__": "process_cpu", "pid": burn.pid.to_string()});
    assert!(received.0.iter().all(|sample| json!(sample.labels) == expected), "{received:?}");
}

fn profile_a_burn(scene: &Scene, flags: &str) -> (Program, Burn) {
    let spin = Spin::named("spin").build();
    let cmd = Cmd::agent("--label zone=west").words(flags).env("NODE_NAME=n1");
    let agent = Agent::start(scene, cmd);
    let mut workload =
        scene.start_paused(spin.steps("pause burn 500 pause").env("OTEL_SERVICE_NAME=shop"));
    workload.resume();
    let [burn] = workload.await_burns();
    agent.stop();
    (spin, burn)
}
