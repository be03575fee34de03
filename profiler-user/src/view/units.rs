//! Values, shares and names as text.

use crate::model::{EventKind, text};
use crate::profile::Measure;
use crate::query::{Change, FrameKind, Frames};

pub fn spaced_amount(value: i64, measure: &Measure) -> String {
    let sign = if value < 0 { "-" } else { "" };
    match measure.unit.as_str() {
        "nanoseconds" => format!("{:.2} s", value as f64 / 1e9),
        "microseconds" => format!("{:.2} s", value as f64 / 1e6),
        "milliseconds" => format!("{:.2} s", value as f64 / 1e3),
        "bytes" => format!("{sign}{}", bytesize::ByteSize(value.unsigned_abs())),
        _ => value.to_string(),
    }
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
    let is_wall = *measure == Measure::wall();
    if is_wall { EventKind::Wait.info() } else { measure.event()? }.rate_unit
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
