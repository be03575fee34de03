//! Reads and checks a pprof file, which may come from anywhere.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use foldhash::HashMap;
use prost::Message;

use super::fields::Fields;
use super::parsed::{Location, Measure, Parsed, Sample};
use super::{Facts, Parties, Party, Profile, folded, moments, proto};
use crate::model::{Address, limits};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MOST_COLUMNS: usize = 64;
const MOST_LABELS: usize = 1024;
const MOST_LINES: usize = 1024;
const MOST_COMMENTS: usize = 4096;
/// The numbers of these fields of a [`proto::Sample`].
const WAKER: u64 = 1000;
const HOLDER: u64 = 1001;

/// Positions by id.
enum Ids {
    /// From 1 with no gaps, as nearly every writer has them.
    Dense(u64),
    Sparse(HashMap<u64, u32>),
}

impl Ids {
    fn of(ids: impl ExactSizeIterator<Item = u64> + Clone, what: &str) -> Result<Self> {
        let count = ids.len();
        if ids.clone().eq(1..=count as u64) {
            return Ok(Self::Dense(count as u64));
        }
        let positions: HashMap<_, _> = ids.zip(0..).collect();
        ensure!(positions.len() == count, "two {what}s have one id");
        ensure!(!positions.contains_key(&0), "a {what} has no id");
        Ok(Self::Sparse(positions))
    }

    #[inline]
    fn position(&self, id: u64) -> Option<u32> {
        match self {
            Self::Dense(count) => (1..=*count).contains(&id).then(|| id as u32 - 1),
            Self::Sparse(positions) => positions.get(&id).copied(),
        }
    }
}

/// A profile that would take more than this many bytes of memory.
#[derive(Debug, thiserror::Error)]
#[error("it would take more than {} MiB of memory, which is all that one file may have here", .0 >> 20)]
pub struct TooCostly(pub usize);

/// What each thing costs at most, here and when it is added to a sum. Two bytes of a file can be an
/// entry, and a thousand entries can be packed into those.
pub(super) const ENTRY_BYTES: usize = 256;
const SMALL_ENTRY_BYTES: usize = 64;
pub(super) const NUMBER_BYTES: usize = 16;

/// The memory that a profile may take, and how much of it is left.
pub(super) struct MemoryBudget {
    all: usize,
    left: usize,
}

impl MemoryBudget {
    fn new(all: usize) -> Self {
        Self { all, left: all }
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> Result<()> {
        self.left = self.left.checked_sub(bytes).ok_or(TooCostly(self.all))?;
        Ok(())
    }
}

impl Parsed {
    /// Gzipped or not. Refuses a profile that unpacks to more than `most_bytes`.
    pub fn read(file: &[u8], most_bytes: u64) -> Result<Self> {
        Self::read_within(file, most_bytes, limits::PROFILE_MEMORY)
    }

    /// As [`Self::read`], and fails with [`TooCostly`] before it takes more than `memory`.
    pub fn read_within(file: &[u8], most_bytes: u64, memory: usize) -> Result<Self> {
        let (mut unpacked, mut budget) = (Vec::new(), MemoryBudget::new(memory));
        let mut bytes = file;
        if file.starts_with(&GZIP_MAGIC) {
            // A vector that grows may have twice the room that it uses.
            let most = most_bytes.min(memory as u64 / 2);
            let unpacking = MultiGzDecoder::new(file).take(most + 1).read_to_end(&mut unpacked);
            unpacking.context("it is cut short or corrupt")?;
            bytes = &unpacked;
        }
        ensure!(bytes.len() as u64 <= most_bytes, "it has more than {most_bytes} bytes, unpacked");
        budget.take(2 * bytes.len())?;
        ensure!(!bytes.is_empty(), "it is empty");
        let left = budget.left;
        Self::decode(bytes, budget).or_else(|error| match error.is::<TooCostly>() {
            true => Err(error),
            false if !folded::is_text(bytes) => {
                Err(error.context("it is not a valid pprof profile"))
            }
            false => folded::read(bytes, MemoryBudget { all: memory, left })
                .context("it is neither a pprof profile nor folded stacks"),
        })
    }

