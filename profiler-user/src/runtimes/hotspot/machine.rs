//! One running JVM: its layouts, and where it has put its code.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{BlobLayout, MethodLayout};
use super::tables::{Member, Tables};
use crate::capture::ReadMemory;
use crate::model::limits;
use crate::walkers::hotspot::abi::{CodeCache, MOST_HEAPS, MethodOffsets};

/// An agent's first request for any capability sets both. Recent releases set the second from the start.
const MAY_REDEFINE: [&str; 2] =
    ["JvmtiExport::_can_walk_any_space", "JvmtiExport::_can_hotswap_or_post_breakpoint"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// The JDK's, such as 21.
    pub major_version: u64,
    pub release: String,
    pub blobs: BlobLayout,
    pub methods: MethodLayout,
    pub code_cache: Range<u64>,
    /// The start of each heap and of its segment map, lowest first.
    pub heaps: Vec<[u64; 2]>,
    pub log2_segment_bytes: u32,
    pub interpreter: Range<u64>,
    /// The interpreter's queue of code and that queue's length, which shrinks late in start-up.
    pub interpreter_bytes: (u64, Member),
    /// Where Java code returns to the native code that called it.
    pub call_stub_return: u64,
    /// The address of a count that grows whenever classes may have been unloaded.
    pub unloadings: u64,
    /// The address of a flag that is set for good when an agent first asks for any capability.
    pub may_redefine: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NoMachine {
    /// It has not yet generated its interpreter, and may never.
    Starting,
    /// Its tables lack this.
    Lacks(String),
}

impl From<String> for NoMachine {
    fn from(name: String) -> Self {
        Self::Lacks(name)
    }
}

struct Globals<'a, M>(&'a M, &'a Tables);

impl<M: ReadMemory> Globals<'_, M> {
    /// A member that is not 0 once the JVM has started.
    fn at(&self, names: &[&str], address: u64) -> Result<u64, NoMachine> {
        self.1.member(names)?.of(self.0, address).filter(|&it| it != 0).ok_or(NoMachine::Starting)
    }

    fn get(&self, name: &str) -> Result<u64, NoMachine> {
        self.at(&[name], 0)
    }

    /// JDK 8 has one.
    fn heaps(&self) -> Result<Vec<u64>, NoMachine> {
        if self.1.member(&["CodeCache::_heap"]).is_ok() {
            return Ok(vec![self.get("CodeCache::_heap")?]);
        }
        let array = self.get("CodeCache::_heaps")?;
        let count = self.at(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"], array)?;
        let data = self.at(&["GrowableArray<int>::_data"], array)?;
        let heaps = (0..count).map(|index| self.0.get(data.wrapping_add(index * 8)));
        let heaps = (count <= MOST_HEAPS as u64).then(|| heaps.collect::<Option<_>>());
        heaps.ok_or(format!("room for {count} code heaps"))?.ok_or(NoMachine::Starting)
    }

    /// What a heap has reserved for its code or its segment map.
    fn space(&self, name: &str, heap: u64) -> Result<Range<u64>, NoMachine> {
        let space = heap.wrapping_add(self.1.member(&[name])?.offset);
        let bound = |name| self.at(&[name], space);
        Ok(bound("VirtualSpace::_low_boundary")?..bound("VirtualSpace::_high_boundary")?)
    }

    /// The address of a counter that `jstat` would show. `-XX:-UsePerfData` turns them off.
    fn counter(&self, wanted: &str) -> Option<u64> {
        let at = |name: &str, base: u64| Some(base.wrapping_add(self.at(&[name], base).ok()?));
        let prologue = self.get("PerfMemory::_prologue").ok()?;
        let count = self.at(&["PerfDataPrologue::num_entries"], prologue).ok()?;
        let first = at("PerfDataPrologue::entry_offset", prologue);
        let entries = std::iter::successors(first, |&it| at("PerfDataEntry::entry_length", it));
        let name = |entry| self.0.identifier(at("PerfDataEntry::name_offset", entry)?);
        let mut entries = entries.take(limits::JVM_TABLE_ENTRIES.min(count as usize));
        at("PerfDataEntry::data_offset", entries.find(|&it| name(it).as_deref() == Some(wanted))?)
    }

    /// Classes are unloaded only by a collection that began after their last use.
    fn unloadings(&self) -> Result<u64, NoMachine> {
        let heap = self.get("Universe::_collectedHeap")?;
        if let Some(counter) = self.counter("java.cls.unloadedClasses") {
            return Ok(counter);
        }
        // This is set only where that collector runs, and it does not count its collections.
        if self.get("ShenandoahHeapRegion::RegionSizeBytes").is_ok() {
            return Err(NoMachine::Lacks("the counters that -XX:-UsePerfData turns off".into()));
        }
        Ok(heap.wrapping_add(self.1.member(&["CollectedHeap::_total_collections"])?.offset))
    }
}

impl Machine {
    /// `Err` if the tables do not say where to look.
    pub fn has_started(memory: &impl ReadMemory, tables: &Tables) -> Result<bool, ()> {
        let queue = tables.member(&["AbstractInterpreter::_code"]).map_err(drop)?;
        Ok(Some(queue).filter(|it| it.offset != 0).and_then(|it| it.of(memory, 0)).ok_or(())? != 0)
    }

    pub fn read(memory: &impl ReadMemory, tables: &Tables) -> Result<Self, NoMachine> {
        let globals = Globals(memory, tables);
        let queue = globals.get("AbstractInterpreter::_code")?;
        let interpreter = globals.at(&["StubQueue::_stub_buffer"], queue)?;
        let limit = globals.at(&["StubQueue::_buffer_limit"], queue)?;
        let (mut heaps, mut end, mut shift) = (Vec::new(), 0, 0);
        for heap in globals.heaps()? {
            let code = globals.space("CodeHeap::_memory", heap)?;
            heaps.push([code.start, globals.space("CodeHeap::_segmap", heap)?.start]);
            shift = globals.at(&["CodeHeap::_log2_segment_size"], heap)?;
            end = code.end.max(end);
        }
        heaps.sort_unstable();
        let release = globals.get("Abstract_VM_Version::_s_vm_release")?;
        Ok(Self {
            // JDK 8 gives the version of its HotSpot, which is 25.
            major_version: match tables.member(&["CodeCache::_heap"]) {
                Ok(_) => 8,
                Err(_) => globals.get("Abstract_VM_Version::_vm_major_version")?,
            },
            release: memory.identifier(release).unwrap_or_default(),
            blobs: BlobLayout::of(tables)?,
            methods: MethodLayout::of(tables)?,
            code_cache: heaps.first().map_or(end, |[start, _]| *start)..end,
            heaps,
            log2_segment_bytes: (shift % 32) as u32,
            interpreter: interpreter..interpreter.saturating_add(limit),
            interpreter_bytes: (queue, tables.member(&["StubQueue::_buffer_limit"])?),
            call_stub_return: globals.get("StubRoutines::_call_stub_return_address")?,
            unloadings: globals.unloadings()?,
            // A JVM that was built without JVMTI has no such flag, and nothing is read at 0.
            may_redefine: tables.member(&MAY_REDEFINE).map_or(0, |flag| flag.offset),
        })
    }

    /// Whether the address is in a blob that has to be looked up.
    pub fn is_in_blob(&self, address: u64) -> bool {
        self.code_cache.contains(&address)
            && !self.interpreter.contains(&address)
            && address != self.call_stub_return
    }

    pub fn compile_id_offset(&self) -> u64 {
        self.blobs.block_bytes.wrapping_add(self.blobs.compile_id.offset)
    }

    /// The walker's settings.
    pub fn settings(&self) -> Vec<u8> {
        let length = |range: &Range<u64>| range.end.saturating_sub(range.start) as u32;
        let MethodLayout { body, pool, name, class, .. } = self.methods;
        let [body, pool, name, class] = [body, pool, name, class].map(|it| it.offset as u8);
        let settings = CodeCache {
            unloadings: self.unloadings,
            may_redefine: self.may_redefine,
            start: self.code_cache.start,
            bytes: length(&self.code_cache),
            interpreter: self.interpreter.start,
            interpreter_bytes: length(&self.interpreter),
            heaps: std::array::from_fn(|it| self.heaps.get(it).copied().unwrap_or([u64::MAX; 2])),
            log2_segment_bytes: self.log2_segment_bytes as u16,
            compile_id_offset: self.compile_id_offset() as u16,
            method: MethodOffsets { body, pool, name, class },
        };
        bytemuck::bytes_of(&settings).to_vec()
    }
}
