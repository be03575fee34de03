//! A worker's part: what is asked about an isolate, and the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::code::Compiled;
use super::functions::{FunctionId, Script, Scripts, Shared};
use super::heap::{Heap, Object};
use super::known::Need;
use super::layout::Layout;
use crate::capture::{CachedMemory, ReadMemory};
use crate::kernel::now;
use crate::model::{Time, limits};

/// A collection that moves objects is over by the last try.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(3), Duration::from_millis(20)];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Wanted {
    pub root_register: u64,
    /// The root that has the scripts, once it has been found.
    pub scripts_root: Option<u64>,
    /// With where each one's script was.
    pub functions: BTreeMap<FunctionId, u64>,
    pub addresses: BTreeSet<u64>,
    /// The starts of code that has to be seen again.
    pub compilations: BTreeSet<u64>,
    pub known_scripts: BTreeSet<u64>,
}

impl Wanted {
    pub(super) fn add(&mut self, need: Need) {
        match need {
            Need::Function => {}
            Need::Code(address) => _ = self.addresses.insert(address),
            Need::Compilation(start) => _ = self.compilations.insert(start),
        }
    }

    pub fn has_new_code(&self) -> bool {
        !self.functions.is_empty() || !self.addresses.is_empty()
    }
}

/// What could not be read is left out.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub scripts_root: Option<u64>,
    pub scripts: BTreeMap<u64, Script>,
    pub functions: BTreeMap<FunctionId, Shared>,
    pub code: Vec<Compiled>,
    /// By start, the number of the compilation that is there now.
    pub compilations: Vec<(u64, Option<u32>)>,
    pub began: Time,
    pub ended: Time,
    /// Something was left out for want of room, and can be asked for again.
    pub is_cut: bool,
}

/// Tries again while a function is missing, since a collection may be under way.
pub fn read_patiently(memory: &impl ReadMemory, layout: &Layout, wanted: &Wanted) -> Reading {
    let mut reading = Reading::default();
    for pause in PAUSES {
        std::thread::sleep(pause);
        reading = read_twice(memory, layout, wanted);
        if reading.is_cut || wanted.functions.keys().all(|id| reading.functions.contains_key(id)) {
            break;
        }
    }
    reading
}

/// An object can move between the reading of a pointer and of what it points to. Only what is the
/// same both times counts.
pub fn read_twice(memory: &impl ReadMemory, layout: &Layout, wanted: &Wanted) -> Reading {
    let began = now();
    let mut first = read(memory, layout, wanted);
    let second = read(memory, layout, wanted);
    first.scripts.retain(|id, it| second.scripts.get(id) == Some(it));
    let has_script =
        |id: u64| wanted.known_scripts.contains(&id) || first.scripts.contains_key(&id);
    first.functions.retain(|id, it| has_script(id.script) && second.functions.get(id) == Some(it));
    first.code.retain(|it| second.code.contains(it));
    let heap = Heap { memory, layout };
    let compilations = wanted.compilations.iter().map(|&start| (start, heap.compilation_at(start)));
    Reading { compilations: compilations.collect(), began, ended: now(), ..first }
}

struct Reader<'a, M> {
    /// Sources are long, and are read past the cache.
    uncached: Heap<'a, M>,
    heap: Heap<'a, CachedMemory<'a, M>>,
    wanted: &'a Wanted,
    reading: Reading,
    bytes: usize,
}

fn read(memory: &impl ReadMemory, layout: &Layout, wanted: &Wanted) -> Reading {
    let cached = CachedMemory::new(memory);
    let heap = Heap { memory: &cached, layout };
    let scripts_root = wanted.scripts_root.or_else(|| heap.find_scripts(wanted.root_register));
    let reading = Reading { scripts_root, ..Reading::default() };
    let scripts_root = scripts_root.filter(|_| wanted.has_new_code());
    let Some(scripts) = scripts_root.and_then(|it| heap.scripts(it, limits::V8_SCRIPTS)) else {
        return reading;
    };
    let mut reader = Reader { uncached: Heap { memory, layout }, heap, wanted, reading, bytes: 0 };
    for (&id, &hint) in &wanted.functions {
        if reader.has_room()
            && let Some(script) = reader.heap.script(&scripts, id.script, hint)
        {
            reader.function(id, script);
        }
    }
    for &address in &wanted.addresses {
        if !reader.reading.code.last().is_some_and(|it| it.covers(address)) && reader.has_room() {
            reader.code(&scripts, address);
        }
    }
    reader.reading
}

impl<M: ReadMemory> Reader<'_, M> {
    fn has_room(&mut self) -> bool {
        self.reading.is_cut |= self.bytes > limits::V8_ANSWER_BYTES || self.heap.memory.is_spent();
        !self.reading.is_cut
    }

    fn function(&mut self, id: FunctionId, script: Object) -> Option<()> {
        if !self.wanted.known_scripts.contains(&id.script)
            && !self.reading.scripts.contains_key(&id.script)
        {
            let read = self.uncached.read_script(script)?;
            self.bytes += read.bytes().max(read.lines.units() / 16);
            self.reading.scripts.insert(id.script, read);
        }
        if !self.reading.functions.contains_key(&id) {
            let shared = self.heap.read_shared(script, id.literal)?;
            self.bytes += shared.name.len() + size_of_val(shared.positions.as_slice());
            self.reading.functions.insert(id, shared);
        }
        Some(())
    }

    fn code(&mut self, scripts: &Scripts, address: u64) -> Option<()> {
        let mut met = Vec::new();
        let identify =
            |shared| self.heap.identify(scripts, shared).inspect(|&it| met.push(it)).map(|it| it.0);
        let code = self.heap.code_around(address, identify)?;
        for (id, script) in met {
            self.has_room().then_some(())?;
            self.function(id, script);
        }
        self.bytes += 2 * code.instructions.len();
        self.reading.code.push(code);
        Some(())
    }
}
