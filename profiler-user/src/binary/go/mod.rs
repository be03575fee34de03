//! Go's own table of functions, `.gopclntab`, which stripping leaves in place. Go 1.18 and later.

mod module;
mod values;

use std::ops::Range;

use values::{Values, value_at};

use super::Elf;
use crate::model::{FrameShape, GoRole, limits, text};

/// Only arm64 has these, and it alone has a link register.
const FIXED_INSTRUCTION_BYTES: u8 = 4;
const GO_1_18: u32 = 0xffff_fff0;
/// Added `startLine` to functions and inlined calls.
const GO_1_20: u32 = 0xffff_fff1;
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE: usize = 3;
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;

#[derive(Clone, Copy)]
pub struct GoTable<'a> {
    has_start_lines: bool,
    quantum: u8,
    /// What functions' addresses count from.
    text: u64,
    /// Each function's address and the offset of its record, and one more for where the last ends.
    index: &'a [[u8; 8]],
    records: &'a [u8],
    names: &'a [u8],
    units: &'a [u8],
    files: &'a [u8],
    values: &'a [u8],
    /// Where the inline trees are.
    function_data: Option<&'a [u8]>,
}

/// A `runtime._func`.
struct Function<'a> {
    code: Range<u64>,
    record: &'a [u8],
}

pub struct GoFrame<'a> {
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub start_line: u32,
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_le_bytes)
}

