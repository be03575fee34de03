//! The tables of functions, places, callers and callees, cell by cell.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::reader::Reader;
use super::view::View;
use crate::model::text;
use crate::query::{Activity, Aggregate, Change, FrameKind, Group, Judge, Place, Verdict};
use crate::view::comparison::{self, TABLES};
use crate::view::{Order, calls, causes, names, places, source, table, units, wakers};

/// Until more are asked for: of all functions, of those with one verdict, and of other rows.
const FUNCTIONS: usize = 50;
const CHANGES: usize = 12;
const OTHERS: usize = 8;
/// Of each role, under a place.
const CULPRITS: usize = 3;

/// By a section's id, how many rows it is to have beyond the usual.
pub type Limits = BTreeMap<String, usize>;
/// The order that was asked for, and in it each function with its verdict.
pub type Ranked = (String, Vec<(u32, Option<Verdict>)>);

#[derive(Default, Serialize)]
pub struct Tables {
    functions: Table,
    places: Option<Table>,
    chosen: Option<Chosen>,
}

#[derive(Default, Serialize)]
struct Table {
    columns: Vec<Column>,
    sections: Vec<Section>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column {
    title: String,
    /// The order that a click on it asks for, if any.
    sort: &'static str,
    is_sorted: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Section {
    id: String,
    title: String,
    rows: Vec<Row>,
    more: usize,
    is_folded: bool,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    /// All of the name, or a place's callers.
    detail: String,
    kind: Option<FrameKind>,
    /// Of a place.
    state: &'static str,
    /// What stands under a place: a few words, and callers if it has any.
    notes: Vec<[String; 2]>,
    /// What a click chooses, and which threads it opens.
    choice: String,
    activity: &'static str,
    cells: Vec<Cell>,
}

#[derive(Default, Serialize)]
struct Cell {
    text: String,
    small: String,
    verdict: Option<Verdict>,
}

#[derive(Serialize)]
struct Chosen {
    name: String,
    /// Callers, and callees.
    calls: [Section; 2],
    /// Absent if they have to be asked of the agent.
    lines: Option<String>,
}

struct Maker<'a> {
    aggregate: &'a Aggregate,
    judge: Option<Judge<'a>>,
    columns: usize,
    limits: &'a Limits,
    zone: &'a TimeZone,
}

pub fn of(
    reader: &mut Reader,
    view: &View,
    columns: usize,
    limits: &Limits,
    zone: &TimeZone,
) -> Tables {
    let usual = if reader.aggregate().has_places() { "total" } else { "self" };
    let sort = ["self", "total", "name"].into_iter().find(|it| *it == view.sort).unwrap_or(usual);
    if reader.ranked.as_ref().is_none_or(|ranked| ranked.0 != sort) {
        reader.ranked =
            reader.group().map(|group| (sort.to_owned(), rank(reader.aggregate(), group, sort)));
    }
    let (aggregate, no_samples) = (reader.aggregate(), Group::default());
    let (maker, group) = (
        Maker { aggregate, judge: aggregate.judge(), columns, limits, zone },
        reader.group().unwrap_or(&no_samples),
    );
    let (ranked, found) =
        (reader.ranked.iter().flat_map(|it| it.1.iter().copied()), reader.found());
    let ranked: Vec<_> =
        ranked.filter(|it| found.as_ref().is_none_or(|found| found[it.0 as usize])).collect();
    Tables {
        functions: maker.functions(group, &ranked, sort, found.is_some()),
        places: (!group.places.is_empty()).then(|| maker.places(group)),
        chosen: maker.chosen(group, &reader.view.chosen),
    }
}

fn rank(aggregate: &Aggregate, group: &Group, sort: &str) -> Vec<(u32, Option<Verdict>)> {
    let order = Some(if sort == "total" { Order::Total } else { Order::Own });
    let mut ranked: Vec<_> = match aggregate.base {
        Some(_) => comparison::rows(aggregate, group, order)
            .iter()
            .map(|it| (it.frame, Some(it.verdict)))
            .collect(),
        None => table::functions(aggregate, group, order).iter().map(|it| (it.0, None)).collect(),
    };
    if sort == "name" {
        ranked.sort_by_key(|&(frame, verdict)| (verdict, aggregate.frames.rank(frame)));
    }
    ranked
}

fn capitalised(title: &str) -> String {
    title[..1].to_uppercase() + &title[1..]
}

impl Maker<'_> {
    fn section<T>(
        &self,
        id: &str,
        all: &[T],
        usual: usize,
        rows: impl FnOnce(&[T]) -> Vec<Row>,
    ) -> Section {
        let shown = usual.saturating_add(self.limits.get(id).copied().unwrap_or(0)).min(all.len());
        let (id, title) = (id.to_owned(), String::new());
        Section { id, title, rows: rows(&all[..shown]), more: all.len() - shown, is_folded: false }
    }

