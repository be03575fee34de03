//! Where each frame of a flame graph is.

use std::collections::VecDeque;
use std::ops::Range;

use super::units;
use crate::query::{Aggregate, Change, FrameKind, StackTable};

/// The deepest ones past this many are left out.
const MOST_BOXES: usize = 100_000;

/// A table's paths in an order in which those under any box are together.
#[derive(Default)]
pub struct CallTree(Vec<u32>);

/// What a box stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    All,
    /// The value of one of the keys of `--by`: the first group that has it, and the key's position.
    Label(usize, usize),
    Frame(u32),
}

#[derive(Clone)]
pub struct FrameBox {
    pub step: Step,
    pub depth: usize,
    /// A position among the boxes. The root's is its own.
    pub parent: usize,
    /// As shares of the width of what is zoomed in on.
    pub left: f64,
    pub width: f64,
    /// By side, unscaled.
    pub total: [i64; 2],
    pub own: [i64; 2],
}

pub struct Flame<'a> {
    aggregate: &'a Aggregate,
    table: &'a StackTable,
    order: &'a [u32],
    /// For each position in `order` and one more, the sum of the paths before it.
    below: Vec<[i64; 2]>,
}

impl CallTree {
    /// Takes in the paths that are new.
    pub fn update(&mut self, table: &StackTable) {
        if self.0.len() < table.paths.len() {
            self.0.extend(self.0.len() as u32..table.paths.len() as u32);
            self.0.sort_by(|&one, &other| {
                let (one, other) = (&table.paths[one as usize], &table.paths[other as usize]);
                let values = |path: &[u32]| &table.groups[path[0] as usize];
                if one[0] == other[0] { one.cmp(other) } else { values(one).cmp(values(other)) }
            });
        }
    }
}

impl<'a> Flame<'a> {
    /// The tree is up to date with the table.
    pub fn new(
        aggregate: &'a Aggregate,
        table: &'a StackTable,
        CallTree(order): &'a CallTree,
    ) -> Self {
        let (mut below, mut sum) = (Vec::with_capacity(order.len() + 1), [0i64; 2]);
        below.push(sum);
        for &path in order {
            sum =
                [0, 1].map(|side| sum[side].saturating_add(table.sums[path as usize][side].max(0)));
            below.push(sum);
        }
        Self { aggregate, table, order, below }
    }

    fn sums(&self, paths: &Range<usize>) -> [i64; 2] {
        [0, 1].map(|side| self.below[paths.end][side] - self.below[paths.start][side])
    }

    /// In a comparison it is of both sides, so that what has vanished is seen too.
    fn weight(&self, paths: &Range<usize>, factor: f64) -> f64 {
        let [current, base] = self.sums(paths);
        current as f64 + base as f64 * factor
    }

    /// What follows a box of this depth in a path.
    fn step(&self, position: usize, depth: usize) -> Option<Step> {
        let path = &self.table.paths[self.order[position] as usize];
        match depth.checked_sub(self.aggregate.by().len()) {
            Some(depth) => path.get(depth + 1).map(|&frame| Step::Frame(frame)),
            None => Some(Step::Label(path[0] as usize, depth)),
        }
    }

    fn value_of(&self, step: Option<Step>) -> Option<&str> {
        if let Some(Step::Label(group, key)) = step {
            Some(&self.table.groups[group][key])
        } else {
            None
        }
    }

    /// The paths that end at a box come first, without a step.
    fn children(
        &self,
        Range { mut start, end }: Range<usize>,
        depth: usize,
    ) -> impl Iterator<Item = (Option<Step>, Range<usize>)> {
        std::iter::from_fn(move || {
            let step = (start < end).then(|| self.step(start, depth))?;
            let is_alike = |position| {
                let other = self.step(position, depth);
                other == step
                    || (self.value_of(step).is_some()
                        && self.value_of(other) == self.value_of(step))
            };
            // The last that is alike is at or after `low`, and before `high`.
            let (mut low, mut high, mut stride) = (start, end, 1);
            if is_alike(end - 1) {
                low = end - 1;
            }
            while high - low > 1 {
                let probe = (low + stride).min(low.midpoint(high));
                if is_alike(probe) { (low, stride) = (probe, 2 * stride) } else { high = probe }
            }
            Some((step, std::mem::replace(&mut start, high)..high))
        })
    }

    /// Row by row from the root, with siblings by name. `zoom` leads to the box that gets the whole
    /// width, and `narrowest` is a share of that.
    pub fn boxes(&self, zoom: &[u32], narrowest: f64) -> Vec<FrameBox> {
        let (factor, frames) = (self.aggregate.base_factor(), &self.aggregate.frames);
        let root = FrameBox {
            step: Step::All,
            depth: 0,
            parent: 0,
            left: 0.0,
            width: 1.0,
            total: [0; 2],
            own: [0; 2],
        };
        let (mut boxes, mut whole) = (Vec::new(), self.weight(&(0..self.order.len()), factor));
        let mut queue = VecDeque::from_iter((whole > 0.0).then_some((root, 0..self.order.len())));
        let mut children = Vec::new();
        while let Some((mut this, paths)) = queue.pop_front().filter(|_| boxes.len() < MOST_BOXES) {
            let (depth, mut left) = (this.depth, this.left);
            this.total = self.sums(&paths);
            for (step, paths) in self.children(paths, depth) {
                match (step, zoom.get(depth)) {
                    (None, _) => this.own = self.sums(&paths),
                    (Some(step), Some(&wanted)) if step != Step::Frame(wanted) => {}
                    (Some(step), _) => children.push((step, self.weight(&paths, factor), paths)),
                }
            }
            children.sort_by_key(|it| {
                if let Step::Frame(frame) = it.0 { frames.rank(frame) } else { 0 }
            });
            for (step, weight, paths) in children.drain(..).filter(|it| it.1 > 0.0) {
                whole = if depth < zoom.len() { weight } else { whole };
                let (width, parent) = (weight / whole, boxes.len());
                let child = FrameBox {
                    step,
                    depth: depth + 1,
                    parent,
                    left,
                    width,
                    total: [0; 2],
                    own: [0; 2],
                };
                queue.extend((width >= narrowest).then_some((child, paths)));
                left += width;
            }
            boxes.push(this);
        }
        boxes
    }
}

impl Step {
    pub fn name(self, aggregate: &Aggregate) -> String {
        match (self, &aggregate.stacks) {
            (Self::Frame(frame), _) => aggregate.frames.name(frame).to_owned(),
            (Self::Label(group, key), Some(table)) => {
                format!("{}={}", aggregate.by()[key], units::label_value(&table.groups[group][key]))
            }
            _ => "all".into(),
        }
    }

    pub fn kind(self, aggregate: &Aggregate) -> FrameKind {
        if let Self::Frame(frame) = self {
            aggregate.frames.kind(frame)
        } else {
            FrameKind::Unnamed
        }
    }
}

/// From 1 for what is new to -1 for what is gone, and 0 for a change within noise.
pub fn heat(change: Change) -> f64 {
    let both = change.now as f64 + change.base as f64;
    if change.is_beyond_noise { (change.growth() as f64 / both).clamp(-1.0, 1.0) } else { 0.0 }
}
