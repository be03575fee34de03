//! What one of the page's queries may cost the machine.

use std::fs;
use std::time::{Duration, Instant};

use nsprof_tests::{Agent, Cmd, Response, Scene, Written, eventually};

use crate::report::{TWO_O_CLOCK, WINDOW};

const LONGEST_QUERY: Duration = Duration::from_secs(30);

/// Windows of half a megabyte, which share a number and so are no block to be summed up.
fn costly_agent(scene: &Scene, windows: u32) -> Agent {
    let mut window = Written::new(TWO_O_CLOCK, WINDOW);
    let mut noise = 1u64;
    let mut word = || {
        noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        format!("{noise:x}")
    };
    for _ in 0..10_000 {
        window.add(&[(0..5).map(|_| word()).collect::<String>()], &[], 1);
    }
    let first = window.store(&scene.path("store"), 1);
    let name = first.file_name().unwrap().to_str().unwrap();
    for number in 1..windows {
        let name = name.replace(".000Z", &format!(".{number:03}Z"));
        fs::hard_link(&first, first.with_file_name(name)).unwrap();
    }
    scene.start_agent("--retain 99y --web 127.0.0.1:0")
}

fn ask(agent: &Agent, question: &str) -> Response {
    agent.ask(&format!("/api/{question}"))
}

#[track_caller]
fn assert_refused(answer: &Response, advice: &str) {
    let (status, text) = (answer.status, answer.text());
    assert!(status == 503 && text.contains(advice), "{status} {text:.200}");
}

/// Past its budget a query is refused. A crowd of costly ones is turned away, and costs no sample.
#[test]
fn costly_queries_are_bounded() {
    let scene = Scene::new();
    let agent = costly_agent(&scene, 400);
    assert_refused(&ask(&agent, "pprof"), "summaries lack the detail that this needs; narrow");
    assert_refused(&ask(&agent, "stacks"), "has yet to sum up; narrow the range");
    let some = format!("timeline?until={}", TWO_O_CLOCK.as_millis() + 50);
    let answers = std::thread::scope(|scope| {
        let clients = [(); 10].map(|()| scope.spawn(|| ask(&agent, &some)));
        clients.map(|client| client.join().unwrap())
    });
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert!(
        count(429) > 0 && count(200) + count(429) == 10,
        "{:?}",
        answers.each_ref().map(|it| it.status)
    );
    assert_eq!(agent.metric("nsprof_samples_lost_total", ""), 0.0);
    agent.stop();
}

/// A query that makes no progress is killed at its deadline, and the next one is answered.
#[test]
fn a_query_has_a_deadline() {
    let scene = Scene::new();
    let agent = costly_agent(&scene, 60);
    let find = format!("pgrep --parent {} --full 'nsprof query'", agent.process.pid());
    let stop = format!("echo paused; until query=$({find}); do :; done; kill -STOP $query");
    let stopper = scene.start_paused(Cmd::shell(&stop));
    let asked = Instant::now();
    assert_refused(&ask(&agent, "timeline"), "too much time or memory");
    assert!(asked.elapsed() >= LONGEST_QUERY, "it was given only {:?}", asked.elapsed());
    stopper.finish().exited_with(0);
    assert!(eventually(|| scene.run(Cmd::shell(&find)).stdout().is_empty()), "it was not killed");
    assert_eq!(ask(&agent, "timeline").status, 200);
    agent.stop();
}

/// Small files that unpack to more names than a query's heap holds are refused, and not for their
/// time. A part of them is served.
#[test]
fn a_query_has_a_heap_limit() {
    let scene = Scene::new();
    let mut window = Written::new(TWO_O_CLOCK, WINDOW);
    for number in 0..500 {
        window.add(&[format!("function_{number}_")], &[], 1);
    }
    let files = window.store_with_long_names(&scene.path("store"), 100);
    let agent = scene.start_agent("--retain 99y --web 127.0.0.1:0");
    let asked = Instant::now();
    assert_refused(&ask(&agent, "pprof"), "too much time or memory");
    assert!(asked.elapsed() < LONGEST_QUERY, "only the deadline stopped it");
    files[2..].iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(ask(&agent, "pprof").status, 200);
    agent.stop();
}
