//! Takes out of a profile the samples that a query does not want.

use std::cell::LazyCell;

use anyhow::Result;
use foldhash::HashSet;

use super::{Aggregate, Side};
use crate::profile::{Counts, LOST, Matcher, Measure, Parsed, Resident, Runs, TRUNCATED};

impl Aggregate {
    /// Keeps the samples that meet `conditions`, unless they meet those of the `rival` side too.
    pub(super) fn select(
        &mut self,
        profile: &mut Parsed,
        (conditions, rival): (&[Matcher], Option<&[Matcher]>),
        side: Side,
    ) -> Result<()> {
        // The costliest reason comes first.
        for (path, reason) in profile.comments.iter().filter_map(|it| Counts::unnamed_in(it)) {
            let module = path.rsplit('/').next().unwrap_or(path);
            self.unnamed.entry(module.to_owned()).or_insert(reason);
        }
        if !(conditions.is_empty() && self.options.by.is_empty()) {
            self.labels.note_keys(profile);
        }
        if conditions.is_empty() && rival.is_none() {
            return Ok(());
        }
        let is_taken = |set| rival.is_some_and(|rival| profile.matches(set, rival));
        let sets =
            profile.label_sets.iter().map(|set| profile.matches(set, conditions) && !is_taken(set));
        let sets: Vec<_> = sets.collect();
        let kept = profile.samples.iter().map(|sample| sets[sample.label_set as usize]).collect();
        self.retain(profile, kept, side)
    }

    /// Comes after late names have been given.
    pub(super) fn filter_stacks(&mut self, profile: &mut Parsed, side: Side) -> Result<()> {
        let kept = self.options.stack_filter.judge(profile, &mut self.frames);
        kept.map_or(Ok(()), |kept| self.retain(profile, kept, side))
    }

    /// `kept` is by sample.
    fn retain(&mut self, profile: &mut Parsed, kept: Vec<bool>, side: Side) -> Result<()> {
        let columns = self.choice.columns(profile)?;
        let (coverage, mut kept) = (self.coverage(side), kept.into_iter());
        let mut samples = std::mem::take(&mut profile.samples);
        for sample in samples.extract_if(.., |_| kept.next() == Some(false)) {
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
    comments
        .extend(profile.comments.iter().filter(|it| is_left(it) || Runs::is_comment(it)).cloned());
    drop(pids);
    profile.comments = comments;
}
