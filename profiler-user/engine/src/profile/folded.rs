//! Reads folded stacks: `root;caller;leaf VALUE`, or for a comparison `BASE NOW` at the end.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashMap;

use super::parse::{ENTRY_BYTES, MemoryBudget, NUMBER_BYTES};
use super::saved_base::BASE_LABEL;
use super::unit::FRACTIONS;
use super::{Builder, JIT, KERNEL_IMAGE, Labels, MappedCode, Measure, Parsed};
use crate::model::{Address, Function, text};

/// The largest sum that gets the finest unit, so that many such files can still be added up.
const LARGEST_FINE_SUM: f64 = 1e8;
/// The share of the sum that rounding may move, which no view would show.
const LARGEST_ROUNDING: f64 = 1e-5;

#[derive(Clone, Copy)]
enum Number {
    Whole(i64),
    Fraction(f64),
}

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
    let stack_before_two = |(_, line)| Some(value(value(line).ok()?.0).ok()?.0);
    let stacks = lines.clone().map(stack_before_two);
    let has_base =
        stacks.clone().all(|it| it.is_some()) && stacks.flatten().any(|it| !it.is_empty());
    let rows = lines.map(|(number, line)| {
        let (frames, now) = value(line).with_context(|| format!("line {number}"))?;
        let (frames, before) = if has_base { value(frames)? } else { (frames, Number::Whole(0)) };
        Ok((frames, [now, before]))
    });
    let (head, parts) = head(rows.clone().map(|row| row.map(|(_, values)| values)))?;

    let mut builder = Builder::like(&head);
    let mut of_base = Labels::default();
    of_base.text(BASE_LABEL, "true");
    let [current, base] = [Labels::default(), of_base].map(|labels| builder.labels(&labels));
    let (mut locations, mut stack) = (HashMap::default(), Vec::new());
    for row in rows {
        let (frames, values) = row?;
        let [now, before] = values.map(|number| number.in_parts(parts));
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
        // py-spy counts so the samples in which a thread had no frame.
        if stack.is_empty() {
            stack.push(builder.synthetic("[unknown]"));
        }
        builder.add_values(current, &stack, [now]);
        if has_base {
            builder.add_values(base, &stack, [before.saturating_neg()]);
        }
    }
    ensure!(!locations.is_empty(), "it has no stack");
    Parsed::of(&builder.finish(0, Duration::ZERO))
}

/// The unit and the period that suit these values, and how many of that unit make one.
fn head(values: impl Iterator<Item = Result<[Number; 2]>> + Clone) -> Result<(Parsed, f64)> {
    let (mut sum, mut divisor, mut has_fractions) = (0.0, 0, false);
    for pair in values.clone() {
        for number in pair? {
            sum += number.real().abs();
            match number {
                Number::Whole(whole) => divisor = common_divisor(divisor, whole.unsigned_abs()),
                Number::Fraction(_) => has_fractions = true,
            }
        }
    }
    let mut head = Parsed { period_measure: Measure::samples(), ..Parsed::default() };
    let (unit, parts) = match has_fractions {
        true => FRACTIONS[usize::from(sum > LARGEST_FINE_SUM)],
        false => ("count", 1.0),
    };
    ensure!(sum * parts < i64::MAX as f64, "its values add up to {sum:e}, which is too much");
    head.columns.push(Measure::new("samples", unit));
    if has_fractions {
        let error = |it: Number| (it.in_parts(parts) as f64 / parts - it.real()).abs();
        let rounding: f64 = values.flatten().flatten().map(error).sum();
        ensure!(
            rounding <= LARGEST_ROUNDING * sum,
            "its values are too small to be kept in {unit}: multiply them all by 1,000,000"
        );
    } else {
        // A tool that weighs its samples gives each the same weight.
        head.period = divisor.cast_signed();
    }
    Ok((head, parts))
}

pub fn common_divisor(mut one: u64, mut other: u64) -> u64 {
    while other != 0 {
        (one, other) = (other, one % other);
    }
    one
}

impl Number {
    fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Fraction(real) => real,
        }
    }

    fn in_parts(self, parts: f64) -> i64 {
        match self {
            Self::Whole(whole) => whole.saturating_mul(parts as i64),
            Self::Fraction(real) => (real * parts).round() as i64,
        }
    }
}

