//! Turns the walker's copies of Python frames into functions and lines.

use super::lines::{line_at, line_before_3_10, line_in_3_10};
use crate::model::{Address, Function, Line};
use crate::runtimes::interpreter::Names;
use crate::runtimes::weave::{Call, Calls};
use crate::walkers::python::abi::{END_OF_STATE, FIRST_WITH_ANCHORS, Item};

pub fn read(minor: u32, mut bytes: &[u8], names: &mut Names, calls: &mut Calls) -> Option<()> {
    while !bytes.is_empty() {
        let item: Item = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Item>())?);
        if item.anchor != 0 {
            calls.push(match item.anchor {
                END_OF_STATE => Call::EndOfChain,
                anchor => Call::Anchor(Address(anchor)),
            });
            continue;
        }
        let [name, file, table] = [0, 1, 2].map(|which| {
            let end = usize::from(item.ends[which]);
            bytes.split_off(..end.next_multiple_of(8))?[..end]
                .split_at_checked(item.starts[which].into())
        });
        let (name, file, [name_width, file_width]) = (name?.1, file?.1, item.text_widths);
        let start_line = item.first_line.try_into().unwrap_or(0);
        let numbers = [start_line, u16::from_ne_bytes(item.text_widths).into()];
        let function = names.function(numbers, &[name, file], || {
            let name = decode(name, name_width).filter(|name| !name.is_empty())?;
            Some(Function { file: decode(file, file_width)?, start_line, ..Function::called(name) })
        })?;
        // From 3.13 on, a frame of CPython's own stands between a caller and an `__init__`.
        if function.file != "__init__" || function.name != "__init__" {
            calls.push(Call::Frame(Line { function, line: line(minor, &item, table?, names) }));
        }
        calls.extend((minor < FIRST_WITH_ANCHORS).then_some(Call::Entry));
    }
    Some(())
}

/// 0 when unknown.
fn line(minor: u32, item: &Item, (header, table): (&[u8], &[u8]), names: &mut Names) -> u32 {
    let &Item { instruction, first_line, .. } = item;
    let Ok(instruction) = u32::try_from(instruction) else { return 0 };
    // After its count of references come its type, which is 0 if it was not read, and its size.
    let header = header.get(8..24).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
    let is_whole = header.is_some_and(|[kind, size]| kind != 0 && size == table.len() as u64);
    let decode = || match minor {
        ..10 => line_before_3_10(table, is_whole, first_line, instruction),
        10 => line_in_3_10(table, first_line, instruction),
        _ => line_at(table, first_line, instruction),
    };
    names.line((minor, instruction, first_line, is_whole, table), || decode().unwrap_or(0))
}

/// A string is an array of code points, each of one width. A lone surrogate becomes U+FFFD.
fn decode(bytes: &[u8], width: u8) -> Option<String> {
    let point = |unit: &[u8]| unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
    let units = [1, 2, 4].contains(&width).then(|| bytes.chunks_exact(width.into()))?;
    Some(
        units
            .map(|unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(name: &str, width: u8) -> Vec<u8> {
        let unit = |point: char| u32::from(point).to_le_bytes().into_iter().take(width.into());
        let name: Vec<_> = name.chars().flat_map(unit).collect();
        let (ends, starts) = ([name.len() as u16 + 2, 4, 4], [2, 0, 1]);
        let item = Item {
            first_line: 7,
            ends,
            starts,
            text_widths: [width, 1],
            ..bytemuck::Zeroable::zeroed()
        };
        let padding = vec![0; (name.len() + 2).wrapping_neg() % 8];
        [
            bytemuck::bytes_of(&item),
            b"..",
            &name,
            &padding,
            b"a.py....",
            &[0xff, 0xd8, 0, 0],
            b"....",
        ]
        .concat()
    }

    /// Each width of string is read, and like bytes of two widths are two names.
    #[test]
    fn names_of_every_width() {
        let names = [("größe", 1), ("计算", 2), ("𠀀", 4), ("AB", 1), ("\u{4241}", 2)];
        let bytes: Vec<_> = names.iter().flat_map(|&(name, width)| frame(name, width)).collect();
        let mut calls = Calls::new();
        read(11, &bytes, &mut Names::default(), &mut calls).unwrap();
        let described = |call: &Call| match call {
            Call::Frame(Line { function, line }) => {
                format!("{} {}:{line}", function.name, function.file)
            }
            _ => String::new(),
        };
        assert!(calls.iter().map(described).eq(names.map(|(name, _)| format!("{name} a.py:8"))));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Damage to later frames leaves the earlier ones as they were.
        #[test]
        fn damage_stays_local(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6), cut in 0..9usize) {
            let mut later = [frame("second", 2), frame("third", 4)].concat();
            for (place, byte) in damage {
                *place.get_mut(&mut later) = byte;
            }
            let mut calls = Calls::new();
            read(11, &[&frame("first", 1), &later[..later.len() - cut]].concat(), &mut Names::default(), &mut calls);
            prop_assert!(matches!(&calls[0], Call::Frame(line) if line.function.name == "first"));
        }
    }
}
