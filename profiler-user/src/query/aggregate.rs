//! What profiles add up to. It keeps only what its views will show.

use std::cell::LazyCell;

use anyhow::{Result, ensure};
use foldhash::HashSet;

use super::{Coverage, Detail, Frames, StackTable, Totals};
use crate::model::{EventKind, text};
use crate::profile::{LOST, Matcher, Measure, Merger, Parsed, Profile, Resident, TRUNCATED};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Current,
    /// What the current side is compared with.
    Base,
}

#[derive(Clone, Default)]
pub struct AggregateOptions {
    pub totals: bool,
    /// The label that groups the totals.
    pub by: Option<String>,
    pub stack_table: Option<Detail>,
    pub pprof: bool,
    /// For a file that programs read: each tier of a JavaScript function keeps its own name.
    pub keeps_tiers: bool,
}

impl AggregateOptions {
    pub(super) fn has_functions(&self) -> bool {
        self.totals
            || self.pprof
            || self.stack_table.as_ref().is_some_and(|stack_table| stack_table.has_stacks)
    }
}

#[derive(Default)]
pub struct Aggregate {
    /// The first profile's, which all the others must share.
    measure: Option<Measure>,
    pub frames: Frames,
    pub current: Coverage,
    pub base: Option<Coverage>,
    pub totals: Option<Totals>,
    pub stack_table: Option<StackTable>,
    mergers: Option<[Merger; 2]>,
    /// Above 1, only one file in this many was read.
    pub stride: usize,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

impl Aggregate {
    pub fn new(options: &AggregateOptions, has_base: bool) -> Self {
        Self {
            frames: Frames::new(options.keeps_tiers),
            base: has_base.then(Coverage::default),
            totals: options.totals.then(|| Totals::new(options.by.clone())),
            stack_table: options.stack_table.clone().map(StackTable::new),
            mergers: options.pprof.then(Default::default),
            ..Self::default()
        }
    }

    pub fn measure(&self) -> Measure {
        self.measure.clone().unwrap_or_else(|| EventKind::default().into())
    }

    pub(super) fn coverage(&mut self, side: Side) -> &mut Coverage {
        self.base.as_mut().filter(|_| side == Side::Base).unwrap_or(&mut self.current)
    }

    /// Takes the samples that fail a condition out of a profile.
    pub(super) fn select(&mut self, profile: &mut Parsed, conditions: &[Matcher], side: Side) {
        if conditions.is_empty() {
            return;
        }
        let is_kept: Vec<_> =
            profile.label_sets.iter().map(|set| profile.matches(set, conditions)).collect();
        let coverage = self.coverage(side);
        let mut samples = std::mem::take(&mut profile.samples);
        for sample in samples.extract_if(.., |sample| !is_kept[sample.label_set as usize]) {
            let value = profile.value(&sample);
            coverage.filtered = coverage.filtered.saturating_add(value);
            if profile.marker(&sample) == Some(LOST) {
                coverage.filtered_lost = coverage.filtered_lost.saturating_add(value);
            }
        }
        profile.samples = samples;
        recount(profile);
    }

    pub fn add(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        let (ours, theirs) =
            (self.measure.get_or_insert_with(|| profile.measure().clone()), profile.measure());
        let shown = |it: &Measure| text::printable(&format!("{}/{}", it.kind, it.unit));
        ensure!(ours == theirs, "it measures {}, and the others {}", shown(theirs), shown(ours));
        self.coverage(side).add(profile);
        if let Some(mergers) = &mut self.mergers {
            mergers[side as usize].add(profile);
        }
        if self.totals.is_some() || self.stack_table.is_some() {
            let located = self.frames.locate(profile);
            if let Some(totals) = &mut self.totals {
                totals.add(profile, &located, self.frames.len(), side);
            }
            if let Some(stack_table) = &mut self.stack_table {
                stack_table.add(profile, &located, side);
            }
        }
        Ok(())
    }

    /// The factor that scales the base to the length of the current side.
    /// A heap profile, say, has no length.
    pub fn base_factor(&self) -> f64 {
        match (self.current.covered(), self.base.as_ref().map_or(0, Coverage::covered)) {
            (0, _) | (_, 0) => 1.0,
            (current, base) => current as f64 / base as f64,
        }
    }

    /// The merged profile, if one was wanted. A base is in it as `pprof -diff_base` would put it.
    pub fn take_profile(&mut self) -> Result<Option<Profile>> {
        let Some([mut current, base]) = self.mergers.take() else { return Ok(None) };
        if self.base.as_ref().is_some_and(|base| base.profiles > 0) {
            let mut base = Parsed::of(&base.finish())?;
            base.scale(-self.base_factor());
            base.label_all("pprof::base", "true");
            (base.start, base.comments) = (0, Vec::new());
            current.add(&base);
        }
        Ok(Some(Profile { duration_nanos: self.current.covered(), ..current.finish() }))
    }
}

/// A profile's comments are about the whole of it. Of a part, only some counts of CPU samples can be
/// known, and the resident sizes of the processes that are left.
fn recount(profile: &mut Parsed) {
    let is_ours = profile.comments.iter().any(|comment| comment.starts_with("samples taken"));
    let mut comments = Vec::new();
    if let Some(column) = profile.column(&Measure::samples()).filter(|_| is_ours) {
        let count = |wanted: fn(Option<&str>) -> bool| {
            let samples = profile.samples.iter().filter(|sample| wanted(profile.marker(sample)));
            samples.map(|sample| profile.values(sample)[column]).fold(0, i64::saturating_add)
        };
        let counts = [
            ("samples taken", count(|marker| marker != Some(LOST))),
            ("samples lost", count(|marker| marker == Some(LOST))),
            ("stacks truncated", count(|marker| marker == Some(TRUNCATED))),
        ];
        comments.extend(counts.map(|(key, count)| format!("{key}: {count}")));
    }
    let pids = LazyCell::new(|| {
        let sets: HashSet<_> = profile.samples.iter().map(|it| it.label_set as usize).collect();
        let pids = sets.into_iter().map(|set| profile.label(&profile.label_sets[set], "pid"));
        pids.filter_map(|pid| pid.parse().ok()).collect::<HashSet<u32>>()
    });
    let is_left =
        |it: &&String| Resident::from_comment(it).is_some_and(|it| pids.contains(&it.pid));
    comments.extend(profile.comments.iter().filter(is_left).cloned());
    drop(pids);
    profile.comments = comments;
}