/// What comes before the last word, and that word's value.
fn value(line: &str) -> Result<(&str, Number)> {
    let (rest, word) = line.rsplit_once([' ', '\t']).unwrap_or(("", line));
    let real = || word.parse().ok().filter(|real: &f64| real.is_finite());
    let number = match word.parse().map_err(|_| real()) {
        Ok(whole) => Number::Whole(whole),
        Err(Some(real)) if real.fract() == 0.0 && real.abs() < 1e18 => Number::Whole(real as i64),
        Err(Some(real)) => Number::Fraction(real),
        Err(None) if word.replace(',', "").parse::<f64>().is_ok_and(f64::is_finite) => {
            bail!("its value has a comma: write 1234.5, with a point and no separators")
        }
        Err(None) => bail!("it does not end in a space and a number"),
    };
    Ok((rest.trim_end(), number))
}

/// FlameGraph's scripts mark the kernel's frames, generated code and inlined calls. async-profiler
/// also marks Java that is interpreted, or from the first compiler.
fn location(name: &str, builder: &mut Builder) -> u64 {
    let (name, path, start) = match name.rsplit_once("_[").filter(|(name, _)| !name.is_empty()) {
        Some((name, "k]")) => (name, KERNEL_IMAGE, u64::MAX - 1),
        Some((name, "j]" | "0]" | "1]")) => (name, JIT, 0),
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
        assert!(fault(b"a;b 1\n\na;c nan\n").contains("line 3: it does not end in"));
        assert!(fault(b"a 1,5").contains("line 1: its value has a comma"));
        assert!(fault(b"1\n2\n").contains("it has no stack"));
        assert!(fault(b"a 1e-12\nb 2e-9").contains("too small"));
        assert!(fault(b"a 0.5\nb 1e13").contains("too much"));
        assert!(fault(b"a;\xe9 1\n").contains("not UTF-8"));
    }

    #[test]
    fn two_values_on_every_line_are_a_comparison() {
        assert_eq!(stacks(b"a 1 2").unwrap(), [("a".into(), 2), ("a".into(), -1)]);
        assert_eq!(stacks(b"a 1 2\nb 3").unwrap(), [("a 1".into(), 2), ("b".into(), 3)]);
    }

    /// py-spy writes such a line, and its samples belong in the total.
    #[test]
    fn a_count_may_have_no_stack() {
        let unknown = |value| ("[unknown]".to_owned(), value);
        assert_eq!(stacks(b" 7\nf (a.py:3) 2\n").unwrap(), [unknown(7), ("f (a.py:3)".into(), 2)]);
        assert_eq!(stacks(b" 7 8\nf 1 2").unwrap()[..2], [unknown(8), unknown(-7)]);
        assert_eq!(stacks(b"42 7").unwrap(), [("42".into(), 7)]);
    }

    /// A Java method is one function, whichever way it ran.
    #[test]
    fn marks_are_no_part_of_a_name() {
        assert_eq!(stacks(b"A.f_[0];A.f_[1];A.f_[j];A.f_[i] 1").unwrap()[0].0, "A.f;A.f;A.f;A.f");
    }

    /// The period is the weight of one sample, and fractions count no samples.
    #[test]
    fn the_values_give_the_unit_and_the_period() {
        let head = |text: &str| {
            let parsed = Parsed::read(text.as_bytes(), 1 << 20).unwrap();
            assert_eq!(parsed.period_measure, Measure::samples());
            (parsed.measure().unit.clone(), parsed.period, parsed.values(&parsed.samples[0])[0])
        };
        assert_eq!(head("a 3000\nb 2e3\nc 0"), ("count".into(), 1000, 3000));
        assert_eq!(head("a 4 8\nb 6 0"), ("count".into(), 2, 8));
        assert_eq!(head("a 1e-05\nb 2"), ("billionths".into(), 0, 10_000));
        assert_eq!(head("a 0.30000000000000004\nb 1e9"), ("millionths".into(), 0, 300_000));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn no_fraction_is_lost(values in prop::collection::vec(0..10_000_000_000i64, 1..9)) {
            let line = |value: &i64| format!("a {}.{:06}\n", value / 1_000_000, value % 1_000_000);
            let text = values.iter().map(line).collect::<String>() + "b 0.5";
            prop_assert_eq!(stacks(text.as_bytes()).unwrap()[0].1, 1000 * values.iter().sum::<i64>());
        }

        #[test]
        fn no_value_is_lost(lines in prop::collection::vec(("[ab][ab; _\\[k\\]]{0,9}", 0..99i64), 1..9)) {
            let text: String = lines.iter().map(|(stack, value)| format!("{stack} {value}\n")).collect();
            let total: i64 = stacks(text.as_bytes()).unwrap().iter().map(|(_, value)| value).sum();
            prop_assert_eq!(total, lines.iter().map(|(_, value)| value).sum::<i64>());
        }
    }
}
