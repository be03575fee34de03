//! The total over time, by service or by a label.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;

use super::archive::Opened;
use super::span_in_milliseconds;
use super::view::View;
use crate::model::{EventKind, text};
use crate::profile::{
    APP, Covered, FLEETING_LABELS, LOST, Matcher, Measure, Parsed, SERVICE_NAME, is_fleeting, proto,
};
use crate::query::{Activity, Choice, Columns, name_of};
use crate::view::{owners, units};

const MOST_SERIES: usize = 7;
const MOST_VALUES: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    title: String,
    event: String,
    events: Vec<String>,
    is_in_bytes: bool,
    is_comparison: bool,
    span: Option<[f64; 2]>,
    gaps: Vec<[f64; 2]>,
    /// Those that are busiest within the range, then the others as one, then lost time.
    series: Vec<Series>,
    slices: Vec<Rates>,
    keys: Vec<String>,
    nodes: Vec<String>,
    /// A label that the view goes by, and that this timeline lacks.
    lacking: Option<String>,
    note: Option<String>,
}

#[derive(Serialize)]
struct Series {
    title: String,
    /// The conditions that select it. The others and lost time have none.
    filter: Vec<String>,
}

#[derive(Serialize)]
struct Rates {
    span: [f64; 2],
    /// For each series, its value in a second.
    rates: Vec<f64>,
}

/// A label's value, or a service and its app. Lost time has none.
type Owner = Option<[String; 2]>;

pub struct Counted {
    choice: Choice,
    owners: IndexSet<Owner>,
    /// Each with its values by owner.
    slices: Vec<(Covered, BTreeMap<usize, i64>)>,
}

/// Of the samples that the view's conditions keep, in these activities.
fn count(
    archive: &Opened,
    view: &View,
    open: &[Activity],
    owner: impl Fn(&Parsed, &[proto::Label]) -> [String; 2],
) -> Result<Counted> {
    let conditions = view.sides(false)?.current.conditions;
    let mut choice = Choice::new(Some(archive.event(&view.event).to_owned()));
    let (mut owners, mut slices) = (IndexSet::from([None]), Vec::new());
    for sum in &archive.sides[0] {
        let tables = sum.tables();
        let (columns, measure) = (choice.offer(tables)?, choice.measure());
        let Some(columns) = columns.as_ref().map(Columns::positions) else { continue };
        let kept = |(set, activity): (&Vec<_>, Activity)| {
            let owner = tables.matches(set, &conditions).then(|| owner(tables, set))?;
            Some(owners.insert_full(Some(owner)).0).filter(|_| activity.is_among(open))
        };
        let sets = tables.label_sets.iter().zip(Activity::of_each(tables, &measure));
        let kept: Vec<_> = sets.map(kept).collect();
        let mut values = vec![0i64; owners.len()];
        for slice in &sum.slices {
            for (sample, value) in columns.iter().flat_map(|&column| sum.samples(slice, column)) {
                if let Some(owner) = kept[sample.label_set as usize] {
                    let sum =
                        &mut values[if tables.marker(sample) == Some(LOST) { 0 } else { owner }];
                    *sum = sum.saturating_add(value);
                }
            }
            let values = values.iter_mut().map(std::mem::take).enumerate().filter(|it| it.1 != 0);
            slices.push((slice.summed.time.clone(), values.collect()));
        }
    }
    Ok(Counted { choice, owners, slices })
}

impl Counted {
    /// Those that have a value, but for lost time: the busiest in these slices first.
    fn ranked(&self, is_within: impl Fn(&Covered) -> bool) -> Vec<(usize, &[String; 2], i64)> {
        let mut sums = BTreeMap::<usize, [i64; 2]>::new();
        for (time, values) in &self.slices {
            let weight = i64::from(is_within(time));
            for (&owner, &value) in values {
                let [within, all] = sums.entry(owner).or_default();
                (*within, *all) =
                    (within.saturating_add(weight * value), all.saturating_add(value));
            }
        }
        let named =
            sums.into_iter().filter_map(|(at, sums)| Some((at, self.owners[at].as_ref()?, sums)));
        let mut named: Vec<_> = named.collect();
        named.sort_by_key(|&(_, owner, sums)| (Reverse(sums), owner));
        named.into_iter().map(|(at, owner, [within, _])| (at, owner, within)).collect()
    }
}

/// The last sums, and what they were made for. Another range needs no others.
pub type Cache = Option<((View, Vec<Activity>), Counted)>;

