//! How long each side's processes lived, by which builds, pods and hosts are compared.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::fast::{FixedState, RandomState};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::profile::{Covered, Life, Parsed, ROLE, SERVICE_NAME, WAIT_LABELS, is_fleeting};

/// Past this many on a side, a process counts only for its program's presence.
const MOST_PROCESSES: usize = 200_000;
/// A process with less than this share of the rate of its program's busiest does none of its work.
const LEAST_SHARE: f64 = 0.05;
/// Processes that use this many cores each can hardly use more.
const FLAT_OUT: std::ops::Range<f64> = 0.9..1.05;
/// Programs whose own factors are further apart than this cannot share one.
const UNEVEN: f64 = 1.25;

/// A service's name, and a role in it.
type Program = [String; 2];

#[derive(Clone, Default)]
pub(super) struct Processes {
    /// By a hash of what identifies each.
    all: HashMap<u64, Process>,
    programs: IndexSet<Program, RandomState>,
    /// By source.
    watched: BTreeMap<u32, Covered>,
    /// Hashes of a node, a pod and a build.
    deployments: HashSet<u64>,
}

#[derive(Clone)]
struct Process {
    program: usize,
    source: u32,
    /// A hash of its source, its node and its pod.
    host: u64,
    life: Life,
}

/// How many processes did the work, and their lives together in nanoseconds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Lived {
    pub processes: usize,
    pub time: i64,
}

#[derive(Clone, PartialEq)]
pub struct Lifetimes {
    /// By side, of the programs that both have.
    pub lived: [Lived; 2],
    /// Whether a process's cost can hardly grow but by its living longer.
    pub is_flat_out: bool,
    /// A service that the common factor does not suit.
    pub uneven: Option<String>,
}

impl Processes {
    pub fn add(&mut self, profile: &Parsed) {
        let Some(lives) = &profile.facts.lives else { return };
        lives.watched.iter().for_each(|(&it, time)| self.watched.entry(it).or_default().add(time));
        let hasher = FixedState::default();
        for (&(source, set), life) in &lives.all {
            let set = &profile.label_sets[set as usize];
            let label = |key| profile.label(set, key);
            let [node, pod, build, pid] = ["node", "pod", "build_id", "pid"].map(label);
            let program = self.programs.insert_full([SERVICE_NAME, ROLE].map(label)).0;
            let host = hasher.hash_one((source, &node, &pod));
            // Lost samples have the machine's labels alone.
            if !(pid.is_empty() && build.is_empty() && pod.is_empty()) {
                self.deployments.insert(hasher.hash_one((&node, &pod, &build)));
            }
            let is_brief = life.is_brief || self.all.len() >= MOST_PROCESSES;
            let identity = if pid.is_empty() || is_brief {
                let keys = set.iter().map(|label| profile.string(label.key));
                let keys = keys.filter(|key| !is_fleeting(key) && !WAIT_LABELS.contains(key));
                hasher.hash_one((
                    host,
                    is_brief,
                    BTreeSet::from_iter(keys.map(|key| (key, label(key)))),
                ))
            } else {
                hasher.hash_one((host, pid, build, label("exe")))
            };
            let life = Life { is_brief, ..life.clone() };
            let known = self.all.entry(identity).and_modify(|it| it.life.add(&life));
            known.or_insert(Process { program, source, host, life });
        }
    }

    pub fn share_a_process(&self, other: &Self) -> bool {
        self.all.keys().any(|identity| other.all.contains_key(identity))
    }