    /// For bytes that can only be pprof, and are not packed.
    pub(super) fn read_pprof_within(bytes: &[u8], memory: usize) -> Result<Self> {
        Self::decode(bytes, MemoryBudget::new(memory))
    }

    /// A profile of our own, which can fail only by its size.
    pub fn of(profile: &Profile) -> Result<Self> {
        Self::decode(&profile.encode_to_vec(), MemoryBudget::new(usize::MAX))
    }

    fn decode(bytes: &[u8], mut budget: MemoryBudget) -> Result<Self> {
        let mut parsed = Self::default();
        let (mut samples, mut locations) = (Vec::new(), Vec::new());
        let mut head = Profile::default();
        let (mut fields, mut dropped, mut kept) = (Fields(bytes), 0, 0);
        while let Some((number, field)) = fields.next()? {
            // A byte that is not UTF-8 becomes three.
            budget.take(if number == 6 {
                SMALL_ENTRY_BYTES + 3 * field.bytes()?.len()
            } else {
                ENTRY_BYTES
            })?;
            match number {
                1 => head.sample_type.push(Message::decode(field.bytes()?)?),
                2 => samples.push(field.bytes()?),
                3 => parsed.mappings.push(Message::decode(field.bytes()?)?),
                4 => locations.push(field.bytes()?),
                5 => parsed.functions.push(Message::decode(field.bytes()?)?),
                6 => _ = parsed.strings.push(field.bytes()?),
                7 => dropped = field.number()?.cast_signed(),
                8 => kept = field.number()?.cast_signed(),
                9 => parsed.start = field.number()?.cast_signed().max(0),
                10 => parsed.duration = field.number()?.cast_signed().max(0),
                11 => head.period_type = Some(Message::decode(field.bytes()?)?),
                12 => parsed.period = field.number()?.cast_signed(),
                13 => field.each(|comment| {
                    head.comment.push(comment.cast_signed());
                    budget.take(NUMBER_BYTES)
                })?,
                14 => head.default_sample_type = field.number()?.cast_signed(),
                // Another tool may have a field of its own with this number.
                1000 => {
                    budget
                        .take(field.bytes().map_or(0, <[u8]>::len).saturating_mul(NUMBER_BYTES))?;
                    head.own = field.bytes().ok().and_then(|it| Message::decode(it).ok());
                }
                _ => {}
            }
        }
        // Many comments may stand for one long string.
        for &comment in head.comment.iter().take(MOST_COMMENTS) {
            budget.take(parsed.string(comment).len())?;
        }
        let parties = head.own.as_mut().map(|own| std::mem::take(&mut own.parties));
        parsed.take_head(&head)?;
        let ids = parsed.take_locations(&locations, &mut budget)?;
        parsed.take_parties(&parties.unwrap_or_default(), &ids, &mut budget)?;
        parsed.take_samples(&samples, &ids, &mut budget)?;
        parsed.check_strings()?;
        parsed.drop_frames(dropped, kept)?;
        parsed.use_smallest_units();
        let times = head.own.map(|own| own.times).filter(|_| parsed.start > 0).unwrap_or_default();
        budget.take(moments::unpacked_size(times.iter().map(|it| it.len()).sum()))?;
        parsed.set_moments(moments::unpack(&times, parsed.rows()));
        Ok(parsed)
    }

