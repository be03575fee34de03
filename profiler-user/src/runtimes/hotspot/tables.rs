//! The tables in which HotSpot describes its own structs, for debuggers. They are read from the
//! process, because constructors fill them in.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::capture::ReadMemory;
use crate::model::limits;

/// What each symbol's name has after `gHotSpotVM`.
pub const SYMBOLS: [&str; 12] = [
    "Structs",
    "StructEntryArrayStride",
    "StructEntryTypeNameOffset",
    "StructEntryFieldNameOffset",
    "StructEntryTypeStringOffset",
    "StructEntryIsStaticOffset",
    "StructEntryOffsetOffset",
    "StructEntryAddressOffset",
    "Types",
    "TypeEntryArrayStride",
    "TypeEntryTypeNameOffset",
    "TypeEntrySizeOffset",
];

/// An integer or a pointer in a struct. A static one has its address as its offset.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub offset: u64,
    bytes: u8,
    is_signed: bool,
}

impl Member {
    pub fn new(offset: u64, declared_type: &str) -> Self {
        let (bytes, is_signed) = match declared_type.trim_start_matches("volatile ") {
            "bool" | "u1" => (1, false),
            "u2" | "unsigned short" | "uint16_t" => (2, false),
            "short" | "int16_t" => (2, true),
            "u4" | "uint" | "unsigned int" | "uint32_t" => (4, false),
            "int" | "jint" | "int32_t" => (4, true),
            _ => (8, false),
        };
        Self { offset, bytes, is_signed }
    }

    pub fn is_pointer(self) -> bool {
        self.bytes == 8
    }

    /// Its value in the struct at `address`, which is 0 for a static one.
    pub fn of(self, memory: &impl ReadMemory, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        memory.read(address.wrapping_add(self.offset), bytes.get_mut(..self.bytes.into())?)?;
        let (value, spare) = (u64::from_le_bytes(bytes), 64 - 8 * u32::from(self.bytes));
        let signed = (value.checked_shl(spare)?.cast_signed() >> spare).cast_unsigned();
        Some(if self.is_signed { signed } else { value })
    }
}

#[derive(Default)]
pub struct Tables {
    /// By `Struct::member`.
    pub members: HashMap<String, Member>,
    pub sizes: HashMap<String, u64>,
}

impl Tables {
    /// `symbols` are the addresses of [`SYMBOLS`].
    pub fn read(memory: &impl ReadMemory, symbols: &[u64]) -> Option<Self> {
        let values: Option<Vec<u64>> = symbols.iter().map(|&symbol| memory.get(symbol)).collect();
        let values = values?;
        let (&[structs, stride, owner, name, kind, is_static, offset, address], rest) =
            values.split_first_chunk()?;
        let &[types, type_stride, type_name, size] = rest.first_chunk()?;
        let word = |entry: u64, column: u64| memory.get::<u64>(entry.wrapping_add(column));
        let text = |entry, column| match word(entry, column)? {
            0 => Some(String::new()),
            text => memory.identifier(text),
        };
        // Each table ends with an entry that has no name.
        let entries = |first: u64, stride: u64, name: u64| {
            let all = std::iter::successors(Some(first), move |entry| entry.checked_add(stride));
            let named = all.map_while(move |entry| Some((entry, text(entry, name)?)));
            named.take_while(|(_, name)| !name.is_empty()).take(limits::JVM_TABLE_ENTRIES)
        };
        let mut tables = Self::default();
        for (entry, owner) in entries(structs, stride, owner) {
            let is_static = memory.get::<u32>(entry.wrapping_add(is_static))? != 0;
            let place = word(entry, if is_static { address } else { offset })?;
            let member = Member::new(place, &text(entry, kind)?);
            tables.members.insert(format!("{owner}::{}", text(entry, name)?), member);
        }
        for (entry, name) in entries(types, type_stride, type_name) {
            tables.sizes.insert(name, word(entry, size)?);
        }
        Some(tables)
    }

    /// The first of these that the JVM has. `Err` names one that it lacks.
    pub fn member(&self, names: &[&str]) -> Result<Member, String> {
        let found = names.iter().find_map(|&name| self.members.get(name));
        found.copied().ok_or_else(|| names[0].into())
    }

    /// Releases move these members between a blob of code and its subclasses.
    pub fn blob_member(&self, name: &str) -> Result<Member, String> {
        let names = ["nmethod", "CompiledMethod", "CodeBlob"].map(|it| format!("{it}::{name}"));
        self.member(&names.each_ref().map(String::as_str))
    }

    pub fn size(&self, name: &str) -> Result<u64, String> {
        self.sizes.get(name).copied().ok_or_else(|| name.into())
    }
}
