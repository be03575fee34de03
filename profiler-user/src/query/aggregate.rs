//! What profiles add up to. It keeps only what its views will show.

use std::cell::LazyCell;

use anyhow::Result;
use foldhash::HashSet;

use super::choice::{Choice, event_names, name_of};
use super::coverage::Covered;
use super::places::Places;
use super::{Coverage, Detail, Frames, Shown, StackTable, Totals};
use crate::model::EventKind;
use crate::profile::{
    LOST, Matcher, Measure, Merger, Parsed, Profile, Resident, Residents, TRUNCATED,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Current,
    /// What the current side is compared with.
    Base,
}

#[derive(Clone, Default)]
pub struct AggregateOptions {
    /// As `report -e` takes it. Without it, the first profile's default is shown.
    pub event: Option<String>,
    /// Whether the profiles' other events are added up too, for [`Aggregate::other_events`].
    pub every_event: bool,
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
    options: AggregateOptions,
    pub choice: Choice,
    /// The default sample type, if it was all zero and another is shown for it.
    pub empty_default: Option<Measure>,
    pub frames: Frames,
    pub places: Places,
    /// Of the current side, when memory is shown.
    pub residents: Residents,
    pub current: Coverage,
    pub base: Option<Coverage>,
    pub totals: Option<Totals>,
    pub stack_table: Option<StackTable>,
    mergers: Option<[Merger; 2]>,
    /// Of the current side's merger.
    merged_time: Covered,
    other_events: Vec<Aggregate>,
    /// Above 1, only one file in this many was read.
    pub stride: usize,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

impl Aggregate {
    pub fn new(options: &AggregateOptions, has_base: bool) -> Self {
        Self {
            options: options.clone(),
            choice: Choice::new(options.event.clone()),
            places: Places::new(!options.has_functions()),
            frames: Frames::new(options.keeps_tiers),
            base: has_base.then(Coverage::default),
            totals: options.totals.then(|| Totals::new(options.by.clone())),
            stack_table: options.stack_table.clone().map(StackTable::new),
            mergers: options.pprof.then(Default::default),
            ..Self::default()
        }
    }

    pub fn measure(&self) -> Measure {
        self.choice.measure()
    }

    pub fn has_waits(&self) -> bool {
        [EventKind::Wait.into(), Measure::wall()].contains(&self.measure())
    }

    pub fn is_of_memory(&self) -> bool {
        self.measure() == EventKind::Memory.into()
    }

    pub fn has_places(&self) -> bool {
        self.has_waits() || self.is_of_memory()
    }

    /// The same sums for each other event that the profiles have, and for wall time.
    pub fn other_events(&self) -> impl Iterator<Item = &Self> {
        self.other_events.iter().filter(|other| other.current.profiles > 0)
    }

    pub(super) fn coverage(&mut self, side: Side) -> &mut Coverage {
        self.base.as_mut().filter(|_| side == Side::Base).unwrap_or(&mut self.current)
    }

    /// Takes the samples that fail a condition out of a profile.
    pub(super) fn select(
        &mut self,
        profile: &mut Parsed,
        conditions: &[Matcher],
        side: Side,
    ) -> Result<()> {
        if conditions.is_empty() {
            return Ok(());
        }
        let columns = self.choice.columns(profile)?;
        let is_kept: Vec<_> =
            profile.label_sets.iter().map(|set| profile.matches(set, conditions)).collect();
        let coverage = self.coverage(side);
        let mut samples = std::mem::take(&mut profile.samples);
        for sample in samples.extract_if(.., |sample| !is_kept[sample.label_set as usize]) {
            let value = columns.as_ref().map_or(0, |columns| columns.value(profile, &sample));
            coverage.filtered = coverage.filtered.saturating_add(value);
            if profile.marker(&sample) == Some(LOST) {
                coverage.filtered_lost = coverage.filtered_lost.saturating_add(value);
            }
        }
        profile.samples = samples;
        recount(profile);
        Ok(())
    }

    pub fn add(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        let columns = self.choice.columns(profile)?;
        if self.options.every_event && profile.columns.iter().any(|it| it.event().is_some()) {
            self.add_to_other_events(profile, side)?;
        }
        // A file for one event leaves out the time without it, so that its rates are right.
        let is_merged = columns.is_some() || self.choice.is_default() || self.options.every_event;
        if let Some(mergers) = self.mergers.as_mut().filter(|_| is_merged) {
            mergers[side as usize].add(profile);
            if side == Side::Current {
                self.merged_time.add(profile);
            }
        }
        let Some(columns) = columns else {
            self.coverage(side).without_event += 1;
            return Ok(());
        };
        let shown = |sample| Shown { sample, value: columns.value(profile, sample), place: 0 };
        let mut samples: Vec<_> =
            profile.samples.iter().map(shown).filter(|it| it.value != 0).collect();
        self.coverage(side).add(profile, &samples);
        if self.is_of_memory() && side == Side::Current {
            self.residents.add(&profile.comments);
        }
        if self.totals.is_some() || self.stack_table.is_some() {
            let (located, has_places) = (self.frames.locate(profile), self.has_places());
            if has_places {
                let has_waits = self.has_waits();
                self.places.assign(&mut samples, profile, &located, &self.frames, has_waits);
            }
            if let Some(totals) = &mut self.totals {
                totals.add(profile, &samples, &located, self.frames.len(), has_places, side);
            }
            if let Some(stack_table) = &mut self.stack_table {
                stack_table.add(profile, &samples, &located, side);
            }
        }
        Ok(())
    }

    fn add_to_other_events(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        if self.other_events.is_empty() {
            let measure = self.measure();
            let other = |name: &str| {
                let (event, options) = (Some(name.to_owned()), self.options.clone());
                let options =
                    AggregateOptions { event, every_event: false, pprof: false, ..options };
                Self::new(&options, self.base.is_some())
            };
            self.other_events =
                event_names().filter(|it| *it != name_of(&measure)).map(other).collect();
        }
        self.other_events.iter_mut().try_for_each(|other| other.add(profile, side))
    }

    /// Says so if the event was recorded for only a part of the time.
    pub fn note_on_windows(&self) -> Option<String> {
        let sides = || [&self.current].into_iter().chain(&self.base);
        let without: usize = sides().map(|side| side.without_event).sum();
        let all = without + sides().map(|side| side.profiles).sum::<usize>();
        let measure = self.measure();
        let name = name_of(&measure);
        (without > 0).then(|| {
            format!(
                "{without} of {all} profiles did not record {name}, and do not count in its rates"
            )
        })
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
        let mut profile =
            Profile { duration_nanos: self.merged_time.nanoseconds(), ..current.finish() };
        let measure = self.measure();
        let shown = profile.sample_type.iter().find(|it| profile.string(it.kind) == measure.kind);
        if let Some(shown) = shown.filter(|_| !self.choice.is_default()) {
            profile.default_sample_type = shown.kind;
        }
        Ok(Some(profile))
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
