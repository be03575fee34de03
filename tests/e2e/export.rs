//! Profiles arrive at each kind of server, with the labels that are meant for it.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use nsprof_tests::servers::{Parca, Received, Server, free_address};
use nsprof_tests::{Agent, Burn, Cmd, Frame, Program, Scene, Spin};
use serde_json::{Value, json};

/// A server that speaks Pyroscope's API gets all that is stored, in series with the usual labels.
#[test]
fn pyroscope_gets_a_series_for_each_service() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    let (spin, burn) = profile_a_burn(&scene, &format!("--pyroscope {}", server.url()));
    let received = server.received();
    assert_eq!(received.time(), scene.stored().time());
    received.assert_named(&spin, &burn);
    let expected =
        json!({"__name__": "process_cpu", "service_name": "shop", "node": "n1", "zone": "west"});
    assert!(received.burning(&spin).iter().all(|sample| json!(sample.labels) == expected));
}

/// The OpenTelemetry collector reads our stacks, build IDs, times and attributes.
#[test]
fn collector_reads_the_profile_back() {
    assert_collector_reads_back(Server::collector(), "--otlp");
    assert_collector_reads_back(Server::collector_with(free_address(), "grpc", ""), "--otlp-grpc");
}

fn assert_collector_reads_back(mut server: Server, flag: &str) {
    let scene = Scene::new();
    let (spin, burn) = profile_a_burn(&scene, &format!("{flag} {}", server.url()));
    let received = server.received();
    assert_eq!(received.time(), scene.stored().time());
    received.assert_named(&spin, &burn);
    let expected = json!({"service.name": "shop", "host.name": "n1", "zone": "west"});
    let (windows, build_id) = (scene.windows(), spin.build_id());
    for sample in received.burning(&spin) {
        assert_eq!(json!(sample.labels), expected);
        assert!(sample.build_ids.contains(&build_id), "{sample:?}");
        let window = windows.iter().find(|window| window.start.as_nanos() == sample.start.into());
        let (end, [time]) = (window.unwrap().end(), &sample.times[..]) else {
            panic!("{sample:?}")
        };
        assert!((sample.start..end.as_nanos() as u64).contains(time), "{sample:?}");
    }
    let times = BTreeSet::from_iter(received.burning(&spin).iter().map(|it| it.times[0]));
    assert!(2 * times.len() as u128 > burn.time.as_millis(), "each sample has its own: {times:?}");
}

/// Parca finds the profile by its labels, and has all that is stored.
#[test]
fn parca_answers_queries_with_the_profile() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let (spin, burn) = profile_a_burn(&scene, &format!("--parca {}", parca.0.url()));
    assert_eq!(parca.query("{}").time(), scene.stored().time());
    parca.query(r#"{service_name="shop",node="n1",zone="west"}"#).assert_named(&spin, &burn);
}

/// Parca checks an OTLP request more strictly than the collector does, and takes ours.
#[test]
fn parca_takes_otlp_over_grpc() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let (spin, burn) = profile_a_burn(&scene, &format!("--otlp-grpc {}", parca.0.url()));
    assert_eq!(parca.query_named("nsprof", "{}").time(), scene.stored().time());
    parca.query_named("nsprof", r#"{service_name="shop"}"#).assert_named(&spin, &burn);
}

/// A stripped program's time is under its module's name, unless the server can name addresses.
#[test]
fn unnamed_frames_go_by_their_module() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let mut servers =
        [Server::receiver(free_address(), ""), Server::collector(), Server::collector()];
    let [push, otlp, naming] = servers.each_ref().map(Server::url);
    let config = format!("[[send]]\nprotocol = 'otlp'\nurl = '{naming}'\nunnamed = 'address'\n");
    fs::write(scene.path("agent.toml"), config).unwrap();
    let flags = format!("--pyroscope {push} --otlp {otlp} --parca {}", parca.0.url());
    let agent = scene.start_agent(&format!("{flags} --config agent.toml"));
    let stripped = Spin::named("bare").flags("-static -s").build();
    scene.run(stripped.steps("burn 400")).exited_with(0);
    agent.stop();
    let is_unnamed = |frame: &Frame| frame.module.ends_with("/bare") && frame.name.is_empty();
    let expected = scene.stored().filter(|sample| sample.stack.iter().any(is_unnamed)).time();
    assert!(expected > Duration::from_millis(300), "{expected:?}");
    let time = |received: Received| {
        received.time_where(|sample| sample.stack.iter().any(|name| name == "[unknown] in bare"))
    };
    let times = servers.each_mut().map(|server| time(server.received()));
    assert_eq!(times, [expected, expected, Duration::ZERO]);
    assert_eq!(servers[2].received().time(), scene.stored().time());
    assert_eq!(parca.query("{}").time(), scene.stored().time());
    assert_eq!(time(parca.query("{}")), Duration::ZERO);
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
    assert_eq!(received.time(), scene.stored().labelled("comm", "spin").time());
    received.assert_named(&spin, &burn);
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