    /// A value and its share, or in a comparison its change.
    fn cell(&self, values: [i64; 2], whole: i64) -> Cell {
        match &self.judge {
            Some(judge) => self.changed(judge.change(values)),
            None => Cell { small: units::share(values[0], whole), ..self.amount(values[0]) },
        }
    }

    fn amount(&self, value: i64) -> Cell {
        Cell { text: units::amount(value, &self.aggregate.measure()), ..Cell::default() }
    }

    fn changed(&self, change: Change) -> Cell {
        let text = units::change(change.growth(), &self.aggregate.measure());
        Cell { text, small: units::relative_change(change), verdict: Some(change.verdict()) }
    }

    fn function_rows(&self, rows: impl Iterator<Item = (u32, Vec<Cell>)>) -> Vec<Row> {
        let (frames, (ids, cells)) = (&self.aggregate.frames, rows.unzip::<_, _, Vec<_>, Vec<_>>());
        let whole = |frame| text::printable(frames.name(frame));
        let names = names::fit_all(ids.iter().copied().map(whole), self.columns);
        let rows = ids.into_iter().zip(names).zip(cells).map(|((frame, name), cells)| {
            let (kind, choice) = (Some(frames.kind(frame)), frames.choice(frame));
            Row { name, detail: whole(frame), kind, choice, cells, ..Row::default() }
        });
        rows.collect()
    }

    fn functions(
        &self,
        group: &Group,
        ranked: &[(u32, Option<Verdict>)],
        sort: &str,
        is_searched: bool,
    ) -> Table {
        let rows = |rows: &[(u32, _)]| {
            self.function_rows(rows.iter().map(|&(frame, _)| {
                let costs = group.functions[&frame];
                let values = [costs.map(|it| it.own), costs.map(|it| it.total)];
                (frame, values.map(|it| self.cell(it, group.counted[0])).into())
            }))
        };
        let sections = match self.judge {
            None => vec![Section {
                title: "Function".into(),
                ..self.section("functions", ranked, FUNCTIONS, rows)
            }],
            Some(_) => {
                let same = is_searched.then_some((Verdict::Same, "the same"));
                let verdicts = TABLES.into_iter().chain(same).filter_map(|(verdict, title)| {
                    let [start, end] = [false, true].map(|is_end| {
                        ranked.partition_point(|it| {
                            it.1 < Some(verdict) || (is_end && it.1 == Some(verdict))
                        })
                    });
                    let section = self.section(verdict.into(), &ranked[start..end], CHANGES, rows);
                    self.titled(section, verdict, title, is_searched)
                });
                verdicts.collect()
            }
        };
        let mark = if self.judge.is_some() { "Δ " } else { "" };
        let titles = [
            ("name", String::new()),
            ("self", format!("{mark}Self")),
            ("total", format!("{mark}Total")),
        ];
        Table {
            columns: titles
                .map(|(key, title)| Column { title, sort: key, is_sorted: key == sort })
                .into(),
            sections,
        }
    }

    /// That nothing grew or shrank is an answer too.
    fn titled(
        &self,
        section: Section,
        verdict: Verdict,
        title: &str,
        is_searched: bool,
    ) -> Option<Section> {
        let title = match (section.rows.is_empty(), section.more) {
            (false, _) => capitalised(title),
            _ if verdict > Verdict::Shrank || is_searched => return None,
            (true, 0) => format!("Nothing {title}"),
            (true, _) => format!("Nothing {title} by much"),
        };
        Some(Section { title, ..section })
    }

    fn place_row(&self, place: &Place, value: i64, figure: Cell) -> Row {
        let aggregate = self.aggregate;
        let threads = aggregate
            .has_waits()
            .then(|| Cell { text: places::threads(aggregate, value), ..Cell::default() });
        let activity = place.setting.activity;
        let is_open = activity.is_among(&aggregate.options.activities);
        Row {
            name: places::manner(aggregate, place),
            detail: places::callers(aggregate, place),
            state: place.setting.state.name(),
            choice: place
                .function()
                .map(|frame| aggregate.frames.choice(frame))
                .unwrap_or_default(),
            activity: if is_open { "" } else { activity.into() },
            cells: threads.into_iter().chain([figure]).collect(),
            ..Row::default()
        }
    }

    fn full_place_row(&self, row: &places::Row, figure: Cell) -> Row {
        let aggregate = self.aggregate;
        let count = row.count(aggregate).map(|(count, longest)| {
            let waits =
                if count == 1 { "1 wait".into() } else { format!("{count} waits, the longest") };
            format!("{waits} of {}", self.amount(longest).text)
        });
        let remarks = count.into_iter().chain(causes::remark(aggregate, row, self.zone));
        let culprits = wakers::shown(aggregate, row, CULPRITS).into_iter().map(|culprit| {
            let [who, callers] = culprit.lines(aggregate);
            [format!("{} {who}", units::share(culprit.value, row.value)), callers]
        });
        let notes = remarks.map(|remark| [remark, String::new()]).chain(culprits).collect();
        Row { notes, ..self.place_row(row.place, row.value, figure) }
    }

