//! Finds a function by its numbers, and reads its name.
//!
//! A dead object can look whole while what it points to has been replaced. So each is reached from
//! the isolate's list of scripts, which the collector keeps free of the dead.

use std::ops::RangeInclusive;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::heap::{Heap, Object};
use super::positions::{self, LineStarts};
use crate::capture::ReadMemory;
use crate::model::limits;
use crate::walkers::v8::abi::{SCRIPT_SOURCE, STRING_LENGTH, script_id};

/// The table of roots is within this many words of the root register.
const ROOT_WORDS: u64 = 3072;
/// A scope with this many variables keeps their names in one table.
const MOST_INLINE_NAMES: u64 = 75;

/// A kind of script, whose functions lead from JavaScript into a module.
const WASM: u32 = 3;

mod script {
    pub const NAME: u64 = 16;
    pub const LINE_OFFSET: u64 = 24;
    pub const KIND: u64 = 48;
    pub const FUNCTIONS: u64 = 88;
}

/// One function in all of an isolate's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId {
    pub script: u64,
    pub literal: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    /// Of its first line, in a file that it is a part of.
    pub line_offset: i32,
    pub lines: LineStarts,
}

impl Script {
    /// 0 when unknown.
    pub fn line(&self, offset: u32) -> u32 {
        self.lines.line(offset).and_then(|it| it.checked_add_signed(self.line_offset)).unwrap_or(0)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + 4 * self.lines.len()
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    pub name: String,
    pub source: RangeInclusive<u32>,
    /// From offsets in its bytecode to those in its script. V8 makes this only when it needs it.
    pub positions: Vec<(u32, u32)>,
}

/// The live scripts of one isolate, oldest first.
pub struct Scripts(Vec<Object>);

impl<M: ReadMemory> Heap<'_, M> {
    /// The address of the root that points to the list of scripts.
    pub fn find_scripts(&self, root_register: u64) -> Option<u64> {
        (0..ROOT_WORDS).map(|index| root_register.wrapping_add(index * 8)).find(|&root| {
            let first = self.scripts(root, 64).and_then(|scripts| scripts.0.first().copied());
            first.and_then(|it| self.script_number(it)).is_some()
        })
    }

    pub fn scripts(&self, root: u64, most: usize) -> Option<Scripts> {
        let list = self.typed(self.field(Object(root), 0)?, self.layout.types.weak_list)?;
        let length = most.min(self.small(list, 16)? as usize);
        let bytes = self.memory.bytes(list.at(24), length * 8)?;
        let words = bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
        Some(Scripts(words.filter_map(Object::of).collect()))
    }

    fn script_number(&self, script: Object) -> Option<u32> {
        let settings = &self.layout.settings;
        self.small(self.typed(script, settings.script_type)?, settings.script_id.into())
    }

    fn script_id(&self, script: Object) -> Option<u64> {
        let length = self.memory.get(self.field(script, SCRIPT_SOURCE)?.at(STRING_LENGTH))?;
        Some(script_id(self.script_number(script)?, length))
    }

    /// `hint` is where it once was. The newest are the likeliest to have moved.
    pub fn script(&self, Scripts(scripts): &Scripts, id: u64, hint: u64) -> Option<Object> {
        let unmoved = Object::of(hint).filter(|it| scripts.contains(it));
        unmoved
            .into_iter()
            .chain(scripts.iter().rev().copied())
            .find(|&it| self.script_number(it) == Some(id as u32))
            .filter(|&it| self.script_id(it) == Some(id))
    }

    pub fn read_script(&self, script: Object) -> Option<Script> {
        let name = self.name(script, script::NAME)?;
        // An ES module is named by its URL.
        let path = name
            .strip_prefix("file://")
            .map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        let mut lines = LineStarts::default();
        // Without its source, its functions have no lines.
        self.scan(self.field(script, SCRIPT_SOURCE)?, limits::V8_SCRIPT_UNITS, |piece| {
            if lines.len() < limits::V8_SCRIPT_LINES {
                lines.extend(piece);
            }
        })?;
        let line_offset = self.small(script, script::LINE_OFFSET)?.cast_signed();
        Some(Script { name: path.unwrap_or(name), line_offset, lines })
    }

    /// The `SharedFunctionInfo` of this number.
    pub fn shared(&self, script: Object, literal: u32) -> Option<Object> {
        let shared = self.element(self.field(script, script::FUNCTIONS)?, literal.into())?;
        self.typed(shared, self.layout.types.shared)
    }

    /// Its numbers and its script, if it is alive.
    pub fn identify(&self, scripts: &Scripts, mut shared: Object) -> Option<(FunctionId, Object)> {
        if self.kind(shared)? == self.layout.types.shared_wrapper {
            shared = self.field(shared, 8)?;
        }
        let settings = &self.layout.settings;
        let script = self
            .field(shared, settings.shared_script.into())
            .filter(|it| scripts.0.contains(it))?;
        let literal = self.memory.get(shared.at(settings.shared_literal.into()))?;
        let id = FunctionId { script: self.script_id(script)?, literal };
        (self.shared(script, literal)? == shared).then_some((id, script))
    }

    pub fn read_shared(&self, script: Object, literal: u32) -> Option<Shared> {
        if self.small(script, script::KIND)? == WASM {
            let name = "[call of WebAssembly]".into();
            return Some(Shared { name, source: u32::MAX..=u32::MAX, positions: Vec::new() });
        }
        let shared = self.shared(script, literal)?;
        let positions = self.bytecode_positions(shared).unwrap_or_default();
        // A script's own code has another kind of scope.
        if literal == 0 {
            return Some(Shared { name: String::new(), source: 0..=u32::MAX, positions });
        }
        let scope = self.field(shared, self.layout.shared_scope.into())?;
        let scope = self.typed(scope, self.layout.types.scope)?;
        let variables = u64::from(self.small(scope, 24)?);
        let words = variables + if variables < MOST_INLINE_NAMES { variables } else { 1 };
        let is_leading = self.layout.has_leading_range();
        // Its name, a number, and the name of what it was assigned to.
        let names = words * 8 + if is_leading { 48 } else { 32 };
        let range = if is_leading { 32 } else { names + 24 };
        let own_name = Some(self.name(scope, names)?).filter(|it| !it.is_empty());
        let name = own_name.or_else(|| self.name(scope, names + 16))?;
        let source = self.small(scope, range)?..=self.small(scope, range + 8)?;
        Some(Shared { name, source, positions })
    }

    /// A name is remembered, so one that the collector is moving must not pass for an empty one.
    fn name(&self, owner: Object, offset: u64) -> Option<String> {
        let string = self.field(owner, offset);
        string.map_or(Some(String::new()), |string| self.string(string, limits::NAME_BYTES))
    }

    fn bytecode_positions(&self, shared: Object) -> Option<Vec<(u32, u32)>> {
        let (layout, data) = (self.layout, self.field(shared, 8)?);
        let bytecode = match self.kind(data)? {
            kind if kind == layout.types.bytecode => data,
            kind if kind == layout.types.code => self.field(data, layout.code().deoptimization)?,
            // With `--interpreted-frames-native-stack`.
            _ => self.field(data, 8)?,
        };
        let table =
            self.field(self.typed(bytecode, layout.types.bytecode)?, layout.bytecode_positions())?;
        let entries = positions::decode(
            &self.byte_array(table, limits::V8_CODE_BYTES)?,
            layout.major_version,
        );
        Some(entries.into_iter().map(|(offset, position)| (offset, position.offset)).collect())
    }
}
