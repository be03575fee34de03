//! Which profiles each side of a comparison gets. No sample is on both.

use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;

use super::inputs::Input;
use super::{Aggregate, Side, Source, TimeRange};
use crate::profile::Matcher;

#[derive(Clone)]
pub struct Selection {
    pub sources: Vec<Source>,
    pub range: TimeRange,
    pub conditions: Vec<Matcher>,
}

/// The profiles that a side selects, as far as their files' names tell.
pub struct Listed<'a> {
    pub side: Side,
    pub selection: &'a Selection,
    pub inputs: Vec<Input>,
}

/// The side that keeps what both select.
pub struct Rival<'a> {
    pub selection: &'a Selection,
    pub files: HashSet<&'a Path>,
}

impl Selection {
    /// The base that differs from this side in what is given, or `None` if nothing is. A base with
    /// profiles or a period of its own has all of that time, and else this side's.
    pub fn base(
        &self,
        sources: Option<Vec<Source>>,
        range: TimeRange,
        conditions: Vec<Matcher>,
    ) -> Option<Self> {
        let has_own_time = sources.is_some() || range.is_bounded();
        (has_own_time || !conditions.is_empty()).then(|| Self {
            sources: sources.unwrap_or_else(|| self.sources.clone()),
            range: if has_own_time { range } else { self.range },
            conditions: if conditions.is_empty() { self.conditions.clone() } else { conditions },
        })
    }

    pub(super) fn list(&self, side: Side, aggregate: &mut Aggregate) -> Result<Listed<'_>> {
        let mut inputs = Vec::new();
        for source in &self.sources {
            source.list(&mut inputs, &mut aggregate.notes)?;
        }
        let coverage = aggregate.coverage(side);
        inputs.iter().filter_map(Input::span).for_each(|span| coverage.note_available(span));
        coverage.listed = inputs.len();
        inputs.retain(|input| input.span().is_none_or(|span| self.range.touches(span)));
        Ok(Listed { side, selection: self, inputs })
    }

    /// Whether every sample that the other's conditions keep, these keep too.
    pub(super) fn keeps_all_of(&self, other: &Self) -> bool {
        self.conditions.iter().all(|condition| other.conditions.contains(condition))
    }
}

impl Listed<'_> {
    fn files(&self) -> HashSet<&Path> {
        self.inputs.iter().map(|input| input.identity.as_path()).collect()
    }

    /// The side that asks for less has its way, and else the current one. Two sides that are the very
    /// same are left so: that is a comparison with itself, which was asked for.
    pub fn rival<'a>(&self, other: &'a Listed) -> Option<Rival<'a>> {
        let (current, base) =
            if self.side == Side::Current { (self, other) } else { (other, self) };
        let (ours, theirs) = (current.selection, base.selection);
        let current_yields = match (ours.keeps_all_of(theirs), theirs.keeps_all_of(ours)) {
            _ if ours.range != theirs.range => ours.range.contains(&theirs.range),
            (true, true) if current.files() == base.files() => return None,
            (true, true) => current.inputs.len() > base.inputs.len(),
            (is_wider, _) => is_wider,
        };
        let yields = current_yields == (self.side == Side::Current);
        yields.then(|| Rival { selection: other.selection, files: other.files() })
    }
}
