//! The calls and the source lines of some functions.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::frames::LocationFrames;
use super::{Cost, Pattern, Shown, Side};
use crate::profile::Parsed;

#[derive(Clone)]
pub enum Question {
    Callers(Pattern),
    Lines(Pattern),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub frame: u32,
    /// A position in the table of files.
    pub file: usize,
    pub line: i64,
}

pub type Files = IndexSet<String, RandomState>;

/// Pairs are by [`Side`]. A sample counts once for each entry, however often its stack has it.
#[derive(Default)]
pub struct Answers {
    /// By caller and callee. As in pprof, a function that calls itself is neither.
    pub calls: HashMap<[u32; 2], [i64; 2]>,
    pub lines: HashMap<SourceLine, [Cost; 2]>,
}

impl Question {
    pub fn pattern(&self) -> &Pattern {
        let (Self::Callers(pattern) | Self::Lines(pattern)) = self;
        pattern
    }
}

impl Answers {
    pub(super) fn add(
        &mut self,
        (question, files): (&Question, &mut Files),
        (profile, located): (&Parsed, &LocationFrames),
        &Shown { sample, value, .. }: &Shown,
        side: Side,
    ) {
        let (stack, pattern) = (profile.stack(sample), question.pattern());
        if let Question::Callers(_) = question {
            let calls =
                located.shown(stack).skip(1).zip(located.shown(stack)).map(<[u32; 2]>::from);
            let calls =
                calls.filter(|call| call[0] != call[1] && call.iter().any(|&it| pattern.has(it)));
            for call in calls.collect::<HashSet<_>>() {
                let sum = &mut self.calls.entry(call).or_default()[side as usize];
                *sum = sum.saturating_add(value);
            }
            return;
        }
        let entries = located.unfolded(stack).flat_map(|location| {
            let lines = profile.lines(&profile.locations[location as usize]);
            located.at(location).iter().enumerate().map(|(at, &frame)| (frame, lines.get(at)))
        });
        let mut seen = HashSet::default();
        for (depth, (frame, line)) in entries.enumerate().filter(|(_, it)| pattern.has(it.0)) {
            let path =
                line.map_or("", |it| profile.string(profile.functions[it.0 as usize].filename));
            let file = files.get_index_of(path).unwrap_or_else(|| files.insert_full(path.into()).0);
            let line = SourceLine { frame, file, line: line.map_or(0, |it| it.1) };
            if seen.insert(line) {
                let cost = Cost { own: if depth == 0 { value } else { 0 }, total: value };
                self.lines.entry(line).or_default()[side as usize].add(cost);
            }
        }
    }
}
