//! gRPC's statuses and TLS, as the real OpenTelemetry collector gives them.

use nsprof_tests::servers::{Authority, Server, free_address};
use nsprof_tests::{Agent, Scene};
use serde_json::json;

use crate::export_faults::{
    RETRIES, STUCK, WINDOWS, assert_arrives_in_parts, assert_has_everything_once, await_recovery,
    burn_in, sending,
};

const INVALID_ARGUMENT: u32 = 3;
const RESOURCE_EXHAUSTED: u32 = 8;
const UNIMPLEMENTED: u32 = 12;
const UNAVAILABLE: u32 = 14;
const UNAUTHENTICATED: u32 = 16;

/// Windows wait for as long as a status is not about them, and its words reach the log.
#[test]
fn statuses_about_the_server_lose_nothing() {
    for (code, reason) in [
        (UNAUTHENTICATED, "credentials"),
        (UNIMPLEMENTED, "endpoint"),
        (UNAVAILABLE, "server"),
        (RESOURCE_EXHAUSTED, "rate_limit"),
    ] {
        let (scene, mut server) = (Scene::new(), collector());
        server.answer(&json!({"code": code, "message": "100% déjà vu"}).to_string());
        let agent = scene.start_agent(&format!("--otlp-grpc {}", server.url()));
        burn_in(&scene);
        agent.await_metric(STUCK, reason, 1.0);
        server.answer("");
        await_recovery(&agent);
        agent.stop().said(&format!("gRPC status {code}: 100% déjà vu"));
        assert_has_everything_once(&mut server, &scene);
    }
}

/// The pause in a status's `RetryInfo` is kept.
#[test]
fn retry_info_is_obeyed() {
    let (scene, mut server) = (Scene::new(), collector());
    server.answer(&json!({"code": RESOURCE_EXHAUSTED, "delay": 2}).to_string());
    let agent = scene.start_agent(&format!("--otlp-grpc {}", server.url()));
    burn_in(&scene);
    agent.await_metric(RETRIES, "", 2.0);
    let tries: Vec<_> = server.records().iter().filter_map(|it| it["at"].as_u64()).collect();
    assert!(tries[1] - tries[0] >= 2000, "{tries:?}");
}

/// A profile that the server finds invalid is counted, and blocks nothing.
#[test]
fn invalid_profile_is_refused() {
    let (scene, server) = (Scene::new(), collector());
    server.answer(&json!({"code": INVALID_ARGUMENT}).to_string());
    let agent = scene.start_agent(&format!("--otlp-grpc {}", server.url()));
    burn_in(&scene);
    agent.await_metric(WINDOWS, "refused", 1.0);
    server.answer("");
    burn_in(&scene);
    agent.await_metric(WINDOWS, "sent", 1.0);
    assert_eq!(agent.metric(RETRIES, ""), 0.0);
}

/// Over a size limit the window is split.
#[test]
fn oversized_message_arrives_in_parts() {
    let mut server = collector();
    let message = "grpc: received message larger than max (4194305 vs. 4194304)";
    let fault = json!({"code": RESOURCE_EXHAUSTED, "message": message, "above": 50});
    server.answer(&fault.to_string());
    assert_arrives_in_parts(&mut server, "otlp-grpc");
}

/// Nothing arrives in the clear, from an agent that distrusts the server, or from one without a
/// certificate; and then all of it does.
#[test]
fn mutual_tls_carries_grpc() {
    let (scene, address) = (Scene::new(), free_address());
    let [authority, stranger] = [(); 2].map(|()| Authority::generate());
    authority.issue("server", address.ip());
    authority.issue("agent", address.ip());
    let [ca, pair, own] = ["ca.crt", "server.pem", "agent.pem"].map(|name| authority.file(name));
    let tls = format!("tls: {{cert_file: {pair}, key_file: {pair}, client_ca_file: {ca}}}");
    let mut server = Server::collector_with(address, "grpc", &tls);
    let (url, identity) =
        (format!("https://{address}"), format!("cert_file = '{own}'\nkey_file = '{own}'"));
    for (url, settings) in [
        (&server.url(), String::new()),
        (&url, format!("ca_file = '{}'\n{identity}", stranger.file("ca.crt"))),
        (&url, format!("ca_file = '{ca}'")),
    ] {
        let agent = Agent::start(&scene, sending(&scene, "otlp-grpc", url, &settings));
        burn_in(&scene);
        agent.await_metric(STUCK, "connection", 1.0);
        agent.stop();
        assert!(server.records().is_empty());
    }
    let settings = format!("ca_file = '{ca}'\n{identity}");
    Agent::start(&scene, sending(&scene, "otlp-grpc", &url, &settings)).stop();
    assert_has_everything_once(&mut server, &scene);
}

fn collector() -> Server {
    Server::collector_with(free_address(), "grpc", "")
}
