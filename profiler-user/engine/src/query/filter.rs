//! Takes out of a profile the samples that a query does not want.

use foldhash::HashSet;

use super::located::Located;
use super::{Aggregate, Claim, Pattern, Portion, Side, StackFilter};
use crate::profile::{
    CodeKept, LOST, LeftOut, Measure, Parsed, SAMPLES_LOST, SAMPLES_TAKEN, STACKS_TRUNCATED,
    Sample, TRUNCATED,
};

impl Aggregate {
    /// Keeps the samples that are this side's.
    pub fn select(&mut self, profile: &mut Parsed, side: Side, portion: &Portion) {
        self.survey_labels(profile);
        if let Some(time) = &portion.time {
            self.choice.offer(profile).ok();
            self.settle(profile);
            profile.keep_time(time);
            retain(profile, |profile, sample| profile.values(sample).iter().any(|&it| it != 0));
        }
        let claim = portion.claim;
        let sides = &self.options.sides;
        let (conditions, rival) = (&sides.of(side).conditions, &sides.rival_of(side).conditions);
        if !conditions.is_empty() || claim == Claim::Shared {
            let is_taken = |set| claim == Claim::Shared && profile.matches(set, rival);
            let is_kept = |set| profile.matches(set, conditions) && !is_taken(set);
            let is_kept: Vec<_> = profile.label_sets.iter().map(|set| is_kept(set)).collect();
            profile.facts.vitals.select(conditions, (claim == Claim::Shared).then_some(rival));
            self.select_sets(profile, &is_kept);
        }
    }

    /// Keeps the samples that have these sets of labels.
    pub fn select_sets(&mut self, profile: &mut Parsed, is_kept: &[bool]) {
        // A profile that has no such event is refused when it is added.
        self.choice.offer(profile).ok();
        self.settle(profile);
        if let Some(lives) = &mut profile.facts.lives {
            lives.all.retain(|&(_, set), _| is_kept[set as usize]);
        }
        retain(profile, |_, sample| is_kept[sample.label_set as usize]);
    }

    /// Whether sides may be scaled by their processes' lives, here or on a page.
    pub fn needs_lives(&self) -> bool {
        self.base.is_some() || self.archives.iter().any(|it| it[0].detail.code != CodeKept::Markers)
    }

    /// Works out what takes the whole of a window, before any of it is gone.
    pub(super) fn settle(&self, profile: &mut Parsed) {
        if self.needs_lives() {
            profile.settle_lives();
        }
    }

    fn survey_labels(&mut self, profile: &Parsed) {
        if self.options.keys().next().is_none() {
            return;
        }
        let keys: HashSet<_> = profile.label_sets.iter().flatten().map(|label| label.key).collect();
        self.survey.keys.extend(keys.into_iter().map(|key| profile.string(key).to_owned()));
        let conditions = || self.options.sides.conditions();
        let all = || conditions().map(ToString::to_string).collect();
        let unmatched = self.survey.unmatched.get_or_insert_with(all);
        for condition in conditions() {
            let text = condition.to_string();
            if unmatched.contains(&text)
                && profile.label_sets.iter().any(|set| profile.has_value(set, condition))
            {
                unmatched.remove(&text);
            }
        }
    }
}

impl StackFilter {
    /// Comes after late names have been given.
    pub(super) fn apply(&self, profile: &mut Parsed, located: &Located) {
        if self.is_given() {
            retain(profile, |profile, sample| {
                let is_in =
                    |it: &Pattern| located.stack(profile.stack(sample)).any(|at| it.has(at));
                self.focus.as_ref().is_none_or(is_in) && !self.ignore.as_ref().is_some_and(is_in)
            });
        }
    }
}

fn retain(profile: &mut Parsed, is_kept: impl Fn(&Parsed, &Sample) -> bool) {
    let mut samples = std::mem::take(&mut profile.samples);
    let mut left_out = std::mem::take(&mut profile.facts.left_out);
    left_out.resize(profile.columns.len(), LeftOut::default());
    for sample in samples.extract_if(.., |sample| !is_kept(profile, sample)) {
        let is_lost = profile.marker(&sample) == Some(LOST);
        for (sum, &all) in left_out.iter_mut().zip(profile.values(&sample)) {
            sum.add(LeftOut { all, lost: if is_lost { all } else { 0 } });
        }
    }
    (profile.samples, profile.facts.left_out) = (samples, left_out);
    recount(profile);
    keep_own_residents(profile);
}

/// A profile's counts are of the whole of it. Of a part, only some counts of CPU samples can be known.
fn recount(profile: &mut Parsed) {
    let is_ours = std::mem::take(&mut profile.facts.counts).contains_key(SAMPLES_TAKEN);
    let Some(column) = profile.column(&Measure::samples()).filter(|_| is_ours) else { return };
    let [mut taken, mut lost, mut truncated] = [0u64; 3];
    for sample in &profile.samples {
        let (marker, count) =
            (profile.marker(sample), profile.values(sample)[column].max(0) as u64);
        let sum = if marker == Some(LOST) { &mut lost } else { &mut taken };
        *sum = sum.saturating_add(count);
        truncated = truncated.saturating_add(if marker == Some(TRUNCATED) { count } else { 0 });
    }
    let counts = [(SAMPLES_TAKEN, taken), (SAMPLES_LOST, lost), (STACKS_TRUNCATED, truncated)];
    profile.facts.counts.extend(counts.map(|(key, count)| (key.to_owned(), count)));
}

/// Of the processes that are left. A summary has their PIDs only in their lives.
fn keep_own_residents(profile: &mut Parsed) {
    if profile.facts.residents.is_empty() {
        return;
    }
    let pids = |sets: HashSet<u32>| -> HashSet<u32> {
        let labels =
            sets.into_iter().map(|set| profile.label(&profile.label_sets[set as usize], "pid"));
        labels.filter_map(|pid| pid.parse().ok()).collect()
    };
    let mut left = pids(profile.samples.iter().map(|sample| sample.label_set).collect());
    if left.is_empty() && !profile.samples.is_empty() {
        let lives = profile.facts.lives.iter().flat_map(|lives| lives.all.keys());
        left = pids(lives.map(|&(_, set)| set).collect());
    }
    profile.facts.residents.retain(|pid| left.contains(&pid));
}
