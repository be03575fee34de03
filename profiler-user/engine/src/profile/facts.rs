//! What nsprof knows of a profile besides its samples, and the forms in which a pprof file carries that.
//!
//! People and scripts read the comments, so their texts stay. Newer facts are in a field of our own,
//! which other readers pass over.

use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use prost::Message;

use super::saved_base::SavedBase;
use super::vitals::Vitals;
use super::{Lives, Profile, Residents, Runs, proto};

const UNNAMED_IN: &str = "unnamed in ";
const RUNS: &str = "whole runs";
const CPU_OF_RUNS: &str = "nanoseconds of CPU by the command's own clock";
/// pprof does not show a comment that begins with `#`.
const RESIDENT: &str = "#resident ";
const BASE: &str = "#base ";

/// Keys of [`Facts::counts`] that reading back goes by.
pub const SAMPLES_TAKEN: &str = "samples taken";
pub const SAMPLES_LOST: &str = "samples lost";
pub const STACKS_TRUNCATED: &str = "stacks truncated";
pub const FRAMES_UNNAMED: &str = "frames unnamed";

#[derive(Clone, Default)]
pub struct Facts {
    /// Where every sample and every frame went.
    pub counts: IndexMap<String, u64, RandomState>,
    /// Frames without a name, by their module's path and the reason's code. The costliest come first.
    pub unnamed: IndexMap<(String, String), u64, RandomState>,
    pub runs: Option<Runs>,
    pub residents: Residents,
    pub vitals: Vitals,
    /// Present once [`super::Parsed::settle_lives`] has worked them out. No pprof file has them.
    pub lives: Option<Lives>,
    /// By column, what filters have taken out. No pprof file has it.
    pub left_out: Vec<LeftOut>,
    /// The rest are of one file, and a sum of facts has none of them.
    pub stays: Vec<proto::Stay>,
    /// Stretches of the profile's time in which nothing was recorded.
    pub gaps: Vec<Range<i64>>,
    pub base: Option<SavedBase>,
}

#[derive(Clone, Copy, Default)]
pub struct LeftOut {
    pub all: i64,
    /// The part whose labels were lost with its samples.
    pub lost: i64,
}

impl LeftOut {
    pub fn add(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.lost = self.lost.saturating_add(other.lost);
    }
}