    fn take_head(&mut self, head: &Profile) -> Result<()> {
        ensure!(self.strings.get(0) == Some(""), "it has no string table");
        ensure!((1..=MOST_COLUMNS).contains(&head.sample_type.len()), "it has no sample type");
        let string = |index| self.strings.get(index).context("a string is missing");
        let measure = |of: &proto::ValueType| Ok(Measure::new(string(of.kind)?, string(of.unit)?));
        self.columns = head.sample_type.iter().map(measure).collect::<Result<_>>()?;
        self.period_measure =
            head.period_type.as_ref().map(measure).transpose()?.unwrap_or_default();
        let comments = head.comment.iter().take(MOST_COMMENTS);
        let comments: Vec<_> = comments.map(|&at| string(at)).collect::<Result<_>>()?;
        self.facts = Facts::read(comments.into_iter(), head.own.clone().unwrap_or_default());
        let preferred = string(head.default_sample_type)?;
        let shown = self.columns.iter().position(|column| column.kind == preferred);
        self.shown = shown.unwrap_or(self.columns.len() - 1);
        Ok(())
    }

    fn take_locations(&mut self, locations: &[&[u8]], budget: &mut MemoryBudget) -> Result<Ids> {
        let mappings = Ids::of(self.mappings.iter().map(|mapping| mapping.id), "mapping")?;
        let functions = Ids::of(self.functions.iter().map(|function| function.id), "function")?;
        let mut ids = Vec::with_capacity(locations.len());
        self.locations.reserve(locations.len());
        self.lines.reserve(locations.len());
        for bytes in locations {
            let (mut id, mut mapping_id, mut address, first) = (0, 0, 0, self.lines.len());
            let (mut fields, mut function_start) = (Fields(bytes), 0);
            while let Some((number, field)) = fields.next()? {
                match number {
                    1000 => function_start = field.number()?,
                    1 => id = field.number()?,
                    2 => mapping_id = field.number()?,
                    3 => address = field.number()?,
                    4 => {
                        let line = proto::Line::decode(field.bytes()?)?;
                        let function = functions.position(line.function_id);
                        self.lines.push((function.context("a function is missing")?, line.line));
                        budget.take(SMALL_ENTRY_BYTES)?;
                    }
                    _ => {}
                }
            }
            ensure!(self.lines.len() - first <= MOST_LINES, "a location has too many lines");
            self.locations.push(Location {
                // pprof too takes an id that no mapping has for none.
                mapping: mappings.position(mapping_id),
                address: Address(address),
                function_start,
                lines: first as u32..self.lines.len() as u32,
            });
            ids.push(id);
        }
        Ids::of(ids.into_iter(), "location")
    }

    #[inline]
    fn take_frame(&mut self, id: u64, ids: &Ids, budget: &mut MemoryBudget) -> Result<()> {
        let location = ids.position(id).context("a location is missing")?;
        self.stacks.push(location);
        budget.take(NUMBER_BYTES * self.locations[location as usize].lines.len().max(1))
    }

    fn take_parties(&mut self, all: &[Bytes], ids: &Ids, budget: &mut MemoryBudget) -> Result<()> {
        for bytes in all {
            budget.take(ENTRY_BYTES)?;
            let (first, mut fields) = (self.stacks.len() as u32, Fields(bytes));
            while let Some((number, field)) = fields.next()? {
                if number == 1 {
                    field.each(|id| self.take_frame(id, ids, budget))?;
                }
            }
            let (labels, _) = decode_labels(bytes, budget)?;
            self.parties.push(Party { labels, stack: first..self.stacks.len() as u32 });
        }
        Ok(())
    }

