//! Where a thread was held, in a run of samples between two of its rests.
//!
//! A run is one stall, whatever functions it went through. But where a library calls one of the
//! program's functions after another, as an event loop does, each such call stands by itself.

use std::ops::Range;
use std::rc::Rc;

use crate::query::layers::{Layer, Ownership};
use crate::query::{FrameKind, Frames};

/// A stall is named for the innermost function that has this many quarters of its samples.
const QUARTERS: usize = 3;
/// The last ones, since the earlier samples of a long stall have been thinned.
const TICKS_FOR_A_GAP: usize = 32;

pub struct Path {
    /// Root first.
    frames: Vec<u32>,
    /// The positions of the program's own. A stack that lacks its root has none.
    own: Vec<usize>,
}

pub struct Tick {
    pub time: i64,
    pub path: Rc<Path>,
}

pub struct Held {
    pub span: Range<i64>,
    pub stack: Vec<u32>,
    pub place: Vec<u32>,
}

impl Path {
    pub fn of(stack: Vec<u32>, frames: &Frames) -> Self {
        let ownership = Ownership::in_stack(&stack, frames);
        let is_whole = stack.first().is_some_and(|&root| frames.kind(root) != FrameKind::Missing);
        let own = (0..stack.len()).filter(|&at| is_whole && ownership.is_own(stack[at]));
        let mut own: Vec<_> = own.collect();
        let is_named = |&at: &usize| frames.kind(stack[at]) != FrameKind::Unnamed;
        if own.iter().any(is_named) {
            own.retain(is_named);
        }
        Self { frames: stack, own }
    }

    /// All of it, as a stall's stack and place.
    pub fn whole(&self, frames: &Frames) -> (Vec<u32>, Vec<u32>) {
        let is_telling = |&frame: &u32| frames.layer(frame) != Layer::System;
        let place = match self.own.is_empty() {
            true if self.frames.iter().any(is_telling) => {
                self.frames.iter().rev().copied().filter(is_telling).collect()
            }
            true => self.frames.iter().rev().copied().collect(),
            false => self.own.iter().rev().map(|&at| self.frames[at]).collect(),
        };
        (self.frames.clone(), place)
    }

    fn own_at(&self, depth: usize) -> Option<u32> {
        Some(self.frames[*self.own.get(depth)?])
    }

    /// Where its frames go on, after this many of the program's own.
    fn after(&self, depth: usize) -> usize {
        depth.checked_sub(1).map_or(0, |last| self.own[last] + 1)
    }
}

/// It reaches half a gap past its samples. A thread that has to share its CPU has longer gaps than
/// the period, and up to twice that is allowed for. One sample says nothing of a length.
fn span(ticks: &[&Tick], period: i64) -> Option<Range<i64>> {
    let ([first, .., last], recent) =
        (ticks, &ticks[ticks.len().saturating_sub(TICKS_FOR_A_GAP)..])
    else {
        return None;
    };
    let gap = last.time.saturating_sub(recent[0].time) / (recent.len() as i64 - 1);
    let margin = gap.min(period.saturating_mul(2)).max(period) / 2;
    Some(first.time.saturating_sub(margin)..last.time.saturating_add(margin))
}

/// Those that last for `shortest` or more, in the order of time.
pub fn find(run: &[Tick], period: i64, shortest: i64) -> Vec<Held> {
    let long_span = |ticks: &[&Tick]| {
        span(ticks, period).filter(|it| it.end.saturating_sub(it.start) >= shortest)
    };
    let is_long = |ticks: &[&Tick]| long_span(ticks).is_some();
    // Each stretch, with how many of the program's frames its samples share. The earliest is last.
    let (mut found, mut stretches) = (Vec::new(), vec![(Vec::from_iter(run), 0)]);
    while let Some((ticks, depth)) = stretches.pop() {
        let Some(span) = long_span(&ticks) else { continue };
        let deeper = ticks.iter().copied().filter(|it| it.path.own_at(depth).is_some());
        let deeper: Vec<_> = deeper.collect();
        let calls = deeper.chunk_by(|one, next| one.path.own_at(depth) == next.path.own_at(depth));
        let is_called_back = |it: &&Tick| it.path.own[depth] > it.path.after(depth);
        let in_long_calls =
            || calls.clone().filter(|it| is_long(it)).map(<[_]>::len).sum::<usize>();
        let goes_deeper = match calls.clone().count() {
            0 => false,
            _ if depth == 0 => true,
            1 => deeper.len() == ticks.len(),
            // A library that calls back all the time, as a sort does, is no event loop.
            _ => deeper.iter().all(is_called_back) && 2 * in_long_calls() > ticks.len(),
        };
        match goes_deeper {
            true => stretches.extend(calls.rev().map(|call| (call.to_vec(), depth + 1))),
            false => found.push(describe(span, ticks, depth)),
        }
    }
    found
}

fn describe(span: Range<i64>, mut ticks: Vec<&Tick>, mut depth: usize) -> Held {
    let enough = (QUARTERS * ticks.len()).div_ceil(4);
    while narrow(&mut ticks, enough, |path| path.own_at(depth)) {
        depth += 1;
    }
    let mut beyond = 0;
    while narrow(&mut ticks, enough, |it| it.frames.get(it.after(depth) + beyond).copied()) {
        beyond += 1;
    }
    let path = &ticks[0].path;
    let stack = path.frames[..path.after(depth) + beyond].to_vec();
    let place = match depth {
        0 => stack.iter().rev().copied().collect(),
        _ => (0..depth).rev().filter_map(|depth| path.own_at(depth)).collect(),
    };
    Held { span, stack, place }
}

/// Keeps the samples that have the commonest frame, if they are enough, and says whether they were.
fn narrow(ticks: &mut Vec<&Tick>, enough: usize, frame: impl Fn(&Path) -> Option<u32>) -> bool {
    let mut frames: Vec<_> = ticks.iter().filter_map(|tick| frame(&tick.path)).collect();
    frames.sort_unstable();
    let common = frames.chunk_by(u32::eq).find(|same| same.len() >= enough);
    common.inspect(|same| ticks.retain(|tick| frame(&tick.path) == Some(same[0]))).is_some()
}
