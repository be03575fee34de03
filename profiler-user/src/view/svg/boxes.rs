//! Where each frame of a flame graph is.

use std::collections::VecDeque;

use crate::query::{Aggregate, FrameKind, StackTable, scaled};
use crate::view::units;

/// Narrower boxes are left out, as are the deepest ones past the most.
const NARROWEST: f64 = 1e-4;
const MOST_BOXES: usize = 100_000;

pub struct FrameBox {
    /// A position in [`Boxes::names`].
    pub name: usize,
    pub depth: usize,
    /// As shares of the whole width.
    pub left: f64,
    pub width: f64,
    /// By side, the base's scaled.
    pub values: [i64; 2],
}

#[derive(Default)]
pub struct Boxes {
    pub names: Vec<(String, FrameKind)>,
    /// The root comes first.
    pub all: Vec<FrameBox>,
}

/// One stack, after the roots that its labels give it.
struct Path<'a> {
    roots: &'a [u32],
    frames: &'a [u32],
    values: [i64; 2],
}

impl Path<'_> {
    fn name(&self, depth: usize) -> Option<u32> {
        self.roots.get(depth).or_else(|| self.frames.get(depth - self.roots.len())).copied()
    }
}

fn sums(paths: &[Path]) -> [i64; 2] {
    [0, 1].map(|side| paths.iter().map(|path| path.values[side]).fold(0, i64::saturating_add))
}

/// In a comparison it is of both sides, so that what has vanished is seen too.
fn width([current, base]: [i64; 2]) -> f64 {
    current as f64 + base as f64
}

impl Boxes {
    /// Siblings go by name.
    pub fn of(aggregate: &Aggregate, stack_table: &StackTable) -> Self {
        let (frames, factor) = (&aggregate.frames, aggregate.base_factor());
        let names = frames.iter().map(|(name, kind)| (name.to_owned(), kind));
        let mut boxes = Self { names: names.collect(), ..Self::default() };
        let mut add_name = |name: String| {
            boxes.names.push((name, FrameKind::Unnamed));
            boxes.names.len() as u32 - 1
        };
        let (root, mut roots) = (add_name("all".into()), foldhash::HashMap::default());
        let groups = stack_table.grouped(aggregate.by()).into_iter().map(|(values, stacks)| {
            let pairs = aggregate.by().iter().zip(values);
            let named = pairs.map(|(key, value)| format!("{key}={}", units::label_value(value)));
            let named =
                named.map(|name| *roots.entry(name.clone()).or_insert_with(|| add_name(name)));
            (named.collect::<Vec<_>>(), stacks)
        });
        let groups: Vec<_> = groups.collect();
        let paths = groups.iter().flat_map(|(roots, stacks)| {
            stacks.iter().map(|(&stack, &[current, base])| {
                let values = [current.max(0), scaled(base, factor).max(0)];
                Path { roots, frames: &stack_table.stacks[stack as usize], values }
            })
        });
        boxes.lay_out(root, &mut paths.collect::<Vec<_>>());
        boxes
    }

    /// Row by row, so that only the paths of boxes that are drawn get sorted.
    fn lay_out(&mut self, root: u32, paths: &mut [Path]) {
        let whole = width(sums(paths));
        let mut queue = VecDeque::from_iter((whole > 0.0).then_some((root, 0, 0.0, paths)));
        while let Some((name, depth, mut left, paths)) =
            queue.pop_front().filter(|_| self.all.len() < MOST_BOXES)
        {
            let values = sums(paths);
            self.all.push(FrameBox {
                name: name as usize,
                depth,
                left,
                width: width(values) / whole,
                values,
            });
            paths.sort_unstable_by_key(|path| path.name(depth));
            let mut children: Vec<_> =
                paths.chunk_by_mut(|one, other| one.name(depth) == other.name(depth)).collect();
            children.sort_by_key(|it| it[0].name(depth).map(|name| &self.names[name as usize]));
            for paths in children {
                let Some(name) = paths[0].name(depth) else { continue };
                let share = width(sums(paths)) / whole;
                queue.extend((share >= NARROWEST).then_some((name, depth + 1, left, paths)));
                left += share;
            }
        }
    }
}
