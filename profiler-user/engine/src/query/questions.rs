//! The calls and the source lines of some functions.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::located::Located;
use super::{Cost, Pattern, Shown, Side, Totals, add_on};
use crate::profile::Parsed;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub frame: u32,
    /// A position in the table of files.
    pub file: usize,
    pub line: i64,
}

/// By path and number, the text of some lines.
pub type Sources = BTreeMap<String, BTreeMap<i64, String>>;

#[derive(Default)]
pub struct Files(pub IndexSet<String, RandomState>);

/// Pairs are by [`Side`]. A sample counts once for each entry, however often its stack has it.
#[derive(Default)]
pub struct Answers {
    /// By caller and callee. As in pprof, a function that calls itself is neither.
    pub calls: HashMap<[u32; 2], [i64; 2]>,
    pub lines: HashMap<SourceLine, [Cost; 2]>,
}

impl Files {
    fn position(&mut self, path: &str) -> usize {
        self.0.get_index_of(path).unwrap_or_else(|| self.0.insert_full(path.into()).0)
    }

    /// Each path is evidence of which folder holds the others.
    pub(super) fn note_all(&mut self, profile: &Parsed) {
        let paths = foldhash::HashSet::from_iter(profile.functions.iter().map(|it| it.filename));
        BTreeSet::from_iter(paths).into_iter().for_each(|it| _ = self.position(profile.string(it)));
    }
}

impl Totals {
    /// By path, for all source files: the lines that were asked for.
    pub(super) fn lines(&self) -> BTreeMap<&str, BTreeSet<i64>> {
        let mut lines: BTreeMap<_, BTreeSet<_>> =
            self.files.0.iter().map(|it| (&**it, BTreeSet::new())).collect();
        for SourceLine { file, line, .. } in
            self.groups.values().flat_map(|it| it.answers.lines.keys())
        {
            lines.entry(&self.files.0[*file]).or_default().insert(*line);
        }
        lines
    }
}

impl Answers {
    /// `stack` runs from the leaf.
    pub(super) fn add_calls(
        &mut self,
        pattern: &Pattern,
        mut stack: impl Iterator<Item = u32>,
        value: i64,
        side: Side,
    ) {
        let (Some(mut callee), mut calls) = (stack.next(), Vec::new()) else { return };
        stack.for_each(|caller| {
            if caller != callee && (pattern.has(caller) || pattern.has(callee)) {
                calls.push([caller, callee]);
            }
            callee = caller;
        });
        calls.sort_unstable();
        calls.dedup();
        calls.into_iter().for_each(|call| add_on(self.calls.entry(call).or_default(), side, value));
    }

    pub(super) fn add_lines(
        &mut self,
        pattern: &Pattern,
        (profile, located): (&Parsed, &Located),
        files: &mut Files,
        &Shown { sample, value, .. }: &Shown,
        side: Side,
    ) {
        let (mut found, mut own) = (Vec::new(), value);
        for location in located.unfolded(profile.stack(sample)) {
            for (at, &frame) in located.at(location).iter().enumerate() {
                let own = std::mem::take(&mut own);
                if pattern.has(frame) {
                    let line = profile.lines(&profile.locations[location as usize]).get(at);
                    let path = line
                        .map_or("", |it| profile.string(profile.functions[it.0 as usize].filename));
                    found.push((
                        SourceLine {
                            frame,
                            file: files.position(path),
                            line: line.map_or(0, |it| it.1),
                        },
                        own,
                    ));
                }
            }
        }
        // The order is stable, so the leaf's entry stays.
        found.sort_by_key(|&(line, _)| line);
        found.dedup_by_key(|&mut (line, _)| line);
        for (line, own) in found {
            self.lines.entry(line).or_default()[side as usize].add(Cost { own, total: value });
        }
    }
}
