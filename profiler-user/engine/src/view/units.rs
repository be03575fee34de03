//! Values, shares and names as text.

use crate::model::{EventKind, text};
use crate::profile::{Measure, Unit};
use crate::query::{Change, FrameKind, Frames};

pub fn spaced_amount(value: i64, measure: &Measure) -> String {
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    match Unit::called(&measure.unit) {
        Unit::Nanoseconds(factor) => {
            // A column is easiest to read in one unit, so only what seconds would hide has another.
            let nanoseconds = size as f64 * factor as f64;
            match nanoseconds {
                1.0..1e3 => format!("{sign}{nanoseconds} ns"),
                1e3..1e6 => format!("{sign}{:.2} µs", nanoseconds / 1e3),
                1e6..1e7 => format!("{sign}{:.2} ms", nanoseconds / 1e6),
                _ => format!("{sign}{:.2} s", nanoseconds / 1e9),
            }
        }
        Unit::Bytes(factor) => match size.checked_mul(factor.unsigned_abs()) {
            Some(bytes) => format!("{sign}{}", bytesize::ByteSize(bytes)),
            None => format!("{:.1} EiB", value as f64 * factor as f64 / 2f64.powi(60)),
        },
        Unit::Gcu(factor) => format!("{} GCU", decimal(value as f64 * factor / 1e9)),
        Unit::Fraction(parts) => decimal(value as f64 / parts),
        Unit::Other => value.to_string(),
    }
}

/// With three decimals, or as many more as show three digits, and no zeros at the end.
pub fn decimal(number: f64) -> String {
    let places = (2.0 - number.abs().log10().floor()).clamp(3.0, 12.0) as usize;
    format!("{number:.places$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// As one word, so that a table can be split at its spaces.
pub fn amount(value: i64, measure: &Measure) -> String {
    spaced_amount(value, measure).replace(' ', "")
}

/// What was measured, as in "3.20s of CPU".
pub fn title(measure: &Measure) -> String {
    match measure.event() {
        Some(event) => event.name.into(),
        None if *measure == Measure::wall() => "wall time".into(),
        None => text::printable(&measure.kind),
    }
}

pub fn rate_unit(measure: &Measure) -> Option<&'static str> {
    if measure.has_waits() { EventKind::Wait.info() } else { measure.event()? }.rate_unit
}

/// In the [`rate_unit`], or else as an amount for each second.
pub fn rate(value: i64, nanoseconds: i64, measure: &Measure) -> String {
    let rate = value as f64 / nanoseconds.max(1) as f64;
    match rate_unit(measure) {
        Some(_) => format!("{rate:.2}"),
        None => amount((rate * 1e9) as i64, measure),
    }
}

pub fn change(value: i64, measure: &Measure) -> String {
    format!("{}{}", if value > 0 { "+" } else { "" }, amount(value, measure))
}

pub fn share(value: i64, whole: i64) -> String {
    format!("{:.1}%", 100.0 * value as f64 / whole.saturating_abs().max(1) as f64)
}

/// Of the base, as in "+200%".
pub fn relative_change(change: Change) -> String {
    match 100.0 * change.growth() as f64 / (change.base as f64).abs() {
        _ if change.growth() == 0 => "0%".into(),
        _ if change.base == 0 => "new".into(),
        _ if change.now == 0 => "gone".into(),
        percent if percent.abs() < 10.0 => format!("{percent:+.1}%"),
        percent => format!("{percent:+.0}%"),
    }
}

/// Each fits the columns, and no two are the same text.
pub fn functions(
    frames: &Frames,
    wanted: impl Iterator<Item = u32>,
    columns: usize,
) -> Vec<String> {
    super::names::fit_all(wanted.map(|frame| function(frames, frame)), columns)
}

/// Safe for a terminal. The kernel's `memcpy` is not libc's, so it is marked as perf marks it.
pub fn function(frames: &Frames, frame: u32) -> String {
    let mark = if frames.kind(frame) == FrameKind::Kernel { "[k] " } else { "" };
    format!("{mark}{}", text::printable(frames.name(frame)))
}

pub fn label_value(value: &str) -> String {
    if value.is_empty() { "(none)".into() } else { text::printable(value) }
}

pub fn shortened(mut text: String, characters: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(characters) {
        text.replace_range(end.., "…");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of pprof's units is known, and no amount but 0 reads as 0.
    #[test]
    fn amounts_have_their_units() {
        for (value, unit, expected) in [
            (0, "nanoseconds", "0.00 s"),
            (-2_500_000, "microseconds", "-2.50 s"),
            (1_500, "us", "1.50 ms"),
            (-300, "Microsecond", "-300.00 µs"),
            (7, "ns", "7 ns"),
            (2, "hrs", "7200.00 s"),
            (-1_536, "kilobytes", "-1.5 MiB"),
            (1 << 20, "PB", "1024.0 EiB"),
            (1_500, "milligcu", "1.5 GCU"),
            (100_000_000_000, "billionths", "100"),
            (12_345, "billionths", "0.0000123"),
            (0, "millionths", "0"),
            (12, "count", "12"),
        ] {
            assert_eq!(spaced_amount(value, &Measure::new("any", unit)), expected);
        }
    }
}
