//! Reads folded stacks: `root;caller;leaf VALUE`, or for a comparison `BASE NOW` at the end.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;

use super::parse::{ENTRY_BYTES, MemoryBudget, NUMBER_BYTES};
use super::saved_base::BASE_LABEL;
use super::{Builder, JIT, KERNEL_IMAGE, Labels, MappedCode, Measure, Parsed};
use crate::model::{Address, Function, text};

/// A protobuf message has control characters from its first bytes on.
pub fn is_text(bytes: &[u8]) -> bool {
    let is_plain = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    Encoding::for_bom(bytes).is_some() || bytes.iter().take(256).all(is_plain)
}

/// The file does not say what its values count, so they are called samples.
pub fn read(bytes: &[u8], mut budget: MemoryBudget) -> Result<Parsed> {
    let (content, _, is_garbled) = UTF_8.decode(bytes);
    ensure!(!is_garbled, "its text is not UTF-8");
    let lines =
        (1..).zip(content.split('\n').flat_map(|it| it.trim_end().split('\r')).map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let has_base = lines.clone().all(|(_, line)| value(line).and_then(|it| value(it.0)).is_ok());

    let mut builder =
        Builder::like(&Parsed { columns: vec![Measure::samples()], ..Parsed::default() });
    let mut of_base = Labels::default();
    of_base.text(BASE_LABEL, "true");
    let [current, base] = [Labels::default(), of_base].map(|labels| builder.labels(&labels));
    let (mut locations, mut stack) = (HashMap::default(), Vec::new());
    for (number, line) in lines {
        let (mut frames, now) = value(line).with_context(|| format!("line {number}"))?;
        let mut before = 0;
        if has_base {
            (frames, before) = value(frames)?;
        }
        budget.take(2 * ENTRY_BYTES)?;
        stack.clear();
        for name in frames.rsplit(';').map(str::trim).filter(|name| !name.is_empty()) {
            budget.take(if locations.contains_key(name) {
                2 * NUMBER_BYTES
            } else {
                3 * ENTRY_BYTES
            })?;
            stack.push(*locations.entry(name).or_insert_with(|| location(name, &mut builder)));
        }
        builder.add_values(current, &stack, [now]);
        if has_base {
            builder.add_values(base, &stack, [before.saturating_neg()]);
        }
    }
    ensure!(!locations.is_empty(), "it has no stack");
    Parsed::of(&builder.finish(0, Duration::ZERO, &[]))
}

/// What comes before the last word, and that word's value.
fn value(line: &str) -> Result<(&str, i64)> {
    let expected = "it does not end in a space and a whole number";
    let (rest, word) = line.rsplit_once([' ', '\t']).context(expected)?;
    let whole = word.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|it| it == b'0'));
    Ok((rest.trim_end(), whole.map_or(word, |(whole, _)| whole).parse().ok().context(expected)?))
}

/// FlameGraph's scripts mark the kernel's frames, generated code and inlined calls.
fn location(name: &str, builder: &mut Builder) -> u64 {
    let (name, path, start) = match name.rsplit_once("_[").filter(|(name, _)| !name.is_empty()) {
        Some((name, "k]")) => (name, KERNEL_IMAGE, u64::MAX - 1),
        Some((name, "j]")) => (name, JIT, 0),
        Some((name, "i]")) => (name, "", 0),
        _ => (name, "", 0),
    };
    let name = text::borrowed(name.as_bytes());
    if path.is_empty() {
        return builder.synthetic(&name);
    }
    let range = Address(start)..Address(start + 1);
    let module = MappedCode { range, path: path.into(), ..MappedCode::default() };
    builder.location(&module, Address(start), &[Function::called(name).into()])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stacks(bytes: &[u8]) -> Result<Vec<(String, i64)>> {
        let parsed = Parsed::read(bytes, 1 << 20)?;
        let name = |&location: &u32| {
            let (function, _) = parsed.lines(&parsed.locations[location as usize])[0];
            parsed.string(parsed.functions[function as usize].name)
        };
        let stacks = parsed.samples.iter().map(|sample| {
            let names: Vec<_> = parsed.stack(sample).iter().rev().map(name).collect();
            (names.join(";"), parsed.values(sample)[0])
        });
        Ok(stacks.collect())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = stacks("main;é f 3\nmain;read 2\n".as_bytes()).unwrap();
        assert_eq!(clean, [("main;é f".into(), 3), ("main;read".into(), 2)]);
        let untidy = "\u{feff}# perf\r\n main;é f\t3.0 \r\n\r\nmain; read_[k];  2";
        let wide: Vec<_> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [untidy.as_bytes(), &wide, "main;é f 3\rmain;read 2\r".as_bytes()] {
            assert_eq!(stacks(bytes).unwrap(), clean);
        }
    }

    #[test]
    fn a_fault_is_named() {
        let fault = |bytes| format!("{:#}", stacks(bytes).unwrap_err());
        assert!(fault(b"a;b 1\n\na;c 1.5\n").contains("line 3: it does not end in"));
        assert!(fault(b"a;\xe9 1\n").contains("not UTF-8"));
    }

    #[test]
    fn two_values_on_every_line_are_a_comparison() {
        assert_eq!(stacks(b"a 1 2").unwrap(), [("a".into(), 2), ("a".into(), -1)]);
        assert_eq!(stacks(b"a 1 2\nb 3").unwrap(), [("a 1".into(), 2), ("b".into(), 3)]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn no_value_is_lost(lines in prop::collection::vec(("[ab][ab; _\\[k\\]]{0,9}", 0..99i64), 1..9)) {
            let text: String = lines.iter().map(|(stack, value)| format!("{stack} {value}\n")).collect();
            let total: i64 = stacks(text.as_bytes()).unwrap().iter().map(|(_, value)| value).sum();
            prop_assert_eq!(total, lines.iter().map(|(_, value)| value).sum::<i64>());
        }
    }
}
