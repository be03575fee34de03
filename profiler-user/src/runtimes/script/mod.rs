//! Turns what the BPF programs for Ruby and PHP send into functions and lines.

mod abi;

use std::sync::Arc;

use abi::{Item, tag};
use foldhash::HashMap;

use super::{Call, Calls};
use crate::model::{Function, Line, limits, text};

/// What a frame's name is made from. `owner` is empty without one.
pub struct Parts<'a> {
    pub name: &'a str,
    pub owner: &'a str,
    pub is_singleton: bool,
}

/// Its cache goes by content, never by an address, so it cannot be stale.
pub struct FrameReader {
    name: fn(Parts) -> Option<String>,
    functions: HashMap<Box<[u8]>, Arc<Function>>,
    function_bytes: usize,
    key: Vec<u8>,
}

impl FrameReader {
    pub fn new(name: fn(Parts) -> Option<String>) -> Self {
        Self { name, functions: HashMap::default(), function_bytes: 0, key: Vec::new() }
    }

    pub fn read(&mut self, mut bytes: &[u8], calls: &mut Calls) -> Option<()> {
        let (mut file, mut owner) = (&[][..], &[][..]);
        while !bytes.is_empty() {
            let item: Item = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Item>())?);
            let text = bytes.split_off(..item.bytes.min(abi::TEXT_BYTES).into())?;
            let text = text.get(item.header_bytes as usize..)?;
            let has = |tag| item.tags & tag != 0;
            if has(tag::FILE) {
                file = text;
            } else if has(tag::OWNER) {
                owner = text;
            } else {
                let [file, owner] = [(tag::HAS_FILE, file), (tag::HAS_OWNER, owner)]
                    .map(|(tag, text)| if has(tag) { text } else { &[] });
                let function =
                    self.function([text, owner, file], has(tag::SINGLETON), item.first_line)?;
                calls.push(Call::Frame(Line { function, line: item.line }));
                calls.extend(has(tag::ENTRY).then_some(Call::Entry));
            }
        }
        Some(())
    }

    fn function(
        &mut self,
        texts: [&[u8]; 3],
        is_singleton: bool,
        start_line: u32,
    ) -> Option<Arc<Function>> {
        let numbers =
            [texts[0].len() as u32, texts[1].len() as u32, is_singleton.into(), start_line];
        self.key.clear();
        self.key.extend_from_slice(bytemuck::bytes_of(&numbers));
        texts.iter().for_each(|text| self.key.extend_from_slice(text));
        if let Some(known) = self.functions.get(self.key.as_slice()) {
            return Some(known.clone());
        }
        // PHP puts an anonymous class's place after a NUL.
        let [name, owner, file] = texts.map(|bytes| text::borrowed(text::until_nul(bytes)));
        let name = (self.name)(Parts { name: &name, owner: &owner, is_singleton })?;
        let function =
            Arc::new(Function { file: file.into(), start_line, ..Function::called(name) });
        self.function_bytes += size_of::<Function>() + 3 * self.key.len();
        if self.function_bytes > limits::INTERPRETED_NAME_BYTES {
            (self.functions, self.function_bytes) = Default::default();
        }
        self.functions.insert(self.key.as_slice().into(), function.clone());
        Some(function)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn item(tags: u16, text: &str) -> Vec<u8> {
        let item =
            Item { tags, bytes: text.len() as u16 + 2, header_bytes: 2, line: 7, first_line: 5 };
        [bytemuck::bytes_of(&item), b"..", text.as_bytes()].concat()
    }

    fn read(bytes: &[u8]) -> Vec<String> {
        let mut calls = Calls::new();
        FrameReader::new(|it| Some(format!("{}/{}", it.owner, it.name))).read(bytes, &mut calls);
        let described = |call: &Call| match call {
            Call::Frame(Line { function, line }) => {
                format!("{} {}:{line}", function.name, function.file)
            }
            _ => "entry".into(),
        };
        calls.iter().map(described).collect()
    }

    /// A file and an owner hold until the next, for the frames that say that they have one.
    #[test]
    fn files_and_owners_are_sent_once() {
        let both = tag::HAS_FILE | tag::HAS_OWNER;
        let items =
            [(tag::FILE, "f"), (tag::OWNER, "A"), (both, "b"), (0, "Ab"), (both | tag::ENTRY, "c")];
        let bytes: Vec<_> = items.iter().flat_map(|&(tags, text)| item(tags, text)).collect();
        assert_eq!(read(&bytes), ["A/b f:7", "/Ab :7", "A/c f:7", "entry"]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Whatever follows a frame leaves it as it was.
        #[test]
        fn damage_stays_local(later in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..80)) {
            prop_assert_eq!(&read(&[item(0, "first"), later].concat())[0], "/first :7");
        }
    }
}
