//! Beside the timeline: restarts, OOM kills, and each service's resident size.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use serde::Serialize;

use super::archive::Opened;
use super::view::View;
use super::{MILLISECOND, MOST_SLICES, span_in_milliseconds};
use crate::model::{EventKind, text};
use crate::profile::vitals::{Event, Service, ServiceLabels, Vitals};
use crate::profile::{Covered, Matcher, SERVICE_NAME};
use crate::query::name_of;
use crate::view::units;

const MOST_LINES: usize = 7;
/// In milliseconds. Kubernetes waits up to five minutes before a restart, and a deploy may start the
/// new copy before it stops the old.
const AFTER_AN_END: i64 = 6 * 60_000;
const BEFORE_AN_END: i64 = 60_000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// By time.
    marks: Vec<Mark>,
    /// The lines' points share it evenly.
    span: Option<[f64; 2]>,
    /// The largest services, then the others as one.
    lines: Vec<Line>,
    /// Whether the lines are shown before the reader asks for them.
    is_open: bool,
    note: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    time: i64,
    is_oom_kill: bool,
    text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    title: String,
    is_rest: bool,
    /// The mean around each point. Where nothing was recorded there is none.
    bytes: Vec<Option<u64>>,
}

/// A stretch of time, and what was counted in it.
type Slice<'a> = (&'a Covered, &'a Vitals);

pub fn of(archive: &Opened, view: &View) -> Result<Chart> {
    let slices = archive.sides[0].iter().flat_map(|sum| &sum.slices);
    let slices = slices.map(|it| (&it.summed.time, it.vitals())).filter(|it| !it.1.is_empty());
    let chart = chart(&Vec::from_iter(slices), &view.sides(false)?.current.conditions);
    let is_of_memory = archive.event(&view.event) == name_of(&EventKind::Memory.into());
    Ok(Chart { is_open: is_of_memory || chart.is_open, ..chart })
}

fn chart(slices: &[Slice], conditions: &[Matcher]) -> Chart {
    let (mut vitals, mut time) = (Vitals::default(), Covered::default());
    for &(covered, counted) in slices {
        let mut counted = counted.clone();
        counted.select(conditions, None);
        vitals.add(&counted);
        time.add(covered);
    }
    let Some(span) = time.span() else { return Chart::default() };
    let omitted = vitals.omitted;
    let notes = [
        (omitted.events, "Some starts and ends are not marked."),
        (omitted.labels, "The smallest services have lost their labels."),
        (omitted.readings, "Some processes were not counted."),
    ];
    let notes: Vec<_> = notes.iter().filter(|it| it.0 > 0).map(|it| it.1).collect();
    let marks = marks(&vitals);
    Chart {
        is_open: marks.iter().any(|it| it.is_oom_kill),
        marks,
        lines: lines(slices, conditions, &time, &span),
        span: Some(span_in_milliseconds(&span)),
        note: notes.join(" "),
    }
}

pub fn size(bytes: u64) -> String {
    units::amount(bytes.try_into().unwrap_or(i64::MAX), &EventKind::Memory.into())
}

fn name(labels: &ServiceLabels) -> String {
    match labels.get(SERVICE_NAME) {
        "" => "a service".into(),
        name => text::printable(name),
    }
}

fn marks(vitals: &Vitals) -> Vec<Mark> {
    let (mut marks, mut services) = (Vec::new(), BTreeMap::<_, Vec<&Event>>::new());
    for (labels, Service { events, .. }) in vitals.services() {
        marks.extend(events.iter().filter(|it| it.is_oom_kill).map(|it| {
            let (name, pid, size) = (name(labels), it.pid, size(it.peak_kib.saturating_mul(1024)));
            let text = format!("The OOM killer ended {name} (PID {pid}), whose peak was {size}");
            Mark { time: it.time(), is_oom_kill: true, text }
        }));
        if !labels.is_empty() {
            let main = events.iter().filter(|it| it.is_main);
            services.entry((name(labels), labels.get("node"))).or_default().extend(main);
        }
    }
    for ((name, _), events) in services {
        marks.extend(restarts(events).into_iter().map(|(end, start)| {
            let text =
                format!("{name} restarted as PID {}: PID {} {}", start.pid, end.pid, fate(end));
            Mark { time: start.time(), is_oom_kill: false, text }
        }));
    }
    marks.sort_by_key(|it| it.time);
    marks
}

/// Pairs each start of a service with the nearest end of an older process that is still unpaired.
fn restarts(mut events: Vec<&Event>) -> Vec<(&Event, &Event)> {
    events.sort_by_key(|it| it.time());
    let (mut ends, starts): (Vec<&Event>, Vec<&Event>) =
        events.into_iter().partition(|it| it.ended.is_some());
    let pairs = starts.into_iter().filter_map(|start| {
        let pause = |end: &Event| start.time().saturating_sub(end.time());
        let near = ends.iter().enumerate().filter(|(_, end)| {
            end.started < start.started && (-BEFORE_AN_END..=AFTER_AN_END).contains(&pause(end))
        });
        let (nearest, _) = near.min_by_key(|(_, end)| pause(end).abs())?;
        Some((ends.remove(nearest), start))
    });
    pairs.collect()
}

fn fate(end: &Event) -> String {
    match (end.signal, end.status) {
        _ if end.is_oom_kill => "ran out of memory".into(),
        (0, status) => format!("exited with status {status}"),
        (signal, _) => format!("was killed by signal {signal}"),
    }
}

