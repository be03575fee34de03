//! What a page says of its selection, above the flame graph and the tables.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::reader::Reader;
use super::view::ALL_ACTIVITIES;
use super::{span_in_milliseconds, zone};
use crate::model::{EventKind, text};
use crate::query::{Activity, Aggregate, Coverage, FrameKind, Side, Verdict};
use crate::view::remarks::{self, Audience};
use crate::view::{causes, heading, places, resident, units};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    sides: Vec<SideLine>,
    comparison: Option<Comparison>,
    notes: Vec<String>,
    why_empty: Option<String>,
    activities: Vec<ActivityButton>,
    /// What held them up, where that takes words.
    headlines: Vec<String>,
    has_wakers: bool,
    /// The waiting threads that are shown.
    open: Vec<&'static str>,
    /// Present when memory is shown.
    residents: Option<Vec<Chart>>,
    kinds: Vec<FrameKind>,
}

#[derive(Serialize)]
struct SideLine {
    figures: String,
    span: Option<[f64; 2]>,
    /// The same, as text that can be typed back.
    times: [String; 2],
    zone: String,
}

#[derive(Serialize)]
struct Comparison {
    verdict: Verdict,
    total: String,
    scaling: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ActivityButton {
    activity: &'static str,
    text: String,
    explanation: &'static str,
    is_open: bool,
    is_empty: bool,
}

#[derive(Serialize)]
struct Chart {
    title: String,
    figures: String,
    readings: Vec<(i64, u64)>,
}

pub fn of(reader: &Reader, zone: &TimeZone) -> Summary {
    let aggregate = reader.aggregate();
    let comparison = aggregate.base.as_ref().map(|_| {
        let (verdict, total) = heading::change_of_total(aggregate);
        Comparison { verdict, total, scaling: heading::scaling(aggregate) }
    });
    let mut notes = remarks::warnings(aggregate, Audience::Page, zone);
    notes.extend(places::note_on_goroutines(aggregate).map(String::from));
    let why_empty = remarks::why_empty(aggregate, Side::Current, Audience::Page, zone);
    let kinds = std::collections::BTreeSet::from_iter(
        reader.functions.iter().map(|&it| aggregate.frames.kind(it)),
    );
    Summary {
        sides: aggregate
            .sides()
            .map(|(_, coverage)| side_line(aggregate, coverage, zone))
            .collect(),
        comparison,
        notes: notes.iter().map(|note| sentence(note)).collect(),
        why_empty: why_empty.as_deref().map(sentence),
        activities: activities(reader),
        headlines: (reader.group().filter(|_| aggregate.has_waits()))
            .map(|group| causes::headlines(aggregate, &places::sections(aggregate, group)))
            .unwrap_or_default(),
        has_wakers: aggregate.options.has_wakers,
        open: aggregate.options.activities.iter().map(|it| it.into()).collect(),
        residents: aggregate.is_of_memory().then(|| charts(aggregate)),
        kinds: kinds.into_iter().collect(),
    }
}

fn sentence(remark: &str) -> String {
    let mut letters = remark.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

fn side_line(aggregate: &Aggregate, coverage: &Coverage, zone: &TimeZone) -> SideLine {
    let span = coverage.span();
    let start = span.as_ref().and_then(|span| Timestamp::from_nanosecond(span.start.into()).ok());
    SideLine {
        figures: heading::figures(coverage, &aggregate.measure()),
        times: span
            .as_ref()
            .map(|it| [it.start, it.end].map(|it| zone::exact(it, zone)))
            .unwrap_or_default(),
        zone: start.map(|it| zone.to_offset_info(it).abbreviation().to_owned()).unwrap_or_default(),
        span: span.as_ref().map(span_in_milliseconds),
    }
}

fn activities(reader: &Reader) -> Vec<ActivityButton> {
    let aggregate = reader.aggregate();
    let Some(group) = reader.group().filter(|_| aggregate.has_waits()) else { return Vec::new() };
    let (sections, open) = (places::sections(aggregate, group), &aggregate.options.activities);
    let buttons = Activity::ALL.map(|activity| {
        let section = sections.iter().find(|section| section.activity == activity);
        let (name, explanation) = (activity.into(), places::explanation(activity));
        let text =
            section.map_or(format!("no {name}"), |it| places::share_of_threads(aggregate, it));
        ActivityButton {
            activity: name,
            text,
            explanation,
            is_open: open.contains(&activity),
            is_empty: section.is_none(),
        }
    });
    let (text, explanation) = (ALL_ACTIVITIES.into(), "every thread");
    let all = ActivityButton {
        activity: ALL_ACTIVITIES,
        text,
        explanation,
        is_open: open.is_empty(),
        is_empty: false,
    };
    buttons.into_iter().chain([all]).collect()
}

fn charts(aggregate: &Aggregate) -> Vec<Chart> {
    let charts = resident::by_growth(aggregate).into_iter().map(|resident| {
        let [first, peak, last] =
            resident::sizes(resident).map(|it| units::amount(it, &EventKind::Memory.into()));
        let title = format!("{} ({})", text::printable(&resident.name), resident.pid);
        Chart {
            title,
            figures: format!("{first} → {last}, peak {peak}"),
            readings: resident.readings.clone(),
        }
    });
    charts.collect()
}
