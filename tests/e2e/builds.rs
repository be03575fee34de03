//! Two builds of a service compare by what one process of each costs.

use std::time::Duration;

use nsprof_tests::{Agent, Cmd, Scene, Shop};

use crate::comparisons::as_json;
use crate::report::report;

/// The dearer build uses less CPU in all. Each begins or ends well inside a window.
#[test]
fn a_dearer_build_fails_the_gate_however_it_was_deployed() {
    let (scene, [base, same, dearer]) = (Scene::new(), Shop::builds());
    let agent = Agent::start(&scene, Cmd::nsprof("agent -F 1999 --interval 4s --dir store"));
    let start = |shop: &Shop, workers, milliseconds| {
        scene.start(shop.serving(workers, Duration::from_millis(milliseconds)))
    };
    let running = start(&base, 3, 9000);
    let canaries = [(&same, 1, 5000), (&dearer, 2, 4500)]
        .map(|(shop, workers, time)| start(shop, workers, time).finish().exited_with(0));
    let [base_cpu, base_life] = Shop::clocks(&running.finish().exited_with(0));
    agent.stop();

    let against_base = |shop: &Shop| {
        format!("store --where {} --base-where {}", shop.condition(), base.condition())
    };
    let gate = |shop| report(&scene, &format!("{} --fail-above 5", against_base(shop)));
    gate(&same).exited_with(0);
    let table = gate(&dearer).exited_with(3).said("the total grew by").stdout();
    for words in ["to the time that the processes lived: ", "s in 2 now, ", "s in 3 in the base"] {
        assert!(table.contains(words), "{table}");
    }
    for ((shop, growth), run) in [(&same, 1.0), (&dearer, 1.2)].into_iter().zip(&canaries) {
        let table = as_json(&scene, &against_base(shop));
        let figure = |value: &serde_json::Value| value.as_f64().unwrap();
        let (factor, group) = (figure(&table["base_factor"]), &table["groups"][0]);
        let reported = figure(&group["total"]) / figure(&group["base_total"]);
        let [cpu, life] = Shop::clocks(run);
        assert!((factor / (life / base_life) - 1.0).abs() < 0.01, "{factor}: {life}, {base_life}");
        let by_clocks = cpu / life / (base_cpu / base_life);
        assert!((reported - growth).abs() < 0.05, "{reported}, and {by_clocks} by their clocks");
    }
}
