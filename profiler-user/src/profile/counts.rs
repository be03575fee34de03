//! Where every sample and every frame went.

use std::collections::BTreeMap;

use engine::profile::{FRAMES_UNNAMED, Facts, SAMPLES_LOST, SAMPLES_TAKEN, STACKS_TRUNCATED};

use crate::model::{EventKind, Shed, Tally, Uninterpreted, Unnamed};

/// In one profile's facts.
const UNNAMED_MODULES: usize = 10;

/// Why samples are in the `[lost]` stack.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumIter,
)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    RingFull,
    WindowFull,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Samples in the profile, not counting the lost ones.
    pub taken: u64,
    /// Samples that `--where` left out.
    pub filtered: u64,
    pub truncated: u64,
    /// Stacks that were truncated because the ring had no room for them.
    pub crowded_out: u64,
    /// Stacks that were truncated because they could wait no longer for a file.
    pub given_up: u64,
    /// Stacks that were truncated because their process had used up its time for unwinding.
    pub rationed: u64,
    /// Samples that lack a label of their goroutine, which was past a limit or could not be read.
    pub without_go_labels: u64,
    pub lost: BTreeMap<Loss, u64>,
    /// Those of the same samples whose thread is not known, by event.
    pub lost_weights: BTreeMap<EventKind, Tally>,
    /// Waits of threads that the kernel's table had no room for. How long they were is not known.
    pub unfollowed: u64,
    /// Clock ticks that the kernel did not deliver. Whose time they were is not known.
    pub skipped_ticks: u64,
    /// Nanoseconds that a hypervisor took from running targets. They are not in the CPU time.
    pub stolen: u64,
    pub throttles: u64,
    /// How often the kernel dropped records of mmaps, forks, execs or exits.
    pub record_gaps: u64,
    /// Files and unwind tables that were dropped for want of room.
    pub evictions: u64,
    /// What was given up to stay within the agent's memory.
    pub shed: BTreeMap<Shed, u64>,
    /// Frames in all samples.
    pub frames: u64,
    /// Frames without a name, by reason and module.
    pub unnamed: BTreeMap<(Unnamed, String), u64>,
    /// Samples that lack some of an interpreter's frames, by reason and interpreter.
    pub uninterpreted: BTreeMap<(Uninterpreted, String), u64>,
    /// For some modules with unnamed frames, better advice than the reason gives.
    pub remedies: BTreeMap<String, &'static str>,
}

impl Counts {
    pub fn add(&mut self, other: Self) {
        self.taken += other.taken;
        self.filtered += other.filtered;
        self.truncated += other.truncated;
        self.crowded_out += other.crowded_out;
        self.given_up += other.given_up;
        self.rationed += other.rationed;
        self.without_go_labels += other.without_go_labels;
        self.skipped_ticks += other.skipped_ticks;
        self.stolen += other.stolen;
        self.unfollowed += other.unfollowed;
        for (event, tally) in other.lost_weights {
            *self.lost_weights.entry(event).or_default() += tally;
        }
        self.throttles += other.throttles;
        self.record_gaps += other.record_gaps;
        self.evictions += other.evictions;
        self.frames += other.frames;
        add_to(&mut self.lost, other.lost);
        add_to(&mut self.shed, other.shed);
        add_to(&mut self.unnamed, other.unnamed);
        add_to(&mut self.uninterpreted, other.uninterpreted);
        self.remedies.extend(other.remedies);
    }

    pub fn lose(&mut self, why: Loss, event: EventKind, tally: Tally) {
        *self.lost.entry(why).or_default() += tally.samples;
        *self.lost_weights.entry(event).or_default() += tally;
    }

    pub fn total_lost(&self) -> u64 {
        self.lost.values().sum()
    }

    /// By the reasons' codes.
    pub fn unnamed_by_reason(&self) -> BTreeMap<&'static str, u64> {
        totals(self.unnamed.iter().map(|((reason, _), &count)| (reason.code(), count)))
    }

    pub fn uninterpreted_by_reason(&self) -> BTreeMap<&'static str, u64> {
        totals(self.uninterpreted.iter().map(|((reason, _), &count)| (reason.describe().0, count)))
    }

    /// Each reason and module with its number of frames, the most first.
    pub fn costliest_unnamed(&self) -> impl Iterator<Item = (Unnamed, &str, u64)> {
        let mut modules: Vec<_> = self.unnamed.iter().collect();
        modules.sort_by_key(|(_, frames)| std::cmp::Reverse(**frames));
        modules.into_iter().map(|((reason, module), &frames)| (*reason, module.as_str(), frames))
    }

    pub fn facts(&self) -> Facts {
        let lost = |loss: Loss| {
            (
                format!("{SAMPLES_LOST} ({})", <&str>::from(loss)),
                self.lost.get(&loss).copied().unwrap_or(0),
            )
        };
        let always = [
            (SAMPLES_TAKEN.to_owned(), self.taken),
            lost(Loss::RingFull),
            (STACKS_TRUNCATED.to_owned(), self.truncated),
        ];
        let others = [
            ("samples filtered out", self.filtered),
            ("stacks cut by a full ring", self.crowded_out),
            ("stacks cut by a slow file", self.given_up),
            ("stacks cut by costly unwinding", self.rationed),
            ("samples with a Go label dropped", self.without_go_labels),
            ("ticks skipped by the kernel", self.skipped_ticks),
            ("nanoseconds stolen by the hypervisor", self.stolen),
            ("waits of too many threads", self.unfollowed),
            ("times throttled", self.throttles),
            ("gaps in process records", self.record_gaps),
            ("cache evictions", self.evictions),
        ];
        let by_reason = |what: &'static str, totals: BTreeMap<&'static str, u64>| {
            totals.into_iter().map(move |(reason, count)| (format!("{what} ({reason})"), count))
        };
        let if_any = others
            .into_iter()
            .map(|(key, count)| (key.to_owned(), count))
            .chain([lost(Loss::WindowFull)])
            .chain(by_reason(
                "given up for memory",
                self.shed.iter().map(|(what, &count)| (what.code(), count)).collect(),
            ))
            .chain(by_reason(FRAMES_UNNAMED, self.unnamed_by_reason()))
            .chain(by_reason("samples without interpreter frames", self.uninterpreted_by_reason()));
        let unnamed = self.costliest_unnamed().take(UNNAMED_MODULES);
        Facts {
            counts: always.into_iter().chain(if_any.filter(|(_, count)| *count > 0)).collect(),
            unnamed: unnamed
                .map(|(why, path, frames)| ((path.into(), why.code().into()), frames))
                .collect(),
            ..Facts::default()
        }
    }
}

fn totals<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    let mut totals = BTreeMap::new();
    add_to(&mut totals, counts);
    totals
}

pub fn add_to<K: Ord>(totals: &mut BTreeMap<K, u64>, counts: impl IntoIterator<Item = (K, u64)>) {
    counts.into_iter().for_each(|(key, count)| *totals.entry(key).or_default() += count);
}
