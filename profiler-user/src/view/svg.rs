//! A flame graph as one SVG file.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::{folded, heading};
use crate::model::text;
use crate::query::{Digest, Kind};

pub fn write_svg(digest: &Digest, by: Option<&str>, output: impl Write) -> io::Result<()> {
    let mut palette = PaletteMap::default();
    // inferno takes one such ending off each name, and it keeps like names of two kinds apart.
    let dress = |name: String, kind| {
        let ending = match kind {
            Kind::Kernel => 'k',
            Kind::Jit | Kind::Interpreted => 'j',
            Kind::Native => 'w',
            Kind::Unnamed | Kind::Missing => 'i',
        };
        let dressed = format!("{name}_[{ending}]");
        palette.insert(&dressed, colour(&name, kind));
        dressed
    };
    let mut lines: Vec<_> = folded::lines(digest, by, dress).collect();
    if digest.current.total <= 0 {
        lines = vec!["no samples 1".into()];
    }

    let measure = digest.measure();
    let mut options = Options::default();
    (options.count_name, options.factor) = match measure.unit.as_str() {
        "nanoseconds" => ("ms".into(), 1e-6),
        unit => (text::printable(unit), 1.0),
    };
    options.title = "nsprof".into();
    options.subtitle = Some(heading(digest).trim_end().replace('\n', " · "));
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    // Root first, as on the web page: one tall, thin stack would push the rest off the screen.
    options.direction = Direction::Inverted;
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), output)
}

/// As on the web page. The shade varies with the name, to tell neighbours apart.
fn colour(name: &str, kind: Kind) -> Color {
    let [r, g, b] = match kind {
        Kind::Native => [225, 175, 95],
        Kind::Kernel => [105, 185, 175],
        Kind::Jit => [175, 150, 225],
        Kind::Interpreted => [120, 170, 225],
        Kind::Unnamed => [185, 185, 185],
        Kind::Missing => [225, 110, 110],
    };
    let shade = (crc32fast::hash(name.as_bytes()) % 30) as u8;
    Color { r: r + shade, g: g + shade, b: b + shade }
}
