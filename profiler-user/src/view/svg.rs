//! A flame graph as one SVG file.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::{folded, heading, resident};
use crate::model::text;
use crate::query::{Aggregate, FrameKind};

pub fn write_svg(aggregate: &Aggregate, by: Option<&str>, output: impl Write) -> io::Result<()> {
    let mut palette = PaletteMap::default();
    // inferno takes one such ending off each name, and it keeps like names of two kinds apart.
    let dress = |name: String, kind| {
        let ending = match kind {
            FrameKind::Kernel => 'k',
            FrameKind::Jit | FrameKind::Interpreted => 'j',
            FrameKind::Native => 'w',
            FrameKind::Unnamed | FrameKind::Missing => 'i',
        };
        let dressed = format!("{name}_[{ending}]");
        palette.insert(&dressed, colour(&name, kind));
        dressed
    };
    let mut lines: Vec<_> = folded::lines(aggregate, by, dress).collect();
    if aggregate.current.total <= 0 {
        lines = vec!["no samples 1".into()];
    }

    let measure = aggregate.measure();
    let mut options = Options::default();
    (options.count_name, options.factor) = match measure.unit.as_str() {
        "nanoseconds" => ("ms".into(), 1e-6),
        unit => (text::printable(unit), 1.0),
    };
    options.title = match aggregate.is_of_memory() {
        true => format!("nsprof · {}", resident::WHAT_IS_COUNTED),
        false => "nsprof".into(),
    };
    options.subtitle = Some(heading(aggregate).trim_end().replace('\n', " · "));
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    // Root first, as on the web page: one tall, thin stack would push the rest off the screen.
    options.direction = Direction::Inverted;
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), output)
}

/// As on the web page. The shade varies with the name, to tell neighbours apart.
fn colour(name: &str, kind: FrameKind) -> Color {
    let [r, g, b] = match kind {
        FrameKind::Native => [225, 175, 95],
        FrameKind::Kernel => [105, 185, 175],
        FrameKind::Jit => [175, 150, 225],
        FrameKind::Interpreted => [120, 170, 225],
        FrameKind::Unnamed => [185, 185, 185],
        FrameKind::Missing => [225, 110, 110],
    };
    let shade = (crc32fast::hash(name.as_bytes()) % 30) as u8;
    Color { r: r + shade, g: g + shade, b: b + shade }
}
