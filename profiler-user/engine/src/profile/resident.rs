//! A process's resident size over time.
//!
//! It travels in a profile's comments. As a sample type, every tool would add up its readings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// For one process in one profile.
const MOST_READINGS: usize = 120;
/// In a sum of profiles. The largest stay.
const MOST_PROCESSES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    pub pid: u32,
    /// When the process began, in nanoseconds since the machine did. It tells a PID's holders apart.
    pub started: u64,
    pub name: String,
    /// Milliseconds since 1970 and bytes, oldest first.
    pub readings: Vec<(i64, u64)>,
}

impl Resident {
    pub fn peak(&self) -> u64 {
        self.readings.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }

    /// Drops readings past the limit, evenly in time. The first, the last and the peaks stay.
    pub fn thin(&mut self) {
        let [first, between @ .., last] = &self.readings[..] else { return };
        if self.readings.len() <= MOST_READINGS {
            return;
        }
        let step = last.0.abs_diff(first.0) / (MOST_READINGS as u64 / 2) + 1;
        let stretch = |(time, _): &(i64, u64)| time.abs_diff(first.0) / step;
        let stretches = between.chunk_by(|one, other| stretch(one) == stretch(other));
        let peaks = stretches.filter_map(|stretch| stretch.iter().max_by_key(|(_, bytes)| bytes));
        self.readings = [first].into_iter().chain(peaks).chain([last]).copied().collect();
    }
}

/// The resident sizes in many profiles, joined by process.
#[derive(Clone, Default)]
pub struct Residents(BTreeMap<(u32, u64), Resident>);

impl Extend<Resident> for Residents {
    /// They may come in any order.
    fn extend<T: IntoIterator<Item = Resident>>(&mut self, residents: T) {
        for Resident { pid, started, name, readings } in residents {
            let known = self.0.entry((pid, started));
            let known = known.or_insert_with(|| Resident { pid, started, ..Resident::default() });
            // An exec changes the name.
            if readings.last() >= known.readings.last() {
                known.name = name;
            }
            known.readings.extend(readings);
            known.readings.sort_unstable();
            known.readings.dedup();
            known.thin();
        }
    }
}

impl Residents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, pid: u32) -> bool {
        self.0.range((pid, 0)..=(pid, u64::MAX)).next().is_some()
    }

    pub fn retain(&mut self, is_kept: impl Fn(u32) -> bool) {
        self.0.retain(|&(pid, _), _| is_kept(pid));
    }

    /// Takes another profile's, and keeps the largest.
    pub fn add(&mut self, other: &Self) {
        self.extend(other.0.values().cloned());
        if self.0.len() > MOST_PROCESSES {
            let smallest = self.largest_first().into_iter().skip(MOST_PROCESSES);
            let smallest: Vec<_> = smallest.map(|it| (it.pid, it.started)).collect();
            smallest.iter().for_each(|key| _ = self.0.remove(key));
        }
    }

    pub fn largest_first(&self) -> Vec<&Resident> {
        let mut all: Vec<_> = self.0.values().collect();
        all.sort_by_cached_key(|resident| Reverse(resident.peak()));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// However long a process is watched, its comment stays small and keeps its ends and its peak.
    #[test]
    fn thinning_keeps_the_peak() {
        let mut resident = Resident { name: "a: 1\n".into(), ..Resident::default() };
        for time in 0..10_000 {
            resident.readings.push((time, if time == 777 { 9 } else { 1 }));
            resident.thin();
        }
        assert!(resident.readings.len() <= MOST_READINGS);
        assert!([(0, 1), (777, 9), (9999, 1)].iter().all(|it| resident.readings.contains(it)));
    }
}
