//! A flame graph as one SVG file. The root is on top, as on the web page: one tall, thin stack would
//! push the rest off the screen.

mod boxes;

use std::io::{self, Write};

use boxes::{Boxes, FrameBox};
use quick_xml::escape::partial_escape;

use super::{heading, names, resident, units};
use crate::model::text;
use crate::query::{Aggregate, Change, FrameKind};

const SCRIPT: &str = include_str!("../../../page/svg.js");
const STYLE: &str = "text { font: 12px monospace; fill: #222 } g, .button { cursor: pointer } \
    rect { stroke: #fafaf8 } .found rect { fill: #e858e8 } .button { fill: #15c }";
const ROW: usize = 17;
/// Of the heading, so that it fits a narrow window.
const LINE_COLUMNS: usize = 90;
const LONGEST_LABEL: usize = 80;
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

pub fn write_svg(aggregate: &Aggregate, mut output: impl Write) -> io::Result<()> {
    let stack_table = aggregate.stack_table.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    let Boxes { names, all } = Boxes::of(aggregate, stack_table);
    let lines = heading_lines(aggregate, all.is_empty());
    // The key, the buttons and the line for the frame under the pointer follow the heading.
    let top = (lines.len() + 4) * ROW;
    let height = top + all.last().map_or(0, |deepest| deepest.depth + 2) * ROW;
    writeln!(output, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(
        output,
        r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fafaf8"/>"##
    )?;
    for (row, line) in (1..).zip(&lines) {
        writeln!(output, r#"<text x="8" y="{}">{}</text>"#, row * ROW, partial_escape(line))?;
    }
    let key = match aggregate.base {
        Some(_) => CHANGES.map(|(title, change)| (title, colour_of_change(change))).to_vec(),
        None => KINDS.map(|(_, title, colour)| (title, colour)).to_vec(),
    };
    let [y, buttons, details] = [1, 2, 3].map(|row| (lines.len() + row) * ROW);
    for (x, (title, colour)) in (8..).step_by(110).zip(key) {
        let (fill, above, after) = (hex::encode(colour), y - 11, x + 16);
        writeln!(
            output,
            r##"<rect x="{x}" y="{above}" width="13" height="13" fill="#{fill}"/><text x="{after}" y="{y}">{title}</text>"##
        )?;
    }
    for (id, x, y, title) in
        [("search", 8, buttons, "Search (/)"), ("reset", 118, buttons, "Zoom out (Esc)")]
    {
        writeln!(output, r#"<text id="{id}" class="button" x="{x}" y="{y}">{title}</text>"#)?;
    }
    writeln!(
        output,
        r#"<text id="matched" x="250" y="{buttons}"/><text id="details" x="8" y="{details}"/>"#
    )?;

    let labels =
        names::fit_all(all.iter().map(|it| text::printable(&names[it.name].0)), LONGEST_LABEL);
    for (frame @ &FrameBox { name, depth, left, width, .. }, label) in all.iter().zip(labels) {
        let (name, kind) = &names[name];
        let (figures, colour) = describe(aggregate, frame, (name, *kind));
        let title = format!("{} ({figures})", text::printable(name));
        let (title, label, fill) =
            (partial_escape(&title), partial_escape(&label), hex::encode(colour));
        let (x, y, width) = (100.0 * left, top + depth * ROW, 100.0 * width);
        writeln!(
            output,
            r##"<g><title>{title}</title><svg x="{x:.5}%" y="{y}" width="{width:.5}%" height="{ROW}"><rect width="100%" height="100%" fill="#{fill}"/><text x="3" y="12">{label}</text></svg></g>"##
        )?;
    }
    writeln!(output, "<script>{}</script></svg>", partial_escape(SCRIPT))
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
fn describe(
    aggregate: &Aggregate,
    frame: &FrameBox,
    (name, kind): (&str, FrameKind),
) -> (String, [u8; 3]) {
    let (measure, [now, base]) = (aggregate.measure(), frame.values);
    let amount = |value: i64| match measure.unit.as_str() {
        "nanoseconds" => format!("{} ms", grouped((value as f64 / 1e6).round() as i64)),
        unit => format!("{} {}", grouped(value), text::printable(unit).replace('(', "")),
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
    let unscaled = (base as f64 / aggregate.base_factor()).round() as i64;
    let change = Change { base, ..judge.change([now, unscaled]) };
    let is_noise = !change.is_beyond_noise;
    let noise = if is_noise && now != base { ", within noise" } else { "" };
    let figures = format!(
        "now {}, base {}, {}{noise}",
        amount(now),
        amount(base),
        units::relative_change(change)
    );
    let share = if is_noise { 0.0 } else { change.growth() as f64 / (now as f64 + base as f64) };
    (figures, colour_of_change(share))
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
