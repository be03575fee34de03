//! A recording from which windows are drawn at random, so that no two are alike.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use prost::Message;

use super::wire::{self, Label, Location, Profile, Sample};
use super::written::{gzip, stored_path};

/// One sample in this many gets a stack that the recording does not have.
const NEW_STACKS: usize = 1000;

/// Protobuf messages may be joined, so each entry is encoded once, as a profile of its own.
pub struct Pool {
    head: Profile,
    stacks: Vec<Stack>,
    /// For each sample of the recording, its stack.
    samples: Vec<usize>,
    /// By id less one.
    locations: Vec<(Vec<u8>, Vec<usize>)>,
    functions: Vec<(Vec<u8>, [i64; 3])>,
    strings: Vec<Vec<u8>>,
    /// Those that no function has.
    other_strings: Vec<bool>,
    /// By location, the stacks that have it.
    users: HashMap<u64, Vec<usize>>,
}

#[derive(Clone)]
struct Stack {
    location_ids: Vec<u64>,
    locations: Vec<u8>,
    /// Without the PID.
    labels: Vec<u8>,
    pid: Label,
}

fn alone(fill: impl FnOnce(&mut Profile)) -> Vec<u8> {
    let mut profile = Profile::default();
    fill(&mut profile);
    profile.encode_to_vec()
}

fn encoded(location_ids: &[u64]) -> Vec<u8> {
    Sample { location_ids: location_ids.into(), ..Sample::default() }.encode_to_vec()
}

impl Pool {
    pub fn new(gzipped: &[u8]) -> Self {
        let mut head = super::decode(gzipped);
        let (mut stacks, mut samples, mut users) =
            (Vec::new(), Vec::new(), HashMap::<_, Vec<_>>::new());
        for Sample { location_ids, values, labels } in std::mem::take(&mut head.samples) {
            let (pids, labels): (Vec<_>, Vec<_>) =
                labels.into_iter().partition(|label| head.string(label.key) == "pid");
            let Some(&pid) = pids.first() else { continue };
            location_ids.iter().for_each(|&id| users.entry(id).or_default().push(stacks.len()));
            samples.extend((0..values[0]).map(|_| stacks.len()));
            let labels = Sample { labels, ..Sample::default() }.encode_to_vec();
            stacks.push(Stack { locations: encoded(&location_ids), location_ids, labels, pid });
        }
        let location = |location: Location| {
            let functions = location.lines.iter().map(|it| it.function_id as usize - 1).collect();
            (alone(|it| it.locations.push(location)), functions)
        };
        let mut other_strings = vec![true; head.strings.len()];
        let function = |function: wire::Function| {
            let strings = [function.name, function.system_name, function.filename];
            strings.iter().for_each(|&string| other_strings[string as usize] = false);
            (alone(|it| it.functions.push(function)), strings)
        };
        let functions = head.functions.drain(..).map(function).collect();
        // A function may be called what a process is.
        let labels = stacks.iter().flat_map(|it| Sample::decode(&*it.labels).expect("ours").labels);
        let shared = labels.flat_map(|it| [it.key, it.text]);
        let shared = shared.chain(head.mappings.iter().map(|it| it.filename)).chain(0..16);
        shared.for_each(|string| other_strings[string as usize] = true);
        head.comments.clear();
        Self {
            locations: head.locations.drain(..).map(location).collect(),
            strings: head.strings.drain(..).map(|text| alone(|it| it.strings.push(text))).collect(),
            head,
            stacks,
            samples,
            functions,
            other_strings,
            users,
        }
    }

    pub fn distinct_stacks(&self) -> usize {
        self.stacks.len()
    }

    /// The callees of one stack, under the callers that another has for the same place.
    fn crossed(&self, stack: &Stack, random: &mut fastrand::Rng) -> Stack {
        let cut = random.usize(..stack.location_ids.len());
        let place = stack.location_ids[cut];
        let other = &self.stacks[*random.choice(&self.users[&place]).expect("it has one")];
        let callers = other.location_ids.iter().skip_while(|&&id| id != place);
        let location_ids: Vec<_> =
            stack.location_ids[..cut].iter().chain(callers).copied().collect();
        Stack { locations: encoded(&location_ids), location_ids, ..other.clone() }
    }

    /// As the file of these windows, with `count` samples. Each hour has other PIDs. Returns its size.
    pub fn store(
        &self,
        numbers: RangeInclusive<u64>,
        (start, length): (Duration, Duration),
        count: usize,
        folder: &Path,
    ) -> u64 {
        let mut random = fastrand::Rng::with_seed(*numbers.start());
        let (mut counts, mut new) = (vec![0; self.stacks.len()], Vec::new());
        for _ in 0..count {
            let stack = self.samples[random.usize(..self.samples.len())];
            match random.usize(..NEW_STACKS) {
                0 => new.push(self.crossed(&self.stacks[stack], &mut random)),
                _ => counts[stack] += 1,
            }
        }
        let (time_nanos, duration_nanos) = (start.as_nanos() as i64, length.as_nanos() as i64);
        let times = Profile { time_nanos, duration_nanos, ..Profile::default() };
        let mut file = [self.head.encode_to_vec(), times.encode_to_vec()].concat();
        let mut has_location = vec![false; self.locations.len()];
        let drawn = self.stacks.iter().zip(counts).filter(|it| it.1 > 0);
        for (stack, count) in drawn.chain(new.iter().map(|stack| (stack, 1))) {
            for &id in &stack.location_ids {
                has_location[id as usize - 1] = true;
            }
            let pid =
                Label { number: stack.pid.number + start.as_secs() as i64 / 3600, ..stack.pid };
            let values = vec![count, count * self.head.period];
            let rest = Sample { values, labels: vec![pid], ..Sample::default() }.encode_to_vec();
            let sample = [&stack.locations[..], &rest, &stack.labels].concat();
            prost::encoding::bytes::encode(2, &sample, &mut file);
        }
        self.add_tables(&has_location, &mut file);
        let (file, path) = (gzip(&file), stored_path(&times, folder, numbers));
        fs::write(path, &file).expect("room for the profile");
        file.len() as u64
    }

    /// A string that is not used is left empty, since the others go by their positions.
    fn add_tables(&self, has_location: &[bool], file: &mut Vec<u8>) {
        let (mut has_function, mut has_string) =
            (vec![false; self.functions.len()], self.other_strings.clone());
        for ((location, functions), _) in self.locations.iter().zip(has_location).filter(|it| *it.1)
        {
            file.extend_from_slice(location);
            for &position in functions {
                let (function, strings) = &self.functions[position];
                if !std::mem::replace(&mut has_function[position], true) {
                    file.extend_from_slice(function);
                    strings.iter().for_each(|&string| has_string[string as usize] = true);
                }
            }
        }
        for (string, is_used) in self.strings.iter().zip(has_string) {
            file.extend_from_slice(if is_used { string } else { &self.strings[0] });
        }
    }
}