    /// Absent unless wakers are shown, and some service waits for one.
    fn services(&self, sections: &[places::Section]) -> Option<Section> {
        let aggregate = Some(self.aggregate).filter(|it| it.options.has_wakers)?;
        let pairs =
            Some(wakers::between_services(aggregate, sections)).filter(|it| !it.is_empty())?;
        let row = |(pair, value): &([String; 2], i64)| {
            let threads = Cell { text: places::threads(aggregate, *value), ..Cell::default() };
            Row {
                name: wakers::dependency(pair),
                cells: vec![threads, self.amount(*value)],
                ..Row::default()
            }
        };
        let section =
            self.section("services", &pairs, OTHERS / 2, |it| it.iter().map(row).collect());
        Some(Section { title: "Which service waits for which".into(), ..section })
    }

    fn places(&self, group: &Group) -> Table {
        let has_waits = self.aggregate.has_waits();
        let figure = format!(
            "{}{}",
            if self.judge.is_some() { "Δ " } else { "" },
            if has_waits { "Time" } else { "Touched" }
        );
        let titles = [Some(String::new()), has_waits.then(|| "Threads".into()), Some(figure)];
        let columns =
            titles.into_iter().flatten().map(|title| Column { title, sort: "", is_sorted: false });
        let sections = if self.judge.is_some() {
            self.changed_places(group)
        } else {
            self.places_by_activity(group)
        };
        Table { columns: columns.collect(), sections }
    }

    fn changed_places(&self, group: &Group) -> Vec<Section> {
        let changes = places::changes(self.aggregate, group);
        let sections = TABLES.into_iter().filter_map(|(verdict, title)| {
            let all: Vec<_> = changes.iter().filter(|it| it.change.verdict() == verdict).collect();
            let notable = all.iter().filter(|it| it.is_notable).count().min(OTHERS);
            let row = |it: &&places::Changed| {
                self.place_row(it.place, it.change.now, self.changed(it.change))
            };
            let section = self.section(&format!("places-{title}"), &all, notable, |rows| {
                rows.iter().map(row).collect()
            });
            self.titled(section, verdict, title, false)
        });
        sections.collect()
    }

    fn places_by_activity(&self, group: &Group) -> Vec<Section> {
        let sections = places::sections(self.aggregate, group);
        let services = self.services(&sections);
        let sections = sections.iter().map(|section| {
            let &places::Section { activity, total, rows: ref all, notable } = section;
            let is_folded = !activity.is_among(&self.aggregate.options.activities);
            let figure =
                |value| if is_folded { self.amount(value) } else { self.cell([value, 0], total) };
            let rows = |rows: &[places::Row]| {
                rows.iter().map(|it| self.full_place_row(it, figure(it.value))).collect()
            };
            let usual =
                if is_folded { section.previewed() } else { notable.clamp(OTHERS / 2, OTHERS) };
            let title = match activity {
                Activity::Active if !is_folded => "Where, and from what callers".into(),
                Activity::Nsprof => capitalised(places::explanation(activity)),
                _ => format!("{}: {}", capitalised(activity.into()), places::explanation(activity)),
            };
            Section { title, is_folded, ..self.section(activity.into(), all, usual, rows) }
        });
        let mut sections: Vec<_> = services.into_iter().chain(sections).collect();
        sections.sort_by_key(|section| section.is_folded);
        sections
    }

    fn chosen(&self, group: &Group, choice: &str) -> Option<Chosen> {
        let aggregate = self.aggregate;
        let frame =
            calls::matching(aggregate, group, aggregate.options.calls()?, None).first().copied();
        let neighbours = frame
            .and_then(|it| calls::neighbours(aggregate, group).remove(&it))
            .unwrap_or_default();
        let whole = frame.map_or(0, |frame| calls::whole_for(aggregate, group, frame));
        let rows = |rows: &[(u32, [i64; 2])]| {
            self.function_rows(
                rows.iter().map(|&(it, values)| (it, vec![self.cell(values, whole)])),
            )
        };
        let name = frame.map_or(choice.split_once(':').map_or(choice, |it| it.1), |it| {
            aggregate.frames.name(it)
        });
        Some(Chosen {
            name: text::printable(name),
            calls: [0, 1]
                .map(|it| self.section(["callers", "callees"][it], &neighbours[it], OTHERS, rows)),
            lines: (aggregate.options.lines().is_some() || frame.is_none())
                .then(|| source::of_chosen(aggregate)),
        })
    }
}
