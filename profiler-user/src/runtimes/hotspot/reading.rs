//! A worker's part: what is asked about a JVM, and the answers.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::blobs::{BlobId, BlobReader, Step};
use super::machine::{Machine, NoMachine};
use super::methods::Method;
use super::tables::Tables;
use super::walk::Need;
use crate::capture::{CachedMemory, ReadMemory};
use crate::kernel::now;
use crate::model::{Name, SharedNames, Time, Unnamed, limits};

/// A JVM that is starting is looked at this often, so that its first Java code is not missed.
const POLL: Duration = Duration::from_millis(4);
const POLLS: usize = 25;

#[derive(Serialize, Deserialize)]
pub enum JvmQuestion {
    Machine { symbols: Vec<u64>, is_new: bool },
    Code(Box<Machine>, Wanted),
}

#[derive(Serialize, Deserialize)]
pub enum JvmReading {
    Machine(Result<Box<Machine>, NoMachine>),
    Code(Reading),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Wanted {
    pub addresses: BTreeSet<u64>,
    methods: BTreeSet<u64>,
    /// These only have to be seen again.
    blobs: HashSet<BlobId>,
}

impl Wanted {
    pub(super) fn add(&mut self, need: Need) {
        let (wanted, address) = match need {
            Need::Address(address) => (&mut self.addresses, address),
            Need::Method(address) => (&mut self.methods, address),
            Need::Blob(blob) => return self.blobs.extend([blob]),
        };
        if wanted.len() < limits::JVM_QUERY_ADDRESSES {
            wanted.insert(address);
        }
    }
}

/// When something was read, and what the JVM said of itself after that.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moment {
    pub began: Time,
    pub ended: Time,
    pub unloadings: u32,
    pub may_redefine: bool,
}

/// What is past the limit on an answer is left out, and has to be asked for again.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reading {
    pub moment: Moment,
    pub interpreter_bytes: u64,
    pub addresses: Vec<(u64, Option<(BlobId, Step)>)>,
    /// One for each address.
    pub names: SharedNames,
    pub methods: Vec<(u64, Option<Method>)>,
    pub blobs: Vec<(BlobId, bool)>,
}

impl JvmQuestion {
    pub fn read(self, memory: &impl ReadMemory) -> Option<JvmReading> {
        match self {
            Self::Machine { symbols, is_new } => {
                let machine = read_machine(memory, &symbols, if is_new { POLLS } else { 0 });
                Some(JvmReading::Machine(machine.map(Box::new)))
            }
            Self::Code(machine, wanted) => {
                read_code(memory, &machine, wanted).map(JvmReading::Code)
            }
        }
    }
}

pub fn read_machine(
    memory: &impl ReadMemory,
    symbols: &[u64],
    mut polls: usize,
) -> Result<Machine, NoMachine> {
    let tables = || Tables::read(&CachedMemory::new(memory), symbols).ok_or(NoMachine::Starting);
    let machine = |tables: &Tables| Machine::read(&CachedMemory::new(memory), tables);
    // Until the library's constructors are through, its tables are empty or half filled. Those that
    // are read after the JVM has made an interpreter are whole.
    let mut early = tables();
    loop {
        let started = early.as_ref().ok().map(|it| Machine::has_started(memory, it));
        match started {
            Some(Ok(true)) => match tables().and_then(|it| machine(&it)) {
                Err(NoMachine::Starting) => {}
                settled => return settled,
            },
            Some(Ok(false)) => {}
            _ if polls == 0 => return early.and_then(|it| machine(&it)),
            _ => early = tables(),
        }
        polls = polls.checked_sub(1).ok_or(NoMachine::Starting)?;
        std::thread::sleep(POLL);
    }
}

/// `None` if the process is gone.
pub fn read_code(memory: &impl ReadMemory, machine: &Machine, wanted: Wanted) -> Option<Reading> {
    let began = now();
    // Each blob is known before any of it is read, and checked after, so none is mixed with the next
    // one in its place.
    let segment_maps = CachedMemory::new(memory);
    let find =
        |&address: &u64| (address, BlobId::around((memory, &segment_maps), machine, address));
    let found: Vec<_> = wanted.addresses.iter().map(find).collect();
    let cached = CachedMemory::new(memory);
    let mut reader = BlobReader { memory: &cached, machine, methods: HashMap::default(), bytes: 0 };
    let has_room = |bytes| bytes < limits::JVM_ANSWER_BYTES && !cached.is_spent();
    let methods = wanted.methods.into_iter().map_while(|address| {
        has_room(reader.bytes).then(|| (address, reader.method(address).cloned()))
    });
    let methods = methods.collect();
    let described = found.into_iter().map_while(|(address, blob)| {
        has_room(reader.bytes)
            .then(|| (address, blob.and_then(|it| Some((it, reader.describe(it, address)?)))))
    });
    let described: Vec<_> = described.collect();

    let mut is_there = HashMap::default();
    let mut check = |blob: BlobId| {
        *is_there
            .entry(blob)
            .or_insert_with(|| BlobId::at(memory, machine, blob.block) == Some(blob))
    };
    let blobs = wanted.blobs.into_iter().map(|blob| (blob, check(blob))).collect();
    let (addresses, names): (_, Vec<Name>) = described
        .into_iter()
        .map(|(address, found)| {
            match found.filter(|&(blob, _)| check(blob) && is_loaded(memory, machine, blob)) {
                Some((blob, (lines, step))) => ((address, Some((blob, step))), Ok(lines)),
                None => ((address, None), Err(Unnamed::Unconfirmed)),
            }
        })
        .unzip();
    let (queue, length) = machine.interpreter_bytes;
    let interpreter_bytes = length.of(memory, queue)?;
    let unloadings = memory.get(machine.unloadings)?;
    let may_redefine = memory.get::<u8>(machine.may_redefine).is_some_and(|flag| flag != 0);
    let moment = Moment { began, ended: now(), unloadings, may_redefine };
    Some(Reading { moment, interpreter_bytes, addresses, names: names.into(), methods, blobs })
}

/// Before JDK 20, the code of an unloaded class stays a while, and points to methods that are freed.
fn is_loaded(memory: &impl ReadMemory, machine: &Machine, blob: BlobId) -> bool {
    let layout = &machine.blobs;
    let blob = blob.block.wrapping_add(layout.block_bytes);
    let name = || memory.get::<[u8; 7]>(layout.name.of(memory, blob)?);
    layout.method.of(memory, blob) != Some(0)
        || name().is_some_and(|name| ![b"nmethod", b"native "].contains(&&name))
}
