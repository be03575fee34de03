//! A recording from which the windows of a larger host are drawn at random, so that no two are alike.
//!
//! The stacks that a recording has only once tell how often the next sample has one that it lacks (Good
//! and Turing). So each draw of such a stack gives a cross in its place, which makes the long tail.
//! In a pool of coarse history each rare stack stands for others, and so all of those are crossed.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::drawn_times;
use super::wire::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};
use super::written::stored_path;

const HERTZ: u32 = 19;
/// The agent's budget of stacks for waits.
const WAITS_FOR_A_TICK: f64 = 4.0;
const PROCESSES_OF_A_SERVICE: i64 = 16;
/// Of its service. History merges such stacks.
const RARE: f64 = 1e-4;
const THREADS_OF_A_PROCESS: i64 = 64;

pub struct Pool {
    /// Without its samples.
    tables: Profile,
    stacks: Vec<Stack>,
    /// By a group and a location, the stacks that have it.
    users: HashMap<(Group, u64), Vec<usize>>,
    /// Of all of a group's stacks.
    rates: HashMap<Group, f64>,
    /// The strings `pid` and `ns_pid`.
    pid_keys: Vec<i64>,
}

/// A service's name, as a string's position.
type Group = (i64, Kind);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Cpu,
    Wait,
    /// Each process has it in each window: an idle thread, or CPU time that no tick saw.
    Steady,
}

struct Stack {
    group: Group,
    location_ids: Vec<u64>,
    /// Without the PIDs.
    labels: Vec<Label>,
    /// The name of its thread, as a string's position.
    thread: i64,
    /// Samples, CPU time and waiting time.
    values: [i64; 3],
    /// How many a window of one busy CPU has of it in a second.
    rate: f64,
    is_seen_once: bool,
}

/// What to draw.
pub struct Draw {
    pub numbers: RangeInclusive<u64>,
    /// Since 1970.
    pub start: Duration,
    pub length: Duration,
    pub cpus: u32,
    /// Whether it is packed as tightly as an agent would, which takes longer.
    pub is_tight: bool,
}

/// Gives the entries of a table their numbers in a smaller one, in the order of their first use.
struct Renumbering {
    new: Vec<u64>,
    old: Vec<usize>,
}

impl Renumbering {
    fn of<T>(table: &[T]) -> Self {
        Self { new: vec![0; table.len()], old: Vec::new() }
    }

    /// Both count from 1.
    fn id(&mut self, id: u64) -> u64 {
        let position = id as usize - 1;
        if self.new[position] == 0 {
            self.old.push(position);
            self.new[position] = self.old.len() as u64;
        }
        self.new[position]
    }

    fn string(&mut self, position: i64) -> i64 {
        self.id(position as u64 + 1) as i64 - 1
    }
}

impl Pool {
    /// It must have been recorded with `-e cpu,wait`.
    pub fn new(gzipped: &[u8]) -> Self {
        let mut tables = super::decode_unchecked(gzipped);
        let is_pid = |key: &i64| ["pid", "ns_pid"].contains(&tables.string(*key));
        let pid_keys: Vec<_> = (0..tables.strings.len() as i64).filter(is_pid).collect();
        let (mut stacks, mut positions) = (Vec::<Stack>::new(), HashMap::new());
        for Sample { location_ids, values, mut labels } in std::mem::take(&mut tables.samples) {
            let values: [i64; 3] = values.try_into().expect("the columns of cpu and wait");
            labels.retain(|label| !pid_keys.contains(&label.key));
            let text =
                |key| labels.iter().find(|it| tables.string(it.key) == key).map(|it| it.text);
            let Some(service) = text("service_name") else { continue };
            let thread = text("thread").unwrap_or_default();
            let kind = match values {
                [count, ..] if count > 0 => Kind::Cpu,
                [_, 0, _] if text("idle").is_none() => Kind::Wait,
                _ => Kind::Steady,
            };
            let texts = Vec::from_iter(labels.iter().map(|it| it.text));
            let position = *positions.entry((location_ids.clone(), texts)).or_insert(stacks.len());
            if let Some(known) = stacks.get_mut(position) {
                known.values.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            } else {
                let (group, (rate, is_seen_once)) = ((service, kind), Default::default());
                stacks.push(Stack {
                    group,
                    location_ids,
                    labels,
                    thread,
                    values,
                    rate,
                    is_seen_once,
                });
            }
        }
        set_rates(&mut stacks);
        let mut rates = HashMap::<_, f64>::new();
        stacks.iter().for_each(|it| *rates.entry(it.group).or_default() += it.rate);
        let mut users = HashMap::<_, Vec<_>>::new();
        for (position, stack) in stacks.iter().enumerate() {
            for &id in &stack.location_ids {
                users.entry((stack.group, id)).or_default().push(position);
            }
        }
        Self { tables, stacks, users, rates, pid_keys }
    }

