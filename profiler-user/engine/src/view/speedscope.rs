//! speedscope's own format: a profile for each group, and for each side of a comparison.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::units;
use crate::query::{Aggregate, scaled};

/// By this speedscope knows the format. Nothing is fetched.
const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sampled<'a> {
    r#type: &'a str,
    name: String,
    unit: &'a str,
    start_value: i64,
    end_value: i64,
    samples: Vec<&'a [u32]>,
    weights: Vec<i64>,
}

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    exporter: &'a str,
    shared: serde_json::Value,
    profiles: Vec<Sampled<'a>>,
}

pub fn write_speedscope(aggregate: &Aggregate, output: impl Write) -> io::Result<()> {
    let table = aggregate.stacks.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    let (measure, frames) = (aggregate.measure(), &aggregate.frames);
    let known = ["nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"];
    let unit = known.into_iter().find(|unit| *unit == measure.unit).unwrap_or("none");
    let sides: &[_] = match aggregate.base {
        Some(_) => &[("now: ", 1.0), ("base: ", aggregate.base_factor())],
        None => &[("", 1.0)],
    };
    let mut groups = BTreeMap::<&[String], Vec<_>>::new();
    for (group, stack, sums) in table.iter() {
        groups.entry(&table.groups[group]).or_default().push((stack, sums));
    }
    if groups.is_empty() {
        groups.insert(&[], Vec::new());
    }
    let mut profiles = Vec::new();
    for (values, stacks) in groups {
        let pairs = aggregate.by().iter().zip(values).map(|(key, value)| format!(" {key}={value}"));
        let title = units::title(&measure) + &String::from_iter(pairs);
        for (side, &(prefix, factor)) in sides.iter().enumerate() {
            let sums = stacks.iter().map(|&(stack, sums)| (stack, scaled(sums[side], factor)));
            let (samples, weights): (Vec<_>, Vec<_>) = sums.filter(|it| it.1 > 0).unzip();
            let end_value = weights.iter().copied().fold(0, i64::saturating_add);
            let name = format!("{prefix}{title}");
            profiles.push(Sampled {
                r#type: "sampled",
                name,
                unit,
                start_value: 0,
                end_value,
                samples,
                weights,
            });
        }
    }
    // It opens on the first.
    profiles.sort_by_key(|profile| std::cmp::Reverse(profile.end_value));
    let names = frames.ids().map(|frame| json!({"name": units::function(frames, frame)}));
    let shared = json!({"frames": names.collect::<Vec<_>>()});
    Ok(serde_json::to_writer(
        output,
        &File { schema: SCHEMA, exporter: "nsprof", shared, profiles },
    )?)
}