    fn take_samples(
        &mut self,
        samples: &[&[u8]],
        ids: &Ids,
        budget: &mut MemoryBudget,
    ) -> Result<()> {
        let mut sets = HashMap::<&[u8], u32>::default();
        for bytes in samples {
            let (first, first_value) = (self.stacks.len(), self.values.len());
            let (bytes, parties) = self.split_off_parties(bytes);
            let mut fields = Fields(bytes);
            // From the first label to the end.
            let (mut labels, mut rest) = (&[][..], fields.0);
            let mut known = None;
            while let Some((number, field)) = fields.next()? {
                match number {
                    1 => field.each(|id| self.take_frame(id, ids, budget))?,
                    2 => field.each(|value| {
                        self.values.push(value.cast_signed());
                        budget.take(NUMBER_BYTES)
                    })?,
                    3 if labels.is_empty() => {
                        labels = rest;
                        known = sets.get(labels).copied();
                        if known.is_some() {
                            break;
                        }
                    }
                    _ => {}
                }
                rest = fields.0;
            }
            let values = self.values.len() - first_value;
            ensure!(values == self.columns.len(), "a sample has {values} values");
            let label_set = match known.or_else(|| sets.get(labels).copied()) {
                Some(known) => known,
                None => {
                    let (set, has_only_labels) = decode_labels(labels, budget)?;
                    self.label_sets.push(set);
                    let position = self.label_sets.len() as u32 - 1;
                    sets.extend(has_only_labels.then_some((labels, position)));
                    position
                }
            };
            let stack = first as u32..self.stacks.len() as u32;
            self.samples.push(Sample { label_set, parties, stack, row: self.samples.len() as u32 });
        }
        Ok(())
    }

    /// Ours follow the labels, which are looked up by their bytes and would differ with each party.
    fn split_off_parties<'a>(&self, sample: &'a [u8]) -> (&'a [u8], Parties) {
        let (mut fields, mut parties, mut end) = (Fields(sample), Parties::default(), sample.len());
        while !self.parties.is_empty() {
            let left = fields.0.len();
            let (party, field) = match fields.next() {
                Ok(Some((WAKER, field))) => (&mut parties.waker, field),
                Ok(Some((HOLDER, field))) => (&mut parties.holder, field),
                Ok(Some(_)) => {
                    end = sample.len();
                    continue;
                }
                _ => break,
            };
            let number = field.number().ok().filter(|&it| it <= self.parties.len() as u64);
            (*party, end) = (number.unwrap_or(0) as u32, end.min(sample.len() - left));
        }
        (&sample[..end], parties)
    }

    fn check_strings(&self) -> Result<()> {
        let mappings = self.mappings.iter().flat_map(|it| [it.filename, it.build_id]);
        let functions = self.functions.iter().flat_map(|it| [it.name, it.system_name, it.filename]);
        let sets = self.label_sets.iter().chain(self.parties.iter().map(|it| &it.labels));
        let labels = sets.flatten().flat_map(|it| [it.key, it.str, it.num_unit]);
        let known = 0..self.strings.len() as i64;
        let mut all = mappings.chain(functions).chain(labels);
        ensure!(all.all(|index| known.contains(&index)), "a string is missing");
        Ok(())
    }
}

