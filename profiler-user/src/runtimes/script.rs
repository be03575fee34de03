//! Turns the items of `walkers/script.rs` into functions and lines.

use super::interpreter::Names;
use super::weave::{Call, Calls};
use crate::model::{Function, Line, text};
use crate::walkers::script::{Item, TEXT_BYTES, tag};

/// What a frame's name is made from. `owner` is empty without one.
pub struct Parts<'a> {
    pub name: &'a str,
    pub owner: &'a str,
    pub is_singleton: bool,
}

/// `name` spells a function as its language does.
pub fn read(
    name: fn(Parts) -> Option<String>,
    mut bytes: &[u8],
    names: &mut Names,
    calls: &mut Calls,
) -> Option<()> {
    let (mut file, mut owner) = (&[][..], &[][..]);
    while !bytes.is_empty() {
        let item: Item = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Item>())?);
        let length = usize::from(item.bytes.min(TEXT_BYTES));
        let text = bytes.split_off(..length.next_multiple_of(8))?;
        let text = text.get(item.header_bytes as usize..length)?;
        let has = |tag| item.tags & tag != 0;
        if has(tag::FILE) {
            file = text;
        } else if has(tag::OWNER) {
            owner = text;
        } else {
            let if_it_has = |tag, text| if has(tag) { text } else { &[][..] };
            let texts = [text, if_it_has(tag::HAS_OWNER, owner), if_it_has(tag::HAS_FILE, file)];
            let (is_singleton, start_line) = (has(tag::SINGLETON), item.first_line);
            let function = names.function([is_singleton.into(), start_line], &texts, || {
                // A name may have more after a NUL, as that of an anonymous class has its place.
                let [own, owner, file] = texts.map(text::until_nul);
                let [own, owner] = [own, owner].map(|bytes| match str::from_utf8(bytes) {
                    Err(_) if has(tag::OR_LATIN_1) => {
                        bytes.iter().copied().map(char::from).collect()
                    }
                    _ => text::borrowed(bytes),
                });
                let file = text::borrowed(file);
                let name = name(Parts { name: &own, owner: &owner, is_singleton })?;
                Some(Function { file: file.into(), start_line, ..Function::called(name) })
            })?;
            calls.push(Call::Frame(Line { function, line: item.line }));
            calls.extend(has(tag::MAY_REST).then_some(Call::MayRest));
            calls.extend(has(tag::ENTRY).then_some(Call::Entry));
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn item(tags: u16, text: &str) -> Vec<u8> {
        let item =
            Item { tags, bytes: text.len() as u16 + 2, header_bytes: 2, line: 7, first_line: 5 };
        let mut bytes = [bytemuck::bytes_of(&item), b"..", text.as_bytes()].concat();
        bytes.resize(bytes.len().next_multiple_of(8), b'?');
        bytes
    }

    fn read(bytes: &[u8]) -> Vec<String> {
        let mut calls = Calls::new();
        let name = |it: Parts| Some(format!("{}/{}", it.owner, it.name));
        super::read(name, bytes, &mut Names::default(), &mut calls);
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
