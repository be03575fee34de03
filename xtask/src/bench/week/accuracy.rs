//! How far coarse history's figures are from those of its windows, for CPU time and for waits.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use nsprof_tests::{Cmd, Scene};
use serde_json::Value;

/// By event and service.
pub struct Figures(HashMap<(&'static str, String), Service>);

#[derive(Default)]
struct Service {
    total: i64,
    /// Each one's self and total.
    functions: HashMap<String, [i64; 2]>,
}

#[derive(Default)]
pub struct Error {
    /// Those whose total differs at all.
    pub services: usize,
    /// Those that have 1% of a service.
    pub functions: usize,
    /// The worst among them, in percent of their service.
    pub own: f64,
    pub total: f64,
}

impl Figures {
    pub fn of(scene: &Scene, folder: &str) -> Result<Self> {
        let mut services = HashMap::<_, Service>::new();
        for event in ["cpu", "wait"] {
            let words = format!("report {folder} -e {event} --by service_name -o figures.json");
            scene.run(Cmd::nsprof(&words)).exited_with(0);
            let report: Value = serde_json::from_slice(&fs::read(scene.path("figures.json"))?)?;
            let number = |value: &Value| value.as_i64().context("a figure is no number");
            for group in report["groups"].as_array().context("there are no groups")? {
                let service = services.entry((event, group["labels"].to_string())).or_default();
                service.total = number(&group["total"])?;
                for row in group["functions"].as_array().context("there are no functions")? {
                    let figures = [number(&row["self"])?, number(&row["total"])?];
                    // The kernel and a library can have one name.
                    let name = format!("{} {}", row["kind"], row["function"]);
                    service.functions.insert(name, figures);
                }
            }
        }
        Ok(Self(services))
    }

    pub fn error_against(&self, truth: &Self) -> Error {
        let (mut error, nothing) = (Error::default(), Service::default());
        for (key, whole) in &truth.0 {
            let coarse = self.0.get(key).unwrap_or(&nothing);
            error.services += usize::from(coarse.total != whole.total);
            for (name, figures) in whole.functions.iter().filter(|it| it.1[1] * 100 >= whole.total)
            {
                let kept = coarse.functions.get(name).copied().unwrap_or_default();
                let [own, total] = [0, 1]
                    .map(|it| 100.0 * figures[it].abs_diff(kept[it]) as f64 / whole.total as f64);
                (error.own, error.total) = (error.own.max(own), error.total.max(total));
                error.functions += 1;
            }
        }
        error
    }
}
