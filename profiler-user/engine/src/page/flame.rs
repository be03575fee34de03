//! The page's flame graph, and what a search finds in it.

use serde::Serialize;

use super::reader::Reader;
use crate::model::text;
use crate::query::{Aggregate, FrameKind};
use crate::view::flame::{Flame, FrameBox, Step, heat};
use crate::view::{names, units};

/// In pixels.
const NARROWEST: f64 = 0.6;
/// In letters: a label's margins, and the least that is worth showing.
const MARGINS: f64 = 1.0;
const SHORTEST_LABEL: usize = 3;
const LONGEST_NAME: usize = 1000;

/// A list for each property of the boxes, since there are thousands. They come row by row.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drawing {
    depths: Vec<usize>,
    parents: Vec<usize>,
    /// In pixels.
    lefts: Vec<u32>,
    rights: Vec<u32>,
    /// Positions in [`FrameKind`]. In a comparison they do not count.
    kinds: Vec<u8>,
    /// From -100 to 100: in a comparison the change, and else a shade that tells neighbours apart.
    tones: Vec<i8>,
    /// Those that are not found, or are above the zoom.
    faint: Vec<u8>,
    labels: Vec<(usize, String)>,
    is_comparison: bool,
    /// Positions of the box that is zoomed in on, and of the one to bring into view.
    zoom: usize,
    hottest: usize,
    matched: String,
}

#[derive(Serialize)]
pub struct Described {
    name: String,
    lines: [String; 2],
    kind: Option<FrameKind>,
    /// What stands in a URL for a zoom to it, and for its function.
    zoom: String,
    choice: String,
}

#[derive(Serialize)]
pub struct Matches {
    names: Vec<String>,
    matched: String,
}

/// By frame: what the search has found, or else the chosen function. With the words for their share.
fn marked(reader: &Reader) -> Option<(Vec<bool>, String)> {
    let aggregate = reader.aggregate();
    let chosen = || {
        aggregate
            .options
            .calls()
            .map(|it| aggregate.frames.ids().map(|frame| it.has(frame)).collect())
    };
    let found = reader.found().map(|found| (found, "a match"));
    let (marked, what): (Vec<_>, _) = found.or_else(|| Some((chosen()?, "this function")))?;
    let (mut under, mut whole) = (0i64, 0i64);
    for (_, stack, [value, _]) in aggregate.stacks.as_ref()?.iter() {
        whole = whole.saturating_add(value);
        under = under.saturating_add(if stack.iter().any(|&it| marked[it as usize]) {
            value
        } else {
            0
        });
    }
    Some((marked, format!("{} of the range is under {what}", units::share(under, whole))))
}

pub fn matches(reader: &Reader) -> Matches {
    let (frames, (marked, matched)) =
        (&reader.aggregate().frames, marked(reader).unwrap_or_default());
    let found = (0..).zip(marked).filter(|it| it.1);
    Matches {
        names: found.map(|(frame, _)| text::printable(frames.name(frame))).collect(),
        matched,
    }
}

/// It holds whichever range is loaded.
fn address(prints: impl Iterator<Item = u32>) -> u32 {
    prints.fold(0, |before, print| (before.rotate_left(5) ^ print).wrapping_mul(0x9e37_79b1))
}

/// The frames on the way to the box with this address. There are none if no box has it.
fn find<'a>(aggregate: &'a Aggregate, zoom: &str) -> Option<&'a [u32]> {
    let (depth, wanted) = zoom.split_once('.')?;
    let (depth, wanted) = (depth.parse().ok()?, u32::from_str_radix(wanted, 16).ok()?);
    let mut paths =
        aggregate.stacks.as_ref()?.iter().filter_map(|(_, stack, _)| stack.get(..depth));
    paths.find(|path| address(path.iter().map(|&it| aggregate.frames.fingerprint(it))) == wanted)
}