    /// The callees of one stack, under the callers that another has for the same place.
    fn crossed<'a>(&'a self, stack: &'a Stack, random: &mut Rng) -> [&'a [u64]; 2] {
        let Some(cut) = random.choice(0..stack.location_ids.len()) else { return [&[], &[]] };
        let place = stack.location_ids[cut];
        // A marker such as `[truncated]` is no place in the code.
        if self.tables.location(place).mapping_id == 0 {
            return [&stack.location_ids, &[]];
        }
        let other = *random.choice(&self.users[&(stack.group, place)]).expect("it has one");
        let callers = &self.stacks[other].location_ids;
        let first = callers.iter().position(|&id| id == place).expect("it uses the place");
        [&stack.location_ids[..cut], &callers[first..]]
    }

    /// As a store's file. With the label `pid`, each hour has other processes.
    pub fn store(&self, draw: &Draw, folder: &Path) {
        let (mut random, mut samples) = (Rng::with_seed(*draw.numbers.start()), Vec::new());
        let processes = if self.pid_keys.is_empty() { 1 } else { PROCESSES_OF_A_SERVICE };
        let period = Duration::from_secs(1).as_nanos() as i64 / i64::from(HERTZ);
        let share = draw.length.as_nanos() as f64 / self.tables.duration_nanos as f64;
        let first_pid = 1000 + draw.start.as_secs() as i64 / 3600 % 1000 * 4000;
        let mut services = HashMap::new();
        for stack in &self.stacks {
            let mut add = |parts: [&[u64]; 2], process: i64, count: i64, random: &mut Rng| {
                // A wait's length is exact, and so has no round figure.
                let mut about = |time: f64| (time * (0.75 + random.f64() / 2.0)) as i64;
                let values = match stack.group.1 {
                    Kind::Cpu => [count, count * period, 0],
                    Kind::Wait => [0, 0, about((count * period) as f64)],
                    Kind::Steady => stack.values.map(|it| about(it as f64 * share)),
                };
                let next = services.len() as i64;
                let service = *services.entry(stack.group.0).or_insert(next);
                let number = first_pid + service * PROCESSES_OF_A_SERVICE + process;
                let pids = self.pid_keys.iter().map(|&key| Label { key, text: 0, number });
                let labels = pids.chain(stack.labels.iter().copied()).collect();
                let sample = Sample { location_ids: parts.concat(), values: values.into(), labels };
                samples.push((
                    sample,
                    (number * THREADS_OF_A_PROCESS + stack.thread % THREADS_OF_A_PROCESS, count),
                ));
            };
            let whole = [&stack.location_ids[..], &[]];
            let mean = stack.rate * f64::from(draw.cpus) * draw.length.as_secs_f64();
            let count = poisson(mean, &mut random);
            if stack.group.1 == Kind::Steady {
                (0..processes).for_each(|process| add(whole, process, 1, &mut random));
            } else if stack.is_seen_once {
                for _ in 0..count {
                    add(self.crossed(stack, &mut random), random.i64(0..processes), 1, &mut random);
                }
            } else if count > 0 && processes == 1 {
                let is_rare = stack.rate <= RARE * self.rates[&stack.group];
                let parts = if is_rare { self.crossed(stack, &mut random) } else { whole };
                add(parts, 0, count, &mut random);
            } else if count > 0 {
                let mut counts = [0; PROCESSES_OF_A_SERVICE as usize];
                (0..count).for_each(|_| counts[random.usize(..counts.len())] += 1);
                for (process, count) in (0..).zip(counts).filter(|it| it.1 > 0) {
                    add(whole, process, count, &mut random);
                }
            }
        }
        random.shuffle(&mut samples);
        let (samples, origins): (_, Vec<_>) = samples.into_iter().unzip();
        let (time_nanos, duration_nanos) =
            (draw.start.as_nanos() as i64, draw.length.as_nanos() as i64);
        let profile = Profile { time_nanos, duration_nanos, period, ..self.with_tables(samples) };
        let mut bytes = profile.encode_to_vec();
        if draw.numbers.start() == draw.numbers.end() {
            bytes.extend(drawn_times::encoded(&profile, &origins, &mut random));
        }
        let level = if draw.is_tight { Compression::default() } else { Compression::none() };
        let mut packer = GzEncoder::new(Vec::new(), level);
        let packed = packer.write_all(&bytes).and_then(|()| packer.finish());
        let path = stored_path(&profile, folder, draw.numbers.clone());
        fs::write(path, packed.expect("memory")).expect("room for the profile");
    }

    /// With only the entries that the samples use.
    fn with_tables(&self, mut samples: Vec<Sample>) -> Profile {
        let all = &self.tables;
        let (mut strings, mut mappings) =
            (Renumbering::of(&all.strings), Renumbering::of(&all.mappings));
        let (mut locations, mut functions) =
            (Renumbering::of(&all.locations), Renumbering::of(&all.functions));
        strings.string(0);
        for sample in &mut samples {
            sample.location_ids.iter_mut().for_each(|id| *id = locations.id(*id));
            for label in &mut sample.labels {
                (label.key, label.text) = (strings.string(label.key), strings.string(label.text));
            }
        }
        let location = |(id, old): (u64, usize)| {
            let it = &all.locations[old];
            let line = |it: &Line| Line { function_id: functions.id(it.function_id), ..*it };
            let lines = it.lines.iter().map(line).collect();
            let mapping_id = if it.mapping_id == 0 { 0 } else { mappings.id(it.mapping_id) };
            Location { id, mapping_id, lines, ..*it }
        };
        let locations = (1..).zip(locations.old).map(location).collect();
        let function = |(id, old): (u64, usize)| {
            let it = &all.functions[old];
            let [name, system_name, filename] =
                [it.name, it.system_name, it.filename].map(|it| strings.string(it));
            Function { id, name, system_name, filename, ..*it }
        };
        let functions = (1..).zip(functions.old).map(function).collect();
        let mapping = |(id, old): (u64, usize)| {
            let it = &all.mappings[old];
            let [filename, build_id] = [it.filename, it.build_id].map(|it| strings.string(it));
            Mapping { id, filename, build_id, ..*it }
        };
        let mappings = (1..).zip(mappings.old).map(mapping).collect();
        let mut value_type = |it: &ValueType| ValueType {
            kind: strings.string(it.kind),
            unit: strings.string(it.unit),
        };
        Profile {
            sample_types: all.sample_types.iter().map(&mut value_type).collect(),
            period_type: all.period_type.as_ref().map(value_type),
            default_sample_type: strings.string(all.default_sample_type),
            strings: strings.old.iter().map(|&old| all.strings[old].clone()).collect(),
            samples,
            mappings,
            locations,
            functions,
            ..Profile::default()
        }
    }
}