fn long(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

fn string(table: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = table.get(offset as usize..)?;
    Some(text::until_nul(rest.get(..limits::NAME_BYTES).unwrap_or(rest)))
}

/// `None` for a function that begins a goroutine or a thread.
fn role(name: &[u8], flags: u8) -> Option<GoRole> {
    Some(match name.strip_prefix(b"runtime.").unwrap_or_default() {
        b"asyncPreempt" | b"sigpanic" => GoRole::Injected,
        // Go's own tracebacks end here, but the interrupted frames are beyond it.
        b"sigtramp" => GoRole::SignalHandler,
        b"schedule" | b"goschedImpl" | b"preemptPark" => GoRole::Scheduler,
        b"systemstack" => GoRole::SystemStack,
        b"asmcgocall" => GoRole::CallToC,
        b"cgocallback" => GoRole::Callback,
        b"morestack" => GoRole::MoreStack,
        b"mcall" => GoRole::Park,
        _ if name == b"crosscall2" => GoRole::CalledByC,
        _ if flags & TOP_FRAME != 0 => return None,
        _ if flags & WRITES_SP != 0 => GoRole::WritesStackPointer,
        _ => GoRole::Plain,
    })
}

impl<'a> GoTable<'a> {
    pub fn find(elf: &Elf<'a>) -> Option<Self> {
        let module = module::find(elf)?;
        let table = Self::parse(module.table, module.text)?;
        let mut choices = module
            .function_data
            .into_iter()
            .map(|data| Self { function_data: Some(data), ..table });
        Some(choices.find(Self::has_sound_inline_trees).unwrap_or(table))
    }

    fn parse(bytes: &'a [u8], text: u64) -> Option<Self> {
        let magic = word(bytes, 0).filter(|magic| [GO_1_18, GO_1_20].contains(magic))?;
        let part = |field| bytes.get(usize::try_from(long(bytes, field)?).ok()?..);
        let records = part(8)?;
        Some(Self {
            has_start_lines: magic == GO_1_20,
            quantum: *bytes.get(6)?,
            text,
            index: records.as_chunks().0.get(..=usize::try_from(long(bytes, 1)?).ok()?)?,
            records,
            names: part(4)?,
            units: part(5)?,
            files: part(6)?,
            values: part(7)?,
            function_data: None,
        })
    }

    fn function(&self, number: usize) -> Option<Function<'a>> {
        let [this, next] = self.index.get(number..)?.first_chunk()?;
        let address = |entry: &[u8; 8]| self.text.checked_add(word(entry, 0)?.into());
        Some(Function {
            code: address(this)?..address(next)?,
            record: self.records.get(word(this, 1)? as usize..)?,
        })
    }

    fn functions(&self) -> impl Iterator<Item = Function<'a>> {
        (0..).map_while(|number| self.function(number))
    }

    /// The words of a record that follow `startLine`, if it has one: flags, then table offsets.
    fn tail(&self, function: &Function<'a>) -> Option<&'a [u8]> {
        function.record.get(if self.has_start_lines { 40 } else { 36 }..)
    }

    fn values(&self, function: &Function, table: Option<u32>) -> Values<'a> {
        let bytes = table
            .filter(|&offset| offset != 0)
            .and_then(|offset| self.values.get(offset as usize..));
        Values::new(bytes.unwrap_or_default(), function.code.clone(), self.quantum)
    }

    fn name(&self, function: &Function) -> Option<&'a [u8]> {
        string(self.names, word(function.record, 1)?)
    }

    /// Where each address's entry in the function's inline tree is told, and the tree's offset.
    fn inlining(&self, function: &Function<'a>) -> Option<(Values<'a>, u32)> {
        let (tail, tables) = (self.tail(function)?, word(function.record, 7)? as usize);
        if tables <= INLINE_INDEX_TABLE || usize::from(*tail.get(3)?) <= INLINE_TREE {
            return None;
        }
        let tree = word(tail, 1 + tables + INLINE_TREE).filter(|&offset| offset != u32::MAX)?;
        Some((self.values(function, word(tail, 1 + INLINE_INDEX_TABLE)), tree))
    }

    /// A `runtime.inlinedCall`: its name's offset, an address in its caller, and its first line.
    fn inlined_call(&self, function: &Function, tree: u32, index: i32) -> Option<(u32, u64, u32)> {
        let (size, name) = if self.has_start_lines { (16, 1) } else { (20, 3) };
        let call =
            self.function_data?.get(tree as usize + usize::try_from(index).ok()? * size..)?;
        let caller = function
            .code
            .start
            .checked_add(word(call, name + 1)?.into())
            .filter(|at| function.code.contains(at))?;
        Some((word(call, name)?, caller, if self.has_start_lines { word(call, 3)? } else { 0 }))
    }

    /// The pointer to the trees moves about in `moduledata` between releases, so it is tested.
    fn has_sound_inline_trees(&self) -> bool {
        let inlining =
            self.functions().filter_map(|function| Some((self.inlining(&function)?, function)));
        inlining.take(32).all(|((_, tree), function)| {
            self.inlined_call(&function, tree, 0).is_some_and(|(name, ..)| {
                name.checked_sub(1).and_then(|before| self.names.get(before as usize)) == Some(&0)
            })
        })
    }

    /// The functions at `address`, innermost first.
    pub fn frames(&self, mut address: u64) -> Option<Vec<GoFrame<'a>>> {
        let relative = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let after = self
            .index
            .partition_point(|entry| word(entry, 0).is_some_and(|start| start <= relative));
        let function = self.function(after.checked_sub(1)?)?;
        let frame = |name, address, start_line| {
            let value = |field| {
                u32::try_from(value_at(
                    self.values(&function, word(function.record, field)),
                    address,
                )?)
                .ok()
            };
            let file = value(5).and_then(|file| {
                word(self.units, word(function.record, 8)? as usize + file as usize)
            });
            // Padding, and C code that the linker put in between, have no line.
            Some(GoFrame {
                name,
                file: file.and_then(|file| string(self.files, file)).unwrap_or_default(),
                line: value(6)?,
                start_line,
            })
        };
        let start_line = word(function.record, 9).filter(|_| self.has_start_lines).unwrap_or(0);
        let mut frames = Vec::new();
        while let Some((indices, tree)) = self.inlining(&function)
            && let Some(index) = value_at(indices, address).filter(|&index| index >= 0)
        {
            let Some((name, caller, start_line)) = self
                .inlined_call(&function, tree, index)
                .filter(|_| frames.len() < limits::INLINE_DEPTH)
            else {
                // The line would be an inlined function's.
                return Some(vec![GoFrame {
                    name: self.name(&function)?,
                    file: b"",
                    line: 0,
                    start_line,
                }]);
            };
            frames.push(frame(string(self.names, name)?, address, start_line)?);
            address = caller;
        }
        frames.push(frame(self.name(&function)?, address, start_line)?);
        Some(frames)
    }

    /// The frame's shape over each stretch of code, in order of address.
    pub fn shapes(&self) -> impl Iterator<Item = (Range<u64>, FrameShape)> {
        let has_link_register = self.quantum == FIXED_INSTRUCTION_BYTES;
        self.functions().flat_map(move |function| {
            let flags = self.tail(&function).and_then(|tail| tail.get(1).copied()).unwrap_or(0);
            let role = role(self.name(&function).unwrap_or_default(), flags);
            // A prologue that saves a link register makes the whole frame in one step.
            let mut frame = 0;
            self.values(&function, word(function.record, 4)).map(move |(code, depth)| {
                let depth = u32::try_from(depth);
                if frame == 0 {
                    frame = depth.unwrap_or(0);
                }
                let shape = match (depth, role) {
                    (_, None) => FrameShape::Root,
                    (Ok(depth), Some(GoRole::Plain)) if has_link_register && depth > frame => {
                        let lowered = |by| FrameShape::Go { depth, role: GoRole::Lowered(by) };
                        u16::try_from(depth - frame).map_or(FrameShape::Unknown, lowered)
                    }
                    (Ok(depth), Some(role)) => FrameShape::Go { depth, role },
                    (Err(_), _) => FrameShape::Unknown,
                };
                (code, shape)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// A table of small random numbers, which send offsets everywhere, yields nothing that is
        /// outside its functions or past the limits.
        #[test]
        fn a_hostile_table_stays_in_bounds(
            header in prop::collection::vec(72u64..200, 5),
            body in prop::collection::vec(prop_oneof![8 => 0u32..48, 1 => any::<u32>()], 64..128),
            count in 0u64..6,
        ) {
            let longs = [&[u64::from(GO_1_20) | 1 << 48, count, 0, 0], &header[..]].concat();
            let bytes = [bytemuck::cast_slice::<_, u8>(&longs), bytemuck::cast_slice(&body)].concat();
            let Some(table) = GoTable::parse(&bytes, 0x1000) else { return Ok(()) };
            let table = GoTable { function_data: Some(&bytes), ..table };
            for (code, _) in table.shapes() {
                prop_assert!(table.functions().any(|function| function.code.start <= code.start && code.end <= function.code.end));
            }
            for address in 0x1000..0x1030 {
                prop_assert!(table.frames(address).is_none_or(|frames| (1..=limits::INLINE_DEPTH + 1).contains(&frames.len())));
            }
        }
    }
}
