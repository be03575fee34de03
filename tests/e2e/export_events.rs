//! Each server files each event under a type of its own, and adds it up over windows.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::servers::{Parca, Received, Server, free_address};
use nsprof_tests::{Agent, Cmd, Scene, Written};
use serde_json::json;

use crate::export_faults::sending;

const WAIT: [&str; 2] = ["wait", "nanoseconds"];
const SHOP: (&str, &str) = ("service_name", "shop");
const SELECT_SHOP: &str = r#"{service_name="shop"}"#;
/// The sums of [`store_windows`].
const COMPUTED: (&str, u64) = ("compute", 90_000_000);
const LOCKED: (&str, u64) = ("lock", 1400);
const PARKED: (&str, u64) = ("park", 20_000_000_000);
const LEAKED: (&str, u64) = ("leak", 8192);
const PYROSCOPE_TYPES: [&str; 3] = [
    "process_cpu:samples:count:cpu:nanoseconds",
    "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds",
    "memory_growth:memory_growth:bytes:memory_growth:bytes",
];
const OTLP_TYPES: [&str; 3] = [
    "samples:count:cpu:nanoseconds",
    "off_cpu:nanoseconds:off_cpu:nanoseconds",
    "memory_growth:bytes:memory_growth:bytes",
];

/// A window of the CPU alone, and two of every event.
fn store_windows(scene: &Scene) {
    let (now, length) = (UNIX_EPOCH.elapsed().unwrap(), Duration::from_secs(10));
    for number in 1..=3 {
        let mut window = Written::new(now - length * (5 - number), length);
        window.add(&["compute"], &[SHOP], 3);
        if number > 1 {
            window.add(&["lock"], &[SHOP, ("state", "uninterruptible")], 0).weighing(700, WAIT);
            let idle = [SHOP, ("state", "sleeping"), ("idle", "true")];
            window.add(&["park"], &idle, 0).weighing(10_000_000_000, WAIT);
            window.add(&["leak"], &[SHOP], 0).weighing(4096, ["growth", "bytes"]);
        }
        window.store(&scene.path("store"), number.into());
    }
}

/// Sends [`store_windows`], and nothing of the agent's own.
fn send(protocol: &str, url: &str, settings: &str) {
    let scene = Scene::new();
    store_windows(&scene);
    Agent::start(&scene, without_samples(sending(&scene, protocol, url, settings))).stop();
}

pub fn without_samples(agent: Cmd) -> Cmd {
    agent.words("--where comm=nothing")
}

type Sums = BTreeMap<(String, String), u64>;

/// By profile type and stack.
fn sums(received: &Received) -> Sums {
    let mut sums = Sums::new();
    for sample in &received.0 {
        *sums.entry((sample.profile_type.clone(), sample.stack.join(";"))).or_default() +=
            sample.weight;
    }
    sums
}

fn filed_as([cpu, wait, memory]: [impl ToString + Clone; 3]) -> Sums {
    let rows = [(cpu, COMPUTED), (wait.clone(), LOCKED), (wait, PARKED), (memory, LEAKED)];
    rows.map(|(profile_type, (stack, sum))| ((profile_type.to_string(), stack.into()), sum)).into()
}

/// The labels of waits arrive by default, and only with waits.
fn assert_labelled(received: &Received) {
    for sample in &received.0 {
        let expected = match &*sample.stack[0] {
            "lock" => json!(["uninterruptible", null]),
            "park" => json!(["sleeping", "true"]),
            _ => json!([null, null]),
        };
        assert_eq!(json!(["state", "idle"].map(|key| sample.labels.get(key))), expected);
        assert!(sample.labels.keys().all(|key| key == "__name__" || !key.starts_with("__")));
    }
}

/// Only CPU time is pushed as `process_cpu`.
#[test]
fn pyroscope_gets_a_name_for_each_event() {
    let mut server = Server::receiver(free_address(), "");
    send("pyroscope", &server.url(), "");
    assert_eq!((sums(&server.received()), server.twins()), (filed_as(PYROSCOPE_TYPES), 0));
    assert_labelled(&server.received());
}

/// The collector reads a sample type and a period type for each event, over HTTP and gRPC.
#[test]
fn collector_tells_the_events_apart() {
    for (protocol, transport) in [("otlp", "http"), ("otlp-grpc", "grpc")] {
        let mut server = Server::collector_with(free_address(), transport, "");
        send(protocol, &server.url(), "");
        assert_eq!((sums(&server.received()), server.twins()), (filed_as(OTLP_TYPES), 0));
        assert_labelled(&server.received());
    }
}

/// Parca offers each event as a delta, by both of its calls, and selects waits by their labels.
#[test]
fn parca_offers_a_type_for_each_event() {
    let own_types = [OTLP_TYPES[0], "wallclock:nanoseconds:samples:count", OTLP_TYPES[2]];
    for (protocol, name, types) in
        [("parca", "parca_agent", own_types), ("otlp-grpc", "nsprof", OTLP_TYPES)]
    {
        let (parca, types) = (Parca::start(), types.map(|it| format!("{name}:{it}:delta")));
        send(protocol, &parca.0.url(), "");
        // `WriteRaw` also brings the CPU's second column.
        let mut offered = parca.profile_types();
        offered.retain(|it| it != "parca_agent:cpu:nanoseconds:cpu:nanoseconds:delta");
        let mut expected = types.clone();
        expected.sort();
        assert_eq!(offered, expected);
        let total = |of: &String| parca.query_type(of, SELECT_SHOP).weight_where(|_| true);
        assert_eq!(types.each_ref().map(total), [COMPUTED.1, LOCKED.1 + PARKED.1, LEAKED.1]);
        let all = types.iter().flat_map(|it| parca.query_type(it, SELECT_SHOP).0);
        assert_eq!(sums(&Received(all.collect())), filed_as(types.clone()));
        let waited = |selector| parca.query_type(&types[1], selector).weight_where(|_| true);
        let selectors = [r#"{state="uninterruptible"}"#, r#"{idle="true"}"#, r#"{idle=""}"#];
        assert_eq!(selectors.map(waited), [LOCKED.1, PARKED.1, LOCKED.1]);
    }
}

/// `event` and `where` keep events and idle threads from a destination.
#[test]
fn a_destination_chooses_its_events() {
    let mut server = Server::receiver(free_address(), "");
    send("pyroscope", &server.url(), "event = ['cpu', 'wait']\nwhere = 'idle!=true'");
    let mut expected = filed_as(PYROSCOPE_TYPES);
    expected.retain(|(_, stack), _| [COMPUTED.0, LOCKED.0].contains(&&**stack));
    assert_eq!(sums(&server.received()), expected);
}

/// An event that gets 429 waits alone. After a restart it gets all that it missed, and the others
/// get nothing again.
#[test]
fn throttled_event_holds_up_no_other() {
    let (scene, mut server) = (Scene::new(), Server::receiver(free_address(), ""));
    store_windows(&scene);
    server.answer("429 memory_growth");
    let command = without_samples(sending(&scene, "pyroscope", &server.url(), ""));
    let mut agent = Agent::start(&scene, command.clone());
    agent.process.await_output("its name", |it| it.stderr.contains(r#"="memory"} is stuck"#));
    agent.stop();
    let mut others = filed_as(PYROSCOPE_TYPES);
    others.retain(|(_, stack), _| stack != LEAKED.0);
    assert_eq!(sums(&server.received()), others);

    server.answer("");
    Agent::start(&scene, command).stop();
    assert_eq!((sums(&server.received()), server.twins()), (filed_as(PYROSCOPE_TYPES), 0));
    assert!(server.received().is_in_order());
}
