//! Reads what is at an address of the code cache: which methods, and how to leave their frame.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::layout::Part;
use super::machine::Machine;
use super::methods::{Method, stream};
use super::x86_64::{follows_call, frame_in_body, frame_in_prologue, whole_frame};
use crate::arch::Code;
use crate::arch::x86_64::epilogue;
use crate::capture::ReadMemory;
use crate::model::{
    Claim, ElfAddress, Formula, FrameShape, Function, Line, TraceQuery, TracedFrame, limits,
};
use crate::walkers::hotspot::abi::FREE_SEGMENT;

/// The roots of a virtual thread's stack. The JVM brings frames back from the heap a few at a time.
const VIRTUAL_THREAD: &str = "[virtual thread]";
const PARTLY_MOUNTED: &str = "[virtual thread, callers not mounted]";
const ENTERS_VIRTUAL_THREAD: &str = "jdk.internal.vm.Continuation.enterSpecial";
/// Bytes of code that are read on each side of an address, in a method and in a stub.
const METHOD_WINDOW: u64 = 256;
const STUB_WINDOW: u64 = 2048;
/// An entry for on-stack replacement makes its frame within this many bytes.
const PROLOGUE_BYTES: u64 = 24;
/// Steps back through a segment map.
const MOST_HOPS: usize = 16 << 10;

/// One blob in all of a JVM's life: no two compiled methods have the same id. A stub has none, and
/// whatever bytes are in that place serve as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlobId {
    pub block: u64,
    length: u32,
    pub compile_id: u32,
}

impl BlobId {
    /// The blob in the block that starts here, unless that is free.
    pub fn at(memory: &impl ReadMemory, machine: &Machine, block: u64) -> Option<Self> {
        /// A block's header and all of its blob's.
        const HEADERS: usize = 512;
        let layout = &machine.blobs;
        // In one read, so that all is of one moment. A small blob may end where memory does.
        let whole = memory.bytes(block, HEADERS.min(machine.compile_id_offset() as usize) + 4);
        let bytes = whole.or_else(|| memory.bytes(block, 16))?;
        let header = Header(&bytes);
        layout.block_is_used.of(&header, 0).filter(|&is_used| is_used == 1)?;
        let length = layout.block_length.of(&header, 0)? as u32;
        Some(Self {
            block,
            length,
            compile_id: header.get(machine.compile_id_offset()).unwrap_or(0),
        })
    }

    /// `segment_map` may be a cache, and `memory` must not be.
    pub fn around(
        (memory, segment_map): (&impl ReadMemory, &impl ReadMemory),
        machine: &Machine,
        address: u64,
    ) -> Option<Self> {
        let [start, map] = machine.heaps.iter().rfind(|[start, _]| *start <= address)?;
        let shift = machine.log2_segment_bytes % 32;
        let last = (address - start) >> shift;
        let mut segment = last;
        for _ in 0..MOST_HOPS {
            match segment_map.get(map.wrapping_add(segment))? {
                0 => {
                    let blob = Self::at(memory, machine, start + (segment << shift));
                    return blob.filter(|it| last - segment < it.length.into());
                }
                FREE_SEGMENT => break,
                step => segment = segment.checked_sub(step.into())?,
            }
        }
        None
    }
}

/// Bytes that were read from address 0.
struct Header<'a>(&'a [u8]);

impl ReadMemory for Header<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        into.copy_from_slice(self.0.get(address.try_into().ok()?..)?.get(..into.len())?);
        Some(())
    }
}

/// A register, and its value in the caller.
type Change = (u8, Option<Formula>);

/// How to get from an address to its frame's caller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// A compiled method that has recorded a call here. `depth` is the return address's in the
    /// whole frame, and `shape` is for a sample that lands on this very instruction.
    AtCall {
        depth: u32,
        shape: FrameShape,
    },
    /// A call of native code or of a stub, which is not recorded.
    AfterCall(FrameShape),
    InMethod(FrameShape),
    /// The true return address was put this far above the stack pointer.
    Deoptimised(u32),
    /// A depth of 0 is not known. The changes are what the code ahead does to the registers.
    Stub {
        depth: u32,
        changes: Option<Box<[Change]>>,
    },
    /// Moves the arguments between interpreted and compiled code.
    Adapter,
    Root,
}

pub struct BlobReader<'a, M> {
    pub memory: &'a M,
    pub machine: &'a Machine,
    pub methods: HashMap<u64, Option<Method>>,
    /// What the names and lines that have been read take up.
    pub bytes: usize,
}