/// `open` has the waiting threads of the page's selection, once there is one.
pub fn of(
    archive: &Opened,
    view: &View,
    open: Option<Vec<Activity>>,
    cache: &mut Cache,
) -> Result<(Timeline, Measure)> {
    let (by, open) = (&*view.by, view.opened().or(open).unwrap_or(vec![Activity::Active]));
    let View { conditions, event, .. } = view.clone();
    let key = (View { conditions, event, by: by.into(), ..View::default() }, open);
    // Only waits have activities.
    let holds = |((known, open), counted): &((View, Vec<_>), Counted)| {
        *known == key.0 && (*open == key.1 || !counted.choice.measure().has_waits())
    };
    let (_, counted) = match cache.take().filter(holds) {
        Some(known) => cache.insert(known),
        None => {
            let counted = count(archive, view, &key.1, |profile, set| match by {
                "" => [SERVICE_NAME, APP].map(|key| profile.label(set, key)),
                key => [profile.label(set, key), String::new()],
            })?;
            cache.insert((key, counted))
        }
    };
    let selection = view.sides(false)?.current;
    let ranked = counted.ranked(|time| selection.range.touches(&time.extent()));
    let sharing = owners::sharing(ranked.iter().map(|it| it.1));
    let named = ranked.iter().take(MOST_SERIES).map(|&(_, owner @ [name, _], _)| Series {
        title: if name.is_empty() { units::label_value(name) } else { owners::title(owner) },
        filter: match by {
            "" => owners::conditions(owner, sharing[&**name]),
            key => vec![format!("{key}={}", Matcher::literal(name))],
        },
    });
    let mut series: Vec<_> = named.collect();
    let mut series_of = vec![0; counted.owners.len()];
    ranked.iter().enumerate().for_each(|(rank, it)| series_of[it.0] = rank.min(MOST_SERIES));
    let plain = |title| Series { title, filter: Vec::new() };
    series.extend(
        (ranked.len() > MOST_SERIES).then(|| plain(format!("{} more", ranked.len() - MOST_SERIES))),
    );
    series_of[0] = series.len();
    series.extend(
        counted.slices.iter().any(|it| it.1.contains_key(&0)).then(|| plain("lost".into())),
    );

    let dated = counted.slices.iter().filter_map(|(time, values)| {
        let mut rates = vec![0.0; series.len()];
        values.iter().for_each(|(&it, &value)| {
            rates[series_of[it]] += value as f64 * 1e9 / time.nanoseconds() as f64
        });
        Some(Rates { span: span_in_milliseconds(&time.span()?), rates })
    });
    let (slices, mut time) = (dated.collect(), Covered::default());
    // A window that did not record the event is a gap, and not a time without it.
    counted.slices.iter().for_each(|(slice, _)| time.add(slice));
    let (measure, is_summarised) =
        (counted.choice.measure(), archive.settings.survey.is_summarised);
    let mut wanted = selection.conditions.iter().map(|it| &*it.key).chain([by]);
    let fleeting = FLEETING_LABELS.map(|key| key.replace('.', ".*")).join(", ");
    let timeline = Timeline {
        title: title(&measure),
        event: name_of(&measure).to_owned(),
        events: counted.choice.names().into_iter().map(String::from).collect(),
        is_in_bytes: measure.unit == "bytes",
        is_comparison: archive.has_base(),
        span: time.span().as_ref().map(span_in_milliseconds),
        gaps: time.outages().iter().map(span_in_milliseconds).collect(),
        series,
        slices,
        keys: distinct(archive, |profile, label| Some(profile.string(label.key))),
        nodes: distinct(archive, |profile, it| {
            (profile.string(it.key) == "node").then(|| profile.string(it.str))
        }),
        lacking: wanted.find(|key| is_summarised && is_fleeting(key)).map(String::from),
        note: is_summarised.then(|| format!("A shorter timeline also has the labels {fleeting}.")),
    };
    Ok((timeline, measure))
}

fn distinct<'a>(
    archive: &'a Opened,
    pick: impl Fn(&'a Parsed, &proto::Label) -> Option<&'a str>,
) -> Vec<String> {
    let mut texts = BTreeSet::new();
    for profile in archive.sides.iter().flatten().map(|sum| sum.tables()) {
        let labels = foldhash::HashSet::from_iter(profile.label_sets.iter().flatten());
        texts.extend(labels.into_iter().filter_map(|label| pick(profile, label)));
    }
    texts.into_iter().map(text::printable).collect()
}

/// A label's values, the busiest first: the glob for each, and its amount.
pub fn values(archive: &Opened, view: &View, key: &str) -> Result<Vec<[String; 2]>> {
    let counted =
        count(archive, view, &[], |profile, set| [profile.label(set, key), String::new()])?;
    let ranked =
        counted.ranked(|_| true).into_iter().filter(|(_, [value, _], _)| !value.is_empty());
    let measure = counted.choice.measure();
    let entry = |(_, [value, _], sum): (_, &[String; 2], _)| {
        [Matcher::literal(value), units::amount(sum, &measure)]
    };
    Ok(ranked.take(MOST_VALUES).map(entry).collect())
}

fn title(measure: &Measure) -> String {
    match measure.event().map(|event| event.kind) {
        Some(EventKind::Cpu) => "CPU cores".into(),
        Some(EventKind::Wait) => "Waiting threads".into(),
        Some(EventKind::Memory) => "First touched per second".into(),
        None if measure.has_waits() => "Threads".into(),
        None => format!("{} per second", units::title(measure)),
    }
}

/// For a value in a second.
pub fn figure(rate: f64, measure: &Measure) -> String {
    match units::rate_unit(measure) {
        Some(_) => units::decimal(rate / 1e9),
        None => units::amount(rate.round() as i64, measure),
    }
}