fn decode_labels(bytes: &[u8], budget: &mut MemoryBudget) -> Result<(Vec<proto::Label>, bool)> {
    let (mut labels, mut has_only_labels, mut fields) = (Vec::new(), true, Fields(bytes));
    while let Some((number, field)) = fields.next()? {
        has_only_labels &= number == 3;
        if number == 3 {
            let label = proto::Label::decode(field.bytes()?)?;
            // Go writes an empty text so, and it is not the number 0, which has a unit.
            labels.extend(((label.str, label.num, label.num_unit) != (0, 0, 0)).then_some(label));
            ensure!(labels.len() <= MOST_LABELS, "a sample has too many labels");
            budget.take(SMALL_ENTRY_BYTES)?;
        }
    }
    Ok((labels, has_only_labels))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::{Merger, example};

    fn example() -> Profile {
        example::profile(5, 10, &[("main;work", "pid=1 comm=a", 3), ("main", "", 2)])
    }

    fn error_of(bytes: &[u8]) -> String {
        format!("{:#}", Parsed::read(bytes, 1 << 20).err().expect("a refusal"))
    }

    /// Ids may be any numbers, in any order.
    #[test]
    fn ids_need_not_be_dense() {
        let mut profile = example();
        profile.location.iter_mut().for_each(|location| location.id <<= 40);
        profile.sample.iter_mut().flat_map(|it| &mut it.location_id).for_each(|id| *id <<= 40);
        profile.location.reverse();
        let mut merger = Merger::default();
        merger.add(&Parsed::of(&profile).unwrap());
        assert_eq!(merger.finish().sample, example().sample);
    }

    /// Protobuf lets a sample's fields come in any order, so labels need not be last.
    #[test]
    fn labels_may_come_first() {
        let mut profile = example();
        let sample = profile.sample.drain(..).next().unwrap();
        let labels = proto::Sample { label: sample.label.clone(), ..proto::Sample::default() };
        let rest = proto::Sample { label: Vec::new(), ..sample };
        let body = [labels.encode_to_vec(), rest.encode_to_vec()].concat();
        let field = [&[0x12, body.len() as u8], &body[..]].concat();
        let bytes = [profile.encode_to_vec(), field.clone(), field].concat();
        let parsed = Parsed::read(&bytes, 1 << 20).unwrap();
        let stacks: Vec<_> = parsed.samples.iter().map(|it| parsed.stack(it).len()).collect();
        assert_eq!(stacks, [2, 2]);
        assert_eq!(parsed.label(&parsed.label_sets[1], "comm"), "a");
    }

    /// A key may have several values, a number may have a unit, and a label of zeros is none.
    #[test]
    fn labels_are_read_as_pprof_reads_them() {
        let mut profile = example::profile(0, 1, &[("main", "tag=a tag=b ms=x wait=x pid=0", 1)]);
        let labels = &mut profile.sample[0].label;
        (labels[2].str, labels[3].str, labels[3].num, labels[3].num_unit) =
            (0, 0, 5, labels[2].key);
        let parsed = Parsed::of(&profile).unwrap();
        let set = &parsed.label_sets[0];
        let values = ["tag", "ms", "wait", "pid"].map(|key| parsed.label(set, key));
        assert_eq!(values, ["a,b", "", "5 ms", "0"]);
        let holds = |condition: &str| parsed.matches(set, &[condition.parse().unwrap()]);
        assert_eq!(
            ["tag=b", "tag=a,b", "tag!=c", "wait=5", "wait=5 ms", "ms="].map(holds),
            [true; 6]
        );
        assert_eq!(["tag!=b", "tag=", "wait=5 s", "ms=0"].map(holds), [false; 4]);
    }

    /// Each way of being broken has its own message.
    #[test]
    fn faults_are_named() {
        let broken = |damage: fn(&mut Profile)| {
            let mut profile = example();
            damage(&mut profile);
            error_of(&profile.encode_to_vec())
        };
        assert!(broken(|it| it.location.clear()).contains("a location is missing"));
        assert!(broken(|it| it.function.clear()).contains("a function is missing"));
        assert!(broken(|it| it.function[0].name = -1).contains("a string is missing"));
        assert!(broken(|it| it.function[0].id = 2).contains("two functions have one id"));
        assert!(broken(|it| it.sample[0].value.push(1)).contains("a sample has 3 values"));
        assert!(broken(|it| it.string_table.push("x".repeat(1 << 20))).contains("more than"));
        assert!(error_of(b"").contains("empty"));
        assert!(error_of(b"\0main;work 3\n").contains("not a valid pprof"));
        let mut gzipped = Vec::new();
        example().write_gzipped(&mut gzipped).unwrap();
        for length in 2..gzipped.len() {
            assert!(error_of(&gzipped[..length]).contains("cut short"), "{length}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Whatever is accepted after damage can be merged, and gives a profile that is valid.
        #[test]
        fn damage_is_refused_or_harmless(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
            let mut bytes = example().encode_to_vec();
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            if let Ok(parsed) = Parsed::read(&bytes, 1 << 20) {
                let mut merger = Merger::default();
                merger.add(&parsed);
                prop_assert!(Parsed::of(&merger.finish()).is_ok());
            }
        }
    }
}