/// A profile does not count the samples of waits. So their lightest stacks are taken to have one, as
/// large a share of them as of the CPU's, and the others share the rest by their time.
fn set_rates(stacks: &mut [Stack]) {
    let (mut of_cpu, mut of_waits): (Vec<_>, Vec<_>) = (stacks.iter_mut())
        .filter(|it| it.group.1 != Kind::Steady)
        .partition(|it| it.group.1 == Kind::Cpu);
    let ticks = of_cpu.iter().map(|it| it.values[0]).sum::<i64>() as f64;
    let of_a_sample = f64::from(HERTZ) / ticks;
    for stack in &mut of_cpu {
        (stack.rate, stack.is_seen_once) =
            (stack.values[0] as f64 * of_a_sample, stack.values[0] == 1);
    }
    let seen_once =
        of_cpu.iter().filter(|it| it.is_seen_once).count() * of_waits.len() / of_cpu.len();
    of_waits.sort_by_key(|it| it.values[2]);
    let (light, heavy) = of_waits.split_at_mut(seen_once);
    light.iter_mut().for_each(|stack| (stack.rate, stack.is_seen_once) = (of_a_sample, true));
    let time = heavy.iter().map(|it| it.values[2]).sum::<i64>() as f64;
    let rest = (ticks * WAITS_FOR_A_TICK - seen_once as f64) * of_a_sample;
    heavy.iter_mut().for_each(|stack| stack.rate = stack.values[2] as f64 / time * rest);
}

fn poisson(mean: f64, random: &mut Rng) -> i64 {
    if mean > 30.0 {
        let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        return (mean + normal * mean.sqrt()).round().max(0.0) as i64;
    }
    let (least, mut product) = ((-mean).exp(), 1.0);
    let goes_on = |_: &i64| {
        product *= random.f64();
        product > least
    };
    (0..).take_while(goes_on).count() as i64
}
