//! A flame graph as one SVG file. The root is on top, as on the web page: one tall, thin stack would
//! push the rest off the screen.

use std::io::{self, Write};

use engine::page::Archive;
use engine::profile::Unit;
use engine::query::{Aggregate, FrameKind, Verdict};
use engine::view::flame::{CallTree, Flame, FrameBox, heat};
use engine::view::{names, resident, units};
use quick_xml::escape::partial_escape;

use super::{heading, page};
use crate::model::text;

const SCRIPT: &str = include_str!("../../page/svg.js");
const STYLE: &str = "text { font: 12px monospace; fill: #222 } g, .button { cursor: pointer } \
    rect { stroke: #fafaf8 } .found rect { fill: #e858e8 } .cursor rect { stroke: #222; stroke-width: 3 } \
    .button { fill: #15c }";
const ROW: usize = 17;
/// Of the heading, so that it fits a narrow window.
const LINE_COLUMNS: usize = 90;
const LONGEST_LABEL: usize = 80;
/// As a share of the width.
const NARROWEST: f64 = 1e-4;
/// So many entries of the key fit a telephone's screen.
const KEY_COLUMNS: usize = 3;
const KINDS: [(FrameKind, &str, [u8; 3]); 6] = [
    (FrameKind::Native, "native", [225, 175, 95]),
    (FrameKind::Kernel, "kernel", [105, 185, 175]),
    (FrameKind::Jit, "generated", [175, 150, 225]),
    (FrameKind::Interpreted, "interpreted", [120, 170, 225]),
    (FrameKind::Unnamed, "unnamed", [185, 185, 185]),
    (FrameKind::Missing, "missing", [225, 110, 110]),
];
/// With the change as a share of both sides together.
const CHANGES: [(&str, f64); 5] =
    [("new", 1.0), ("grew", 0.3), ("same", 0.0), ("shrank", -0.3), ("gone", -1.0)];

