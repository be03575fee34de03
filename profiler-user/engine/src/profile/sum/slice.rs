//! One stretch of a sum's time, and its way to and from the wire.

use std::ops::Range;

use super::{Grade, Summed, wire};
use crate::profile::vitals::{LabelTable, ServiceLabels, Vitals};
use crate::profile::{Covered, Facts, LeftOut, Life, Lives, Measure, Parsed, Runs};

pub struct Slice {
    pub summed: Summed,
    pub(super) facts: Facts,
    /// Those that have values, in rising order.
    pub(super) rows: Vec<u32>,
    /// Column by column, one for each of `rows`.
    pub(super) values: Vec<i64>,
    /// Encoded. Their samples are positions in `rows`.
    pub(super) times: Vec<bytes::Bytes>,
}

impl Slice {
    /// Of a recording's windows, only the last counts its run.
    pub fn is_part_of_a_run(&self) -> bool {
        self.facts.runs.is_some_and(|runs| runs.count == 0)
    }

    pub fn has_times(&self) -> bool {
        !self.times.is_empty()
    }

    pub fn vitals(&self) -> &Vitals {
        &self.facts.vitals
    }

    pub(super) fn column(&self, column: usize) -> &[i64] {
        &self.values[column * self.rows.len()..][..self.rows.len()]
    }

    /// Adds to each CPU time its samples' periods, `sign` times. What is left without them is mostly 0.
    fn add_periods(&mut self, model: &Parsed, sign: i64) {
        let columns = model.column(&Measure::samples()).zip(model.column(&model.period_measure));
        let Some((counts, times)) = columns.filter(|(counts, times)| counts != times) else {
            return;
        };
        let (rows, period) = (self.rows.len(), model.period.wrapping_mul(sign));
        for row in 0..rows {
            let periods = self.values[counts * rows + row].wrapping_mul(period);
            self.values[times * rows + row] = self.values[times * rows + row].wrapping_add(periods);
        }
    }

    pub(super) fn encode(mut self, model: &Parsed, services: &mut LabelTable) -> wire::Slice {
        self.add_periods(model, -1);
        let Self { summed, mut facts, rows, values, times } = self;
        let steps = rows.iter().scan(0, |last, &row| Some(row - std::mem::replace(last, row)));
        let runs = facts.runs.take().iter().flat_map(|it| [it.count, it.cpu_time]).collect();
        wire::Slice {
            profiles: summed.profiles.try_into().unwrap_or(u32::MAX),
            time: (&summed.time).into(),
            grade: summed.grade as u32,
            steps: steps.collect(),
            values,
            times,
            vitals: std::mem::take(&mut facts.vitals).encode(Some(services)),
            comments: facts.comments(),
            own: facts.own(),
            runs,
            left_out: facts.left_out.iter().flat_map(|it| [it.all, it.lost]).collect(),
            lives: facts.lives.map(|lives| encode_lives(&lives, &summed.time.extent())),
        }
    }

    /// Absent if it does not fit a part with these tables, this many rows, and these sets of labels.
    pub(super) fn decode(
        coded: wire::Slice,
        tables: &Parsed,
        all_rows: usize,
        label_sets: &[u32],
        services: &[ServiceLabels],
    ) -> Option<Self> {
        let (mut rows, mut last) = (coded.steps, 0u32);
        for row in &mut rows {
            last = last.checked_add(*row).filter(|&it| (it as usize) < all_rows)?;
            *row = last;
        }
        (coded.values.len() == rows.len().checked_mul(tables.columns.len())?).then_some(())?;
        let (grade, time) = (*Grade::ALL.get(coded.grade as usize)?, Covered::from(coded.time));
        let left_out = coded.left_out.as_chunks().0.iter();
        let facts = Facts {
            runs: coded.runs.first_chunk().map(|&[count, cpu_time]| Runs { count, cpu_time }),
            left_out: left_out.map(|&[all, lost]| LeftOut { all, lost }).collect(),
            lives: match coded.lives {
                Some(lives) => Some(decode_lives(lives, &time.extent(), label_sets)?),
                None => None,
            },
            vitals: coded.vitals.map(|it| it.decode(services)).unwrap_or_default(),
            ..Facts::read(coded.comments.iter().map(String::as_str), coded.own.unwrap_or_default())
        };
        let summed = Summed { profiles: coded.profiles as usize, time, grade };
        let mut slice = Self { summed, facts, rows, values: coded.values, times: coded.times };
        slice.add_periods(tables, 1);
        Some(slice)
    }
}

fn encode_lives(lives: &Lives, extent: &Range<i64>) -> wire::Lives {
    let watched = lives.watched.iter().map(|(&source, time)| (source, time.into())).collect();
    let mut coded = wire::Lives { watched, ..wire::Lives::default() };
    for (&(source, labels), life) in &lives.all {
        coded.sources.push(source);
        coded.labels.push(labels);
        coded.starts.push(life.span.start - extent.start);
        coded.ends.push(extent.end - life.span.end);
        coded.costs.push(life.cost);
        coded.are_brief.push(life.is_brief);
    }
    coded
}

fn decode_lives(coded: wire::Lives, extent: &Range<i64>, label_sets: &[u32]) -> Option<Lives> {
    let watched = coded.watched.into_iter().map(|(source, time)| (source, time.into())).collect();
    let mut lives = Lives { watched, ..Lives::default() };
    for (at, &source) in coded.sources.iter().enumerate() {
        let start = extent.start.checked_add(*coded.starts.get(at)?)?;
        let end = extent.end.checked_sub(*coded.ends.get(at)?)?;
        (0 <= start && start <= end).then_some(())?;
        let (cost, is_brief) = (*coded.costs.get(at)?, *coded.are_brief.get(at)?);
        let labels = *label_sets.get(*coded.labels.get(at)? as usize)?;
        lives.insert((source, labels), &Life { span: start..end, cost, is_brief });
    }
    Some(lives)
}

impl From<&Covered> for wire::Covered {
    fn from(time: &Covered) -> Self {
        let (spans, undated, instants) = time.clone().into();
        let ends = spans.into_iter().flat_map(|span| [span.start, span.end]);
        let spans = ends.scan(0, |last, end| Some(end - std::mem::replace(last, end))).collect();
        Self {
            spans,
            undated,
            instants: instants.iter().flat_map(|it| [it.start, it.end]).collect(),
        }
    }
}

impl From<wire::Covered> for Covered {
    fn from(wire::Covered { spans, undated, instants }: wire::Covered) -> Self {
        let ends = spans.into_iter().scan(0i64, |last, step| {
            *last = last.saturating_add(step);
            Some(*last)
        });
        let ranges = |ends: &[i64]| Vec::from_iter(ends.as_chunks().0.iter().map(|&[a, b]| a..b));
        (ranges(&ends.collect::<Vec<_>>()), undated, ranges(&instants).pop()).into()
    }
}