    /// Whether both say which nodes, pods or builds they are of, and have none in common.
    pub fn are_elsewhere(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.deployments, &other.deployments);
        !ours.is_empty() && !theirs.is_empty() && ours.is_disjoint(theirs)
    }

    fn by_program(&self) -> BTreeMap<&Program, Vec<&Process>> {
        let mut programs = BTreeMap::<_, Vec<_>>::new();
        self.all
            .values()
            .for_each(|it| programs.entry(&self.programs[it.program]).or_default().push(it));
        programs
    }

    fn time_of(&self, source: u32, life: &Life) -> i64 {
        self.watched.get(&source).map_or(0, |watched| watched.within(&life.span))
    }

    /// A master that only watches its workers would count as one of them.
    fn lives_of(&self, processes: &[&Process]) -> Lived {
        let timed =
            processes.iter().map(|it| (it.life.cost as f64, self.time_of(it.source, &it.life)));
        let timed: Vec<_> = timed.filter(|&(_, time)| time > 0).collect();
        // Weighted by cost, so that a burst in a short life does not set the bar.
        let whole: f64 = timed.iter().map(|it| it.0).sum();
        let usual: f64 =
            timed.iter().map(|&(cost, time)| cost / time as f64 * cost / whole.max(1.0)).sum();
        let working =
            timed.iter().filter(|&&(cost, time)| cost >= LEAST_SHARE * usual * time as f64);
        Lived::of(working.map(|it| it.1))
    }

    /// Where each piece of work is a process, the time from the first to the last on each host.
    fn presence_of(&self, processes: &[&Process]) -> Lived {
        let mut hosts = HashMap::<_, Life>::default();
        for Process { source, host, life, .. } in processes {
            hosts.entry((*source, *host)).and_modify(|it| it.add(life)).or_insert(life.clone());
        }
        Lived::of(hosts.iter().map(|(&(source, _), life)| self.time_of(source, life)))
    }
}

impl Lived {
    fn of(times: impl Iterator<Item = i64>) -> Self {
        times.map(|time| Self { processes: 1, time }).fold(Self::default(), Self::plus)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            processes: self.processes + other.processes,
            time: self.time.saturating_add(other.time),
        }
    }
}

fn cost_of<'a>(processes: impl Iterator<Item = &'a &'a Process>) -> f64 {
    processes.map(|it| it.life.cost.max(0)).fold(0, i64::saturating_add) as f64
}

impl Lifetimes {
    /// With the factor for the base: each program's own, weighted by its cost there.
    /// Absent if a side's processes have no time.
    pub(super) fn of(sides: [&Processes; 2], is_of_cpu: bool) -> Option<(Self, f64)> {
        let [ours, theirs] = sides.map(Processes::by_program);
        let common = ours.iter().filter(|(program, _)| !program[0].is_empty());
        let common =
            common.filter_map(|(it, now)| Some((&*it[0], [now.clone(), theirs.get(it)?.clone()])));
        let mut programs: Vec<_> = common.collect();
        // Two builds may have different names.
        if programs.is_empty() {
            programs.push(("", sides.map(|side| side.all.values().collect())));
        }
        let measured = programs.into_iter().filter_map(|(name, processes)| {
            let all = || processes.iter().flatten();
            let is_brief = 2.0 * cost_of(all().filter(|it| it.life.is_brief)) > cost_of(all());
            let lived = [0, 1].map(|side| match is_brief {
                true => sides[side].presence_of(&processes[side]),
                false => sides[side].lives_of(&Vec::from_iter(
                    processes[side].iter().copied().filter(|it| !it.life.is_brief),
                )),
            });
            let costs = processes.each_ref().map(|side| cost_of(side.iter()) + 1.0);
            lived.iter().all(|it| it.time > 0).then_some((name, lived, costs))
        });
        let measured: Vec<_> = measured.collect();
        let own_factor = |[now, base]: [Lived; 2]| now.time as f64 / base.time as f64;
        let whole: f64 = measured.iter().map(|(.., costs)| costs[1]).sum();
        let factor: f64 =
            measured.iter().map(|&(_, lived, costs)| own_factor(lived) * costs[1] / whole).sum();

        let &(_, main, costs) =
            measured.iter().max_by(|one, other| one.2[1].total_cmp(&other.2[1]))?;
        let notable = measured.iter().filter(|(.., costs)| costs[1] >= LEAST_SHARE * whole);
        let suits = |lived| (1.0 / UNEVEN..UNEVEN).contains(&(own_factor(lived) / factor));
        let lifetimes = Self {
            lived: [0, 1].map(|side| {
                notable.clone().map(|it| it.1[side]).fold(Lived::default(), Lived::plus)
            }),
            is_flat_out: is_of_cpu
                && (0..2).all(|side| FLAT_OUT.contains(&(costs[side] / main[side].time as f64))),
            uneven: notable.clone().find(|it| !suits(it.1)).map(|it| it.0.to_owned()),
        };
        Some((lifetimes, factor))
    }
}
