//! Whether builds compare by what one process costs, however long each ran and in how many processes.
//!
//! In each round, three builds of an HTTP service run beside each other: a base, one that is unchanged, and
//! one whose requests cost 20% more. Each has its own number of workers, start and length, and every worker
//! has the same load. `report --where build_id=… --base-where build_id=…` then compares the round's builds.
//! The truth is the workers' CPU time over their lives, by their own clocks.
//!
//! Two agents watch, with the default windows. At the default 19 Hz a side has some 40 samples, which can
//! show only that noise is not called growth. The sizes are judged at 1,999 Hz, where a side has as many as
//! 10 to 15 minutes would give at the default.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nsprof_tests::{Agent, Cmd, Scene, Shop};
use serde_json::Value;

use super::Options;
use super::table::{Table, Target};

const PAIRS: usize = 20;
const ROUND_MILLISECONDS: u64 = 9500;
const SHORTEST_MILLISECONDS: u64 = 5000;

struct Comparison {
    /// In percent, as reported and by the clocks.
    growth: f64,
    true_growth: f64,
    /// By the total's verdict or by the gate.
    has_grown: bool,
}

pub fn measure(_: &Options) -> Result<Table> {
    let (scene, shops) = (Scene::new(), Shop::builds());
    let agents = ["--dir fast -F 1999", "--dir default"]
        .map(|flags| Agent::start(&scene, Cmd::nsprof("agent").words(flags)));
    let rates: Vec<_> = (0..PAIRS).map(|round| serve(&scene, &shops, round)).collect();
    agents.into_iter().for_each(|agent| _ = agent.stop());

    let pairs = |store: &str, build: usize| -> Result<Vec<_>> {
        let pair = |(round, rates): (usize, &[f64; 3])| {
            let side = |flag, shop: &Shop| {
                format!("{flag} service_name=shop-{round} {flag} {}", shop.condition())
            };
            let (now, base) = (side("--where", &shops[build]), side("--base-where", &shops[0]));
            compare(&scene, &format!("{store} {now} {base}"), rates[build] / rates[0])
        };
        rates.iter().enumerate().map(pair).collect()
    };
    let (same, dearer) = (pairs("fast", 1)?, pairs("fast", 2)?);
    let grown = |pairs: &[Comparison]| pairs.iter().filter(|it| it.has_grown).count() as f64;
    let range = |pairs: &[Comparison], figure: fn(&Comparison) -> f64| {
        [f64::min, f64::max].map(|it| pairs.iter().map(figure).reduce(it).unwrap_or(f64::NAN))
    };
    let mut table = Table::default();
    let [least, most] = range(&dearer, |it| it.growth);
    table.row("20% dearer: the least growth", least, "%").target(Target::AtLeast(15.0));
    table.row("20% dearer: the most growth", most, "%").target(Target::AtMost(25.0));
    table.row("20% dearer: said to have grown", grown(&dearer), "");
    table.row("unchanged: said to have grown", grown(&same), "").target(Target::AtMost(0.0));
    let at_default = grown(&pairs("default", 1)?);
    table.row("unchanged: the same at 19 Hz", at_default, "").target(Target::AtMost(0.0));
    for (name, pairs) in [("20% dearer", &dearer), ("unchanged", &same)] {
        let [reported, truth] = [range(pairs, |it| it.growth), range(pairs, |it| it.true_growth)];
        let [_, error] = range(pairs, |it| (it.growth - it.true_growth).abs());
        table.note(format!(
            "{name}, {PAIRS} pairs: {reported:+.1?}% reported, {truth:+.1?}% by the clocks, \
             at most {error:.1} points apart."
        ));
    }
    Ok(table)
}

/// Returns the cores that a worker of each build used.
fn serve(scene: &Scene, shops: &[Shop; 3], round: usize) -> [f64; 3] {
    let mut random = fastrand::Rng::with_seed(round as u64);
    let mut workers = [1, 2, 3, 4];
    random.shuffle(&mut workers);
    let mut plan = [0, 1, 2].map(|build| {
        let length = random.u64(SHORTEST_MILLISECONDS..ROUND_MILLISECONDS);
        (random.u64(..ROUND_MILLISECONDS - length), length, build)
    });
    plan.sort_unstable();
    let began = Instant::now();
    let running = plan.map(|(start, length, build)| {
        sleep(Duration::from_millis(start).saturating_sub(began.elapsed()));
        let shop = shops[build].serving(workers[build], Duration::from_millis(length));
        (build, scene.start(shop.env(&format!("OTEL_SERVICE_NAME=shop-{round}"))))
    });
    let mut rates = [0.0; 3];
    for (build, process) in running {
        let [cpu, life] = Shop::clocks(&process.finish().exited_with(0));
        rates[build] = cpu / life;
    }
    rates
}

fn compare(scene: &Scene, sides: &str, true_ratio: f64) -> Result<Comparison> {
    let report = Cmd::nsprof("report --fail-above 5 -o table.json").words(sides);
    let output = report.to_command().current_dir(scene.path("")).output()?;
    let Some(status @ (0 | 3)) = output.status.code() else {
        bail!("{}", String::from_utf8_lossy(&output.stderr))
    };
    let table: Value = serde_json::from_slice(&fs::read(scene.path("table.json"))?)?;
    let whole = &table["groups"][0];
    let figure = |key| whole[key].as_f64().with_context(|| format!("the table has no {key}"));
    Ok(Comparison {
        growth: 100.0 * (figure("total")? / figure("base_total")? - 1.0),
        true_growth: 100.0 * (true_ratio - 1.0),
        has_grown: status == 3 || whole["verdict"] == "grew",
    })
}