impl<M: ReadMemory> BlobReader<'_, M> {
    pub fn method(&mut self, address: u64) -> Option<&Method> {
        let read = || {
            Method::read(self.memory, self.machine, address).inspect(|it| self.bytes += it.bytes())
        };
        self.methods.entry(address).or_insert_with(read).as_ref()
    }

    /// The functions at `address`, innermost first.
    pub fn describe(&mut self, id: BlobId, address: u64) -> Option<(Vec<Line>, Step)> {
        let (memory, layout) = (self.memory, &self.machine.blobs);
        let blob = id.block.wrapping_add(layout.block_bytes);
        let [start, end] = layout.code.each_ref().map(|part| part.of(memory, blob));
        let code = Some(start?..end?).filter(|code| (code.start..=code.end).contains(&address))?;
        let words = layout.frame_words.of(memory, blob)?;
        let depth = u16::try_from(words).map_or(0, |words| u32::from(words.saturating_sub(1)) * 8);
        let name = memory.identifier(layout.name.of(memory, blob)?)?;
        let is_method = name.ends_with("nmethod");
        let reach = if is_method { METHOD_WINDOW } else { STUB_WINDOW };
        let from = code.start.max(address.saturating_sub(reach));
        let to = code.end.min(address.saturating_add(reach));
        let bytes = memory.bytes(from, (to - from) as usize)?;
        let window = Code { start: from, bytes: &bytes };
        if !is_method {
            return Some(stub(name, window, address, depth));
        }
        let outermost = layout.method.of(memory, blob)?;
        let alone = vec![self.method(outermost)?.line(None)];
        if alone[0].function.name == ENTERS_VIRTUAL_THREAD {
            return Some((vec![Function::called(VIRTUAL_THREAD).into()], Step::Root));
        }
        if layout.deopt_handlers.iter().any(|part| part.of(memory, blob) == Some(address)) {
            let place = layout.original_pc.of(memory, blob)?.try_into().ok()?;
            return Some((alone, Step::Deoptimised(place)));
        }
        let complete = code.start.wrapping_add(layout.frame_complete.of(memory, blob)?);
        let [entry, replacement] = layout.entries.each_ref().map(|part| part.of(memory, blob));
        let prologue_end = prologue_end(address, code.start..complete, replacement?);
        let shape = match prologue_end {
            // The first instruction may have become a jump, and those before it make no frame.
            _ if address <= entry? && address < complete => whole_frame(0),
            Some(end) => frame_in_prologue(window, address, end, depth),
            None => frame_in_body(window, address, depth),
        };
        let is_made = address >= complete
            && matches!(shape, FrameShape::Sized { depth: made, .. } if made >= depth);
        let unrecorded = if follows_call(window, address) {
            Step::AfterCall(shape)
        } else {
            Step::InMethod(shape)
        };
        Some(match self.next_place(blob, address - code.start)? {
            Some((true, scope)) => {
                (self.scopes(blob, scope, outermost)?, Step::AtCall { depth, shape })
            }
            Some((false, scope)) if is_made => (self.scopes(blob, scope, outermost)?, unrecorded),
            _ => (alone, unrecorded),
        })
    }

    /// The scope of the first place from `offset` on that has one, and whether it is right there.
    /// A place stands for the code that leads up to it.
    fn next_place(&self, blob: u64, offset: u64) -> Option<Option<(bool, u64)>> {
        let (memory, layout) = (self.memory, &self.machine.blobs);
        let [first, end] = layout.places.each_ref().map(|part| part.of(memory, blob));
        let (first, count) = (first?, end?.checked_sub(first?)?.checked_div(layout.place_bytes)?);
        let place = |index: u64| first + index * layout.place_bytes;
        let pc = |index| layout.place_pc.of(memory, place(index)).map(u64::cast_signed);
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            match pc(middle)? < offset.cast_signed() {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        if low == count {
            return Some(None);
        }
        let scope = layout.place_scope.of(memory, place(low))?;
        Some((scope != 0).then_some((pc(low)? == offset.cast_signed(), scope)))
    }

    /// Each scope is its caller's offset, its method's number, and its bytecode's index plus one.
    fn scopes(&mut self, blob: u64, mut offset: u64, outermost: u64) -> Option<Vec<Line>> {
        let (memory, machine) = (self.memory, self.machine);
        let part = |part: &Part| part.of(memory, blob);
        let (scopes, metadata) = (part(&machine.blobs.scopes)?, part(&machine.blobs.metadata)?);
        let mut lines = Vec::new();
        while lines.len() < limits::INLINE_DEPTH {
            let mut scope = stream(memory, machine, scopes.wrapping_add(offset));
            let [caller, number, index] = [(); 3].map(|()| scope.unsigned().map(u64::from));
            let method = memory.get(metadata.wrapping_add(number?.checked_sub(1)? * 8))?;
            lines.push(self.method(method)?.line(Some(index?.saturating_sub(1))));
            self.bytes += size_of::<Line>();
            offset = caller?;
            if offset == 0 {
                // This shows that the release at hand means by these what we do.
                return (method == outermost).then_some(lines);
            }
        }
        None
    }
}

/// Where the prologue that `address` is in ends: the method's `first`, or the one at its entry for
/// on-stack replacement. A method with no such entry gives the start of its code for it.
fn prologue_end(address: u64, first: Range<u64>, replacement: u64) -> Option<u64> {
    let second = replacement..replacement.saturating_add(PROLOGUE_BYTES);
    match address < first.end {
        true => Some(first.end),
        false => (replacement != first.start && second.contains(&address)).then_some(second.end),
    }
}

fn stub(name: String, code: Code, address: u64, depth: u32) -> (Vec<Line>, Step) {
    if name.contains("continuation") {
        return (vec![Function::called(PARTLY_MOUNTED).into()], Step::Root);
    }
    let address = ElfAddress(address);
    let query = TraceQuery { address, is_return_address: false, claim: Claim::Nothing };
    let step = match name.ends_with("adapters") {
        true => Step::Adapter,
        false => match epilogue::trace(code, &query).frame {
            TracedFrame::Returns(changes) => Step::Stub { depth, changes: Some(changes.into()) },
            _ => Step::Stub { depth, changes: None },
        },
    };
    (vec![Function::called(name).into()], step)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A getter's epilogue is nearer to its start than a prologue may be long.
    #[test]
    fn only_a_true_entry_for_replacement_has_a_prologue() {
        assert_eq!(prologue_end(0x108, 0x100..0x10c, 0x100), Some(0x10c));
        assert_eq!(prologue_end(0x115, 0x100..0x10c, 0x100), None);
        assert_eq!(prologue_end(0x188, 0x100..0x10c, 0x180), Some(0x180 + PROLOGUE_BYTES));
        assert_eq!(prologue_end(0x115, 0x100..0x10c, 0x180), None);
    }
}
