//! The agent with the events `wait` and `memory`.

use std::fs;

use nsprof_tests::servers::{Parca, Server, free_address};
use nsprof_tests::{Agent, Cgroup, Cmd, Profile, Scene};
use serde_json::Value;

use crate::growth::{MIB, assert_grew, growth};

/// Whether it has CPU time, waiting and growth.
fn events_in(profile: &Profile) -> [bool; 3] {
    [!profile.time().is_zero(), !profile.wait().is_zero(), profile.growth() > 0]
}

/// The file, the variable and the flag choose the events in turn, on one store that keeps them all.
#[test]
fn restarts_with_other_events() {
    let scene = Scene::new();
    fs::write(scene.path("agent.toml"), "event = ['memory', 'cpu']\nlabel.state = 'ohio'").unwrap();
    let agent = |flags| Cmd::agent("--interval 1h --config agent.toml").words(flags);
    let runs = [
        (agent(""), "sampling memory, cpu at 997 Hz;", [true, false, true]),
        (agent("--label a=1").env("NSPROF_EVENT=wait"), "sampling wait;", [false, true, false]),
        (agent("-e cpu").env("NSPROF_EVENT=wait"), "sampling at 997 Hz;", [true, false, false]),
    ];
    for (command, greeting, _) in &runs {
        let agent = Agent::start(&scene, command.clone().words("--where comm=growth"));
        scene.run(growth().steps("populate:64 rest")).exited_with(0);
        agent.stop().said(greeting);
    }
    let windows = scene.windows();
    let stored: Vec<_> = windows.iter().map(|window| events_in(&window.profile)).collect();
    assert_eq!(stored, runs.map(|(.., events)| events));
    assert_grew(&scene.stored().labelled("state", "ohio").under(&["populate"]), 64 * MIB);
}

/// Each server has the store's total of each event, under that event's type.
#[test]
fn servers_get_every_event() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let mut servers = [Server::receiver(free_address(), ""), Server::collector()];
    let ([push, otlp], raw) = (servers.each_ref().map(Server::url), parca.0.url());
    let flags = format!("--pyroscope {push} --otlp {otlp} --parca {raw} --where comm=growth");
    let agent = scene.start_agent(&format!("-e cpu,wait,memory {flags}"));
    scene.run(growth().steps("populate:64 rest")).exited_with(0);
    agent.stop();

    let stored = scene.stored();
    assert_eq!(events_in(&stored), [true; 3], "{stored}");
    let totals =
        [stored.time().as_nanos() as u64, stored.wait().as_nanos() as u64, stored.growth()];
    for received in servers.each_mut().map(Server::received) {
        let total = |period| received.weight_where(|it| it.profile_type.ends_with(period));
        let periods = [":cpu:nanoseconds", ":off_cpu:nanoseconds", ":memory_growth:bytes"];
        assert_eq!(periods.map(total), totals);
        let slept = received.time_where(|it| it.labels.get("state") == Some(&"sleeping".into()));
        assert_eq!(slept, stored.labelled("state", "sleeping").wait());
    }
    let types = [
        "parca_agent:samples:count:cpu:nanoseconds:delta",
        "parca_agent:wallclock:nanoseconds:samples:count:delta",
        "parca_agent:memory_growth:bytes:memory_growth:bytes:delta",
    ];
    assert_eq!(types.map(|it| parca.query_type(it, "{}").weight_where(|_| true)), totals);
}

/// What a process grew by until the OOM killer ended it is in the store, with its resident size.
#[test]
fn growth_is_kept_up_to_the_oom_kill() {
    const LIMIT: u64 = 128 * MIB;
    let scene = Scene::new();
    let small = Cgroup::memory(&scene, LIMIT);
    let agent = scene.start_agent("-e memory --where comm=growth");
    let victim = small.holding(growth().steps("small:96 rest small:512"));
    scene.run(Cmd::shell(r#""$@"; exit"#).arg("sh").then(victim)).exited_with(137);
    agent.stop();

    let stored = scene.stored();
    assert_grew(&stored.under(&["touch_small"]), LIMIT);
    let residents = stored.comments.iter().filter_map(|it| it.strip_prefix("#resident "));
    let sizes = residents.flat_map(|json| {
        let resident: Value = serde_json::from_str(json).unwrap();
        assert_eq!(resident["name"], "growth");
        serde_json::from_value::<Vec<(i64, u64)>>(resident["readings"].clone()).unwrap()
    });
    let peak = sizes.map(|(_, bytes)| bytes).max().unwrap_or_default();
    assert!((96 * MIB..LIMIT + 8 * MIB).contains(&peak), "{peak} bytes in\n{stored}");
}
