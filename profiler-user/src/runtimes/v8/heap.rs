//! V8's objects: their types, small integers, arrays and strings.

use super::layout::Layout;
use crate::capture::ReadMemory;
use crate::walkers::v8::abi::{STRING_LENGTH, TAG};

/// The second bit marks a weak pointer.
const TAGS: u64 = 3;
const FIRST_NON_STRING: u32 = 128;
/// A string that is made of more pieces than this is not read.
const MOST_PIECES: usize = 4096;
const CHUNK_UNITS: u64 = 32 << 10;

/// The address of an object's first byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(pub u64);

impl Object {
    /// `None` for a small integer, or a weak pointer that has been cleared.
    pub fn of(word: u64) -> Option<Self> {
        (word & TAG != 0 && word > TAGS).then_some(Self(word & !TAGS))
    }

    pub fn at(self, offset: u64) -> u64 {
        self.0.wrapping_add(offset)
    }
}

pub struct Heap<'a, M> {
    pub memory: &'a M,
    pub layout: &'a Layout,
}

impl<M: ReadMemory> Heap<'_, M> {
    pub fn kind(&self, object: Object) -> Option<u32> {
        let map = self.field(object, 0)?;
        self.memory.get::<u16>(map.at(self.layout.settings.map_type.into())).map(u32::from)
    }

    pub fn field(&self, object: Object, offset: u64) -> Option<Object> {
        Object::of(self.memory.get(object.at(offset))?)
    }

    pub fn typed(&self, object: Object, kind: u32) -> Option<Object> {
        (self.kind(object)? == kind).then_some(object)
    }

    pub fn small(&self, object: Object, offset: u64) -> Option<u32> {
        let [tag, value]: [u32; 2] = self.memory.get(object.at(offset))?;
        (tag == 0).then_some(value)
    }

    /// Of an array or a byte array. It is a small integer, or in some versions a plain one.
    pub fn length(&self, array: Object) -> Option<u64> {
        let [plain, small]: [u32; 2] = self.memory.get(array.at(8))?;
        Some(if plain == 0 { small } else { plain }.into())
    }

    pub fn element(&self, array: Object, index: u64) -> Option<Object> {
        self.field(array, 16 + index.checked_mul(8).filter(|_| Some(index) < self.length(array))?)
    }

    pub fn byte_array(&self, array: Object, most: usize) -> Option<Vec<u8>> {
        let length = Some(self.length(array)? as usize).filter(|&it| it <= most)?;
        self.memory.bytes(array.at(16), length)
    }

    /// Cut to `most` units of UTF-16, and empty for any other object. `None` as for [`Self::scan`].
    pub fn string(&self, string: Object, most: usize) -> Option<String> {
        let mut units = Vec::new();
        let is_whole = self.scan(string, most as u64, |chunk| units.extend_from_slice(chunk))?;
        Some(String::from_utf16_lossy(if is_whole { &units } else { &[] }))
    }

    /// Gives `take` the string's first `most` units of UTF-16, some at a time. Says whether it is a
    /// string that can be read at all. `None` while the collector moves a piece of it.
    pub fn scan(&self, string: Object, most: u64, mut take: impl FnMut(&[u16])) -> Option<bool> {
        const SEQUENTIAL: u32 = 0;
        const CONS: u32 = 1;
        const EXTERNAL: u32 = 2;
        const SLICED: u32 = 3;
        const THIN: u32 = 5;
        const ONE_BYTE: u32 = 8;
        const UNCACHED: u32 = 16;
        let length =
            |string: Object| self.memory.get::<u32>(string.at(STRING_LENGTH)).map(u64::from);
        let mut pieces = vec![(string, 0..most.min(length(string)?))];
        for _ in 0..MOST_PIECES {
            let Some((string, range)) = pieces.pop() else { return Some(true) };
            let kind = self.kind(string)?;
            let first = || self.field(string, 16);
            let start = match kind & 7 {
                _ if kind >= FIRST_NON_STRING => return Some(false),
                _ if range.is_empty() => continue,
                SEQUENTIAL => string.at(16),
                EXTERNAL if kind & UNCACHED == 0 => self.memory.get(string.at(24))?,
                CONS => {
                    let (first, middle) = (first()?, length(first()?)?);
                    let rest = range.start.saturating_sub(middle)..range.end.saturating_sub(middle);
                    pieces.extend([
                        (self.field(string, 24)?, rest),
                        (first, range.start..range.end.min(middle)),
                    ]);
                    continue;
                }
                SLICED | THIN => {
                    let shift = if kind & 7 == THIN { 0 } else { self.small(string, 24)?.into() };
                    pieces.push((first()?, range.start + shift..range.end + shift));
                    continue;
                }
                _ => return Some(false),
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            for from in range.clone().step_by(CHUNK_UNITS as usize) {
                let count = CHUNK_UNITS.min(range.end - from);
                let bytes = self
                    .memory
                    .bytes(start.wrapping_add(from * width), (count * width) as usize)?;
                take(&match width {
                    1 => bytes.into_iter().map(u16::from).collect(),
                    _ => bytes
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&it| u16::from_le_bytes(it))
                        .collect::<Vec<_>>(),
                });
            }
        }
        Some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The collector puts an object's new address where its map was.
    #[test]
    fn a_string_that_is_being_moved_is_not_an_empty_one() {
        let read = |map: u64, kind: u64| {
            let words = [map, 2 << 32, u64::from_le_bytes(*b"ab......"), 33, kind];
            let memory: &[u8] = bytemuck::cast_slice(&words);
            Heap { memory: &memory, layout: &Layout::default() }.string(Object(0), 9)
        };
        assert_eq!(read(32 + TAG, 8).as_deref(), Some("ab"));
        assert_eq!(read(32 + TAG, FIRST_NON_STRING.into()).as_deref(), Some(""));
        assert_eq!(read(32, 8), None);
    }
}