/// Slices of several hosts overlap, and add up.
fn lines(slices: &[Slice], conditions: &[Matcher], time: &Covered, span: &Range<i64>) -> Vec<Line> {
    let width = ((span.end - span.start) as f64 / MOST_SLICES as f64).max(1.0);
    let edge = |column: usize| span.start.saturating_add((column as f64 * width) as i64);
    let within = |time: &Covered, column| time.within(&(edge(column)..edge(column + 1))) as f64;
    let covered = Vec::from_iter((0..MOST_SLICES).map(|column| within(time, column)));
    let mut services = BTreeMap::<&str, Vec<f64>>::new();
    for &(time, vitals) in slices {
        let Some(Range { start, end }) = time.span() else { continue };
        let columns = (((start - span.start) as f64 / width) as usize..MOST_SLICES)
            .take_while(|&column| edge(column) < end);
        let shares =
            Vec::from_iter(columns.map(|it| (it, within(time, it) / covered[it].max(1.0))));
        let milliseconds = time.nanoseconds() as f64 / MILLISECOND as f64;
        for (labels, Service { figures, .. }) in vitals.services() {
            if figures.kib_milliseconds > 0 && labels.meet(conditions) == Some(true) {
                let bytes = figures.kib_milliseconds as f64 * 1024.0 / milliseconds;
                let sizes = services.entry(labels.get(SERVICE_NAME));
                let sizes = sizes.or_insert_with(|| vec![0.0; MOST_SLICES]);
                shares.iter().for_each(|&(column, share)| sizes[column] += bytes * share);
            }
        }
    }
    let mut services = Vec::from_iter(services);
    services.sort_by_cached_key(|(name, sizes)| {
        (name.is_empty(), Reverse(sizes.iter().map(|&it| it as u64).max()))
    });
    let named = services.iter().filter(|it| !it.0.is_empty()).count().min(MOST_LINES);
    let line = |title, is_rest, parts: &[(_, Vec<f64>)]| {
        let sum = |column: usize| parts.iter().map(|it| it.1[column]).sum::<f64>().round() as u64;
        let bytes = (0..MOST_SLICES).map(|it| (covered[it] > 0.0).then(|| sum(it))).collect();
        Line { title, is_rest, bytes }
    };
    let (largest, others) = services.split_at(named);
    let largest = largest.chunks(1).map(|it| line(text::printable(it[0].0), false, it));
    largest.chain((!others.is_empty()).then(|| line("all others".into(), true, others))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::vitals::{Figures, Omitted};

    fn labels(service: &str, pod: &str) -> ServiceLabels {
        let pairs = [(SERVICE_NAME, service), ("pod", pod)].into_iter();
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// Neither a deploy nor an outage bends a line, though a slice reaches across each.
    #[test]
    fn a_steady_size_is_a_level_line() {
        let mut slices = vec![(Covered::default(), Vitals::default()); 5];
        for number in (1000..3000).filter(|it| !(1503..1600).contains(it)) {
            let figures = Figures { kib_milliseconds: 64 * 10_000, ..Figures::default() };
            let labels = labels("shop", if number < 2011 { "old" } else { "new" });
            let services = [(labels, Service { figures, events: Vec::new() })].into_iter();
            let (time, vitals) = &mut slices[number as usize / 700];
            vitals.add(&Vitals::of_window(services, Omitted::default()));
            time.add(&Covered::of(number * 10_000_000_000..(number + 1) * 10_000_000_000, &[]));
        }
        let chart = chart(&Vec::from_iter(slices.iter().map(|(time, it)| (time, it))), &[]);
        let [Line { title, bytes, .. }] = &chart.lines[..] else { panic!("one line") };
        assert_eq!((&**title, bytes.iter().filter(|it| it.is_none()).count()), ("shop", 19));
        assert!(bytes.iter().flatten().all(|&it| it == 64 << 10), "{bytes:?}");
    }

    /// A first start, a second copy and an end that nothing follows are no restarts.
    #[test]
    fn a_restart_is_a_start_near_an_end() {
        let start = |pid, minute: i64| Event {
            pid,
            started: minute * 60_000,
            is_main: true,
            ..Event::default()
        };
        let end = |start: Event, minute: i64| Event { ended: Some(minute * 60_000), ..start };
        let [first, second, third, copy] =
            [(1, 0), (2, 15), (3, 30), (4, 32)].map(|it| start(it.0, it.1));
        let killed = Event { signal: 9, is_oom_kill: true, peak_kib: 2048, ..end(first, 10) };
        let services = [
            (labels("shop", "a"), vec![first, killed, second, end(second, 31)]),
            (labels("shop", "b"), vec![third, copy, end(third, 50)]),
            (labels("db", "c"), vec![start(5, 51)]),
        ];
        let services =
            services.map(|(labels, events)| (labels, Service { events, ..Service::default() }));
        let marks = marks(&Vitals::of_window(services.into_iter(), Omitted::default()));
        assert_eq!(
            Vec::from_iter(marks.iter().map(|it| (it.time / 60_000, &*it.text))),
            [
                (10, "The OOM killer ended shop (PID 1), whose peak was 2.0MiB"),
                (15, "shop restarted as PID 2: PID 1 ran out of memory"),
                (30, "shop restarted as PID 3: PID 2 exited with status 0"),
            ]
        );
    }
}