/// The whole width is this many letters, and this many pixels.
pub fn lay_out(reader: &mut Reader, zoom: &str, columns: f64, pixels: f64) -> Drawing {
    let aggregate = reader.aggregate();
    let Some(table) = &aggregate.stacks else { return Drawing::default() };
    let zoom = find(aggregate, zoom).unwrap_or_default();
    let boxes =
        Flame::new(aggregate, table, reader.tree()).boxes(zoom, NARROWEST / pixels.max(1.0));
    let ((marked, matched), judge) = (marked(reader).unzip(), aggregate.judge());
    let mut drawing =
        Drawing { is_comparison: judge.is_some(), zoom: zoom.len(), ..Drawing::default() };
    let mut most = 0.0;
    for (position, this) in boxes.iter().enumerate() {
        let frame = if let Step::Frame(frame) = this.step { Some(frame) } else { None };
        let is_marked = marked.as_ref().map(|marked| frame.is_some_and(|it| marked[it as usize]));
        drawing.depths.push(this.depth);
        drawing.parents.push(this.parent);
        drawing.lefts.push((this.left * pixels).round() as u32);
        drawing.rights.push(((this.left + this.width) * pixels).round() as u32);
        drawing.kinds.push(this.step.kind(aggregate) as u8);
        drawing
            .faint
            .push(is_marked.map_or(this.depth < zoom.len(), |is_marked| !is_marked).into());
        drawing.tones.push(match &judge {
            Some(judge) => (heat(judge.change(this.total)) * 100.0).round() as i8,
            None => frame.map_or(0, |it| ((aggregate.frames.fingerprint(it) % 9) as i8 - 4) * 25),
        });
        let room = (this.width * columns - MARGINS) as usize;
        if room >= SHORTEST_LABEL {
            drawing.labels.push((
                position,
                names::fitted(&text::printable(&this.step.name(aggregate)), room),
            ));
        }
        let weight = is_marked.map_or(this.own[0] as f64, |it| if it { this.width } else { 0.0 });
        if this.depth >= zoom.len() && weight > most {
            (drawing.hottest, most) = (position, weight);
        }
    }
    reader.boxes = boxes;
    Drawing { matched: matched.unwrap_or_default(), ..drawing }
}

pub fn describe(reader: &Reader, position: usize) -> Option<Described> {
    let (aggregate, boxes) = (reader.aggregate(), &reader.boxes);
    let (this, measure, frames) = (boxes.get(position)?, aggregate.measure(), &aggregate.frames);
    let line = |(title, values): (&str, [i64; 2])| {
        let change = aggregate.judge().map(|judge| judge.change(values)).map(|it| {
            let (growth, base) =
                (units::change(it.growth(), &measure), units::amount(it.base, &measure));
            let noise = if it.is_beyond_noise || it.growth() == 0 { "" } else { ", within noise" };
            format!(", {growth} ({}) on the base's {base}{noise}", units::relative_change(it))
        });
        let (amount, share) =
            (units::amount(values[0], &measure), units::share(values[0], boxes[0].total[0]));
        format!("{title} {amount} ({share}){}", change.unwrap_or_default())
    };
    let frame_of =
        |it: &FrameBox| if let Step::Frame(frame) = it.step { Some(frame) } else { None };
    let path = std::iter::successors(Some(this), |it| boxes.get(it.parent)).map_while(frame_of);
    let (path, frame) = (Vec::from_iter(path), frame_of(this));
    let address = address(path.iter().rev().map(|&it| frames.fingerprint(it)));
    Some(Described {
        name: units::shortened(text::printable(&this.step.name(aggregate)), LONGEST_NAME),
        lines: [("total", this.total), ("self", this.own)].map(line),
        kind: frame.map(|frame| frames.kind(frame)),
        zoom: frame.map(|_| format!("{}.{address:x}", path.len())).unwrap_or_default(),
        choice: frame.map(|frame| frames.choice(frame)).unwrap_or_default(),
    })
}