/// A search goes by the archive, which has the boxes that are too small to be drawn.
pub fn write_svg(
    aggregate: &Aggregate,
    archive: &Archive,
    mut output: impl Write,
) -> io::Result<()> {
    let (table, mut tree) =
        (aggregate.stacks.as_ref().ok_or(io::ErrorKind::InvalidInput)?, CallTree::default());
    tree.update(table);
    let boxes = Flame::new(aggregate, table, &tree).boxes(&[], NARROWEST);
    let lines = heading_lines(aggregate, boxes.is_empty());
    // The key's two rows, the buttons, a search's result and the frame under the pointer.
    let (body, top) = (lines.len() * ROW, 6 * ROW);
    let height = body + top + boxes.last().map_or(0, |deepest| deepest.depth + 2) * ROW;
    writeln!(output, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(
        output,
        r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fafaf8"/>"##
    )?;
    for (row, line) in (1..).zip(&lines) {
        writeln!(
            output,
            r#"<text class="heading" x="8" y="{}">{}</text>"#,
            row * ROW,
            partial_escape(line)
        )?;
    }
    writeln!(output, r#"<svg id="body" y="{body}">"#)?;
    write_controls(aggregate, &mut output)?;

    let names: Vec<_> = boxes.iter().map(|it| text::printable(&it.step.name(aggregate))).collect();
    let labels = names::fit_all(names.iter().cloned(), LONGEST_LABEL);
    for ((frame @ &FrameBox { depth, left, width, .. }, name), label) in
        boxes.iter().zip(names).zip(labels)
    {
        let (figures, colour) = describe(aggregate, frame, &name);
        let title = format!("{name} ({figures})");
        let (title, label, fill) =
            (partial_escape(&title), partial_escape(&label), hex::encode(colour));
        let (x, y, width) = (100.0 * left, top + depth * ROW, 100.0 * width);
        writeln!(
            output,
            r##"<g><title>{title}</title><svg x="{x:.5}%" y="{y}" width="{width:.5}%" height="{ROW}"><rect width="100%" height="100%" fill="#{fill}"/><text x="3" y="12">{label}</text></svg></g>"##
        )?;
    }
    writeln!(output, "</svg>")?;
    page::embed(archive, &mut output)?;
    let script = page::joined(&[page::ENGINE_MODULE, SCRIPT]);
    writeln!(output, "<script>{{\n{}}}</script></svg>", partial_escape(&script))
}

fn write_controls(aggregate: &Aggregate, output: &mut impl Write) -> io::Result<()> {
    let key = match aggregate.base {
        Some(_) => CHANGES.map(|(title, change)| (title, colour_of_change(change))).to_vec(),
        None => KINDS.map(|(_, title, colour)| (title, colour)).to_vec(),
    };
    for (at, (title, colour)) in key.into_iter().enumerate() {
        let (x, y) = (8 + at % KEY_COLUMNS * 110, (1 + at / KEY_COLUMNS) * ROW);
        let (fill, above, after) = (hex::encode(colour), y - 11, x + 16);
        writeln!(
            output,
            r##"<rect x="{x}" y="{above}" width="13" height="13" fill="#{fill}"/><text x="{after}" y="{y}">{title}</text>"##
        )?;
    }
    let [buttons, matched, details] = [3, 4, 5].map(|row| row * ROW);
    for (id, x, title) in [("search", 8, "Search (/)"), ("reset", 118, "Zoom out (Esc)")] {
        writeln!(output, r#"<text id="{id}" class="button" x="{x}" y="{buttons}">{title}</text>"#)?;
    }
    writeln!(
        output,
        r#"<text id="matched" x="8" y="{matched}"/><text id="details" x="8" y="{details}"/>"#
    )
}

fn heading_lines(aggregate: &Aggregate, is_empty: bool) -> Vec<String> {
    let heading = heading(aggregate);
    let remarks = [
        (aggregate.is_of_memory(), resident::WHAT_IS_COUNTED),
        (
            aggregate.base.is_some(),
            "A width is of both sides together. Changes within sampling noise have no colour.",
        ),
        (is_empty, "There are no samples."),
    ];
    let mut lines: Vec<String> = Vec::new();
    for sentence in heading.lines().chain(remarks.into_iter().filter(|it| it.0).map(|it| it.1)) {
        for (at, part) in sentence.split_inclusive(", ").enumerate() {
            match lines.last_mut().filter(|line| at > 0 && line.len() + part.len() <= LINE_COLUMNS)
            {
                Some(line) => *line += part,
                None => lines.push(part.to_owned()),
            }
        }
    }
    lines
}

/// A box's figures and colour.
fn describe(aggregate: &Aggregate, frame: &FrameBox, name: &str) -> (String, [u8; 3]) {
    let (measure, kind, [now, _]) = (aggregate.measure(), frame.step.kind(aggregate), frame.total);
    let amount = |value: i64| match measure.unit.as_str() {
        "nanoseconds" => format!("{} ms", grouped((value as f64 / 1e6).round() as i64)),
        unit if Unit::called(unit) == Unit::Other || unit == "bytes" => {
            format!("{} {}", grouped(value), text::printable(unit).replace('(', ""))
        }
        _ => units::spaced_amount(value, &measure),
    };
    let Some(judge) = aggregate.judge() else {
        // The shade varies with the name, to tell neighbours apart.
        let shade = (crc32fast::hash(name.as_bytes()) % 30) as u8;
        let colour = KINDS.iter().find(|it| it.0 == kind).map_or([0; 3], |it| it.2);
        return (
            format!("{}, {:.2}%", amount(now), 100.0 * frame.width),
            colour.map(|it| it + shade),
        );
    };
    let change = judge.change(frame.total);
    let noise = if change.verdict() == Verdict::Noise { ", within noise" } else { "" };
    let figures = format!(
        "now {}, base {}, {}{noise}",
        amount(now),
        amount(change.base),
        units::relative_change(change)
    );
    (figures, colour_of_change(heat(change)))
}

/// Red for what grew and blue for what shrank, from -1 to 1.
fn colour_of_change(share: f64) -> [u8; 3] {
    let full = if share > 0.0 { [240.0, 90.0, 80.0] } else { [85.0, 150.0, 240.0] };
    full.map(|full: f64| (222.0 + (full - 222.0) * share.abs().sqrt()) as u8)
}

/// As in 1,234,567. It is not negative.
fn grouped(value: i64) -> String {
    if value < 1000 {
        value.to_string()
    } else {
        format!("{},{:03}", grouped(value / 1000), value % 1000)
    }
}