impl Facts {
    /// Passes over the comments that are not ours.
    pub(super) fn read<'a>(comments: impl Iterator<Item = &'a str>, own: proto::Own) -> Self {
        let gaps = own.gaps.iter().map(|gap| gap.start..gap.end).filter(|gap| !gap.is_empty());
        let mut facts = Self { gaps: gaps.collect(), stays: own.stays, ..Self::default() };
        facts.vitals = own.vitals.map(|it| it.decode(&[])).unwrap_or_default();
        for comment in comments {
            if let Some(resident) = comment.strip_prefix(RESIDENT) {
                facts.residents.extend(serde_json::from_str(resident).ok());
            } else if let Some(base) = comment.strip_prefix(BASE) {
                facts.base = serde_json::from_str(base).ok();
            } else if let Some((key, Ok(count))) =
                comment.rsplit_once(": ").map(|(key, count)| (key, count.parse()))
            {
                let unnamed = key.strip_prefix(UNNAMED_IN).and_then(|it| it.strip_suffix(')'));
                match unnamed.and_then(|it| it.rsplit_once(" (")) {
                    Some((path, why)) => add(&mut facts.unnamed, &(path.into(), why.into()), count),
                    None => add(&mut facts.counts, &key.to_owned(), count),
                }
            }
        }
        let [count, cpu_time] = [RUNS, CPU_OF_RUNS].map(|key| facts.counts.shift_remove(key));
        let runs = count.filter(|&count| count > 0).zip(cpu_time);
        Self { runs: runs.map(|(count, cpu_time)| Runs { count, cpu_time }), ..facts }
    }

    pub(super) fn comments(&self) -> Vec<String> {
        let counts = self.counts.iter().map(|(key, count)| format!("{key}: {count}"));
        let unnamed = (self.unnamed.iter())
            .map(|((path, why), frames)| format!("{UNNAMED_IN}{path} ({why}): {frames}"));
        let runs = self.runs.iter().flat_map(|runs| {
            [format!("{RUNS}: {}", runs.count), format!("{CPU_OF_RUNS}: {}", runs.cpu_time)]
        });
        let residents = self.residents.largest_first().into_iter().flat_map(serde_json::to_string);
        let base = self.base.iter().flat_map(serde_json::to_string);
        (counts.chain(unnamed).chain(runs))
            .chain(residents.map(|json| format!("{RESIDENT}{json}")))
            .chain(base.map(|json| format!("{BASE}{json}")))
            .collect()
    }

    /// Those that no comment has.
    pub(super) fn own(&self) -> Option<proto::Own> {
        let gaps = self.gaps.iter().map(|it| proto::Gap { start: it.start, end: it.end });
        let own = proto::Own {
            stays: self.stays.clone(),
            gaps: gaps.collect(),
            vitals: self.vitals.encode(None),
            ..proto::Own::default()
        };
        Some(own).filter(|own| *own != proto::Own::default())
    }

    /// Makes `sum` those of both profiles. Lives must refer to the same sets of labels.
    pub fn add_to(&self, sum: &mut Option<Self>) {
        let sum =
            sum.get_or_insert_with(|| Self { runs: Some(Runs::default()), ..Self::default() });
        self.counts.iter().for_each(|(key, &count)| add(&mut sum.counts, key, count));
        self.unnamed.iter().for_each(|(key, &count)| add(&mut sum.unnamed, key, count));
        sum.runs = Runs::sum(sum.runs, self.runs);
        sum.residents.add(&self.residents);
        sum.vitals.add(&self.vitals);
        self.lives.iter().for_each(|lives| sum.lives.get_or_insert_default().add(lives));
        sum.left_out.resize(sum.left_out.len().max(self.left_out.len()), LeftOut::default());
        sum.left_out.iter_mut().zip(&self.left_out).for_each(|(sum, &it)| sum.add(it));
    }

    /// For a profile whose frames have been named since.
    pub fn forget_unnamed(&mut self) {
        self.unnamed.clear();
        self.counts.retain(|key, _| !key.starts_with(FRAMES_UNNAMED));
    }
}

fn add<K: Clone + Eq + std::hash::Hash>(
    sums: &mut IndexMap<K, u64, RandomState>,
    key: &K,
    count: u64,
) {
    match sums.get_mut(key) {
        Some(sum) => *sum = sum.saturating_add(count),
        None => _ = sums.insert(key.clone(), count),
    }
}

impl Profile {
    /// Adds to those that it has.
    pub fn add_facts(&mut self, facts: &Facts) {
        for comment in facts.comments() {
            self.comment.push(self.string_table.len() as i64);
            self.string_table.push(comment);
        }
        if let Some(own) = facts.own() {
            let added = self.own.get_or_insert_default().merge(&*own.encode_to_vec());
            added.expect("what was just encoded can be decoded");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These texts are released.
    #[test]
    fn comments_come_back_as_they_were() {
        let ours = [
            "samples taken: 3",
            "samples lost (ring_full): 0",
            "unnamed in /a (b): c (stripped): 7",
            "whole runs: 2",
            "nanoseconds of CPU by the command's own clock: 9",
            r#"#resident {"pid":1,"started":2,"name":"a: 1","readings":[[3,4]]}"#,
        ];
        let facts = Facts::read(ours.into_iter().chain(["a remark"]), proto::Own::default());
        assert_eq!(facts.unnamed[&("/a (b): c".to_owned(), "stripped".to_owned())], 7);
        assert_eq!(facts.comments(), ours);
    }
}
