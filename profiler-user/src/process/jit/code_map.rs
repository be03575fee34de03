//! Which generated function was at which address, and when.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashSet;
use rangemap::RangeMap;

use super::run::Run;
use crate::model::{
    Address, Function, JitChange, JitCode, Line, MapLines, Time, UnwindTables, limits,
};

/// Fewer lines than this are not worth a [`Run`].
const SHORTEST_RUN: usize = 8;

/// A function at one place.
pub struct Placed {
    pub range: Range<Address>,
    since: Time,
    pub code: Rc<JitCode>,
    /// What its machine code showed, for one that came without tables.
    pub traced: RefCell<Traced>,
}

#[derive(Default)]
pub enum Traced {
    #[default]
    NotAsked,
    Asked,
    Done(Option<Box<UnwindTables>>),
}

impl Placed {
    pub(super) fn new(range: Range<Address>, since: Time, code: Rc<JitCode>) -> Self {
        Self { range, since, code, traced: RefCell::default() }
    }

    pub fn line_at(&self, address: Address) -> Line {
        let (code, offset) = (&self.code, address.0.wrapping_sub(self.range.start.0));
        let row =
            code.lines.partition_point(|&(start, ..)| u64::from(start) <= offset).saturating_sub(1);
        let (_, line, file) = code.lines.get(row).copied().unwrap_or_default();
        let file = code.files.get(file as usize).cloned().unwrap_or_default();
        Line { line, ..Function { file, ..Function::called(&*code.name) }.into() }
    }

    fn size(&self) -> usize {
        const OVERHEAD: usize = 200;
        let code = &self.code;
        let files: usize = code.files.iter().map(|file| file.len() + size_of::<String>()).sum();
        let tables =
            code.tables.as_ref().map_or(0, |tables| size_of::<UnwindTables>() + tables.size());
        OVERHEAD + code.name.len() + size_of_val(&*code.lines) + files + tables
    }
}

/// Equal only to itself, so that the map never joins two functions.
#[derive(Clone)]
enum Entry {
    One(Rc<Placed>),
    /// Only where there was nothing, since the gaps between its lines would hide what was.
    Many(Rc<Run>),
}

impl Entry {
    fn identity(&self) -> *const () {
        match self {
            Self::One(placed) => Rc::as_ptr(placed).cast(),
            Self::Many(run) => Rc::as_ptr(run).cast(),
        }
    }

    fn at(&self, address: Address) -> Option<&Rc<Placed>> {
        match self {
            Self::One(placed) => Some(placed),
            Self::Many(run) => run.at(address),
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

#[derive(Default)]
pub struct CodeMap {
    live: RangeMap<Address, Entry>,
    /// Code that has been replaced, and when, for as long as a window may ask about it. By address.
    past: Vec<(Range<Address>, Time, Rc<Placed>)>,
    longest_past: u64,
    /// No less than the memory in use; exact after `shrink`.
    bytes: usize,
}

impl CodeMap {
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn apply(&mut self, changes: Vec<JitChange>) {
        for change in changes {
            match change {
                JitChange::Load { range, time, code } => self.place(range, time, Rc::new(code)),
                JitChange::Lines(lines) => self.place_lines(lines),
                JitChange::Move { from, to, time } => {
                    if let Some(Entry::One(old)) = self.live.get(&from).cloned() {
                        self.retire(&old.range, time);
                        self.live.remove(old.range.clone());
                        self.place(to, time, old.code.clone());
                    }
                }
            }
        }
        self.past.sort_by_key(|(range, ..)| range.start);
    }

    fn place_lines(&mut self, lines: MapLines) {
        let span = lines
            .ranges
            .first()
            .zip(lines.ranges.last())
            .map(|(first, last)| first.start..last.end);
        let is_worth_it = |span: &Range<Address>| {
            lines.ranges.len() >= SHORTEST_RUN && !span.is_empty() && !self.live.overlaps(span)
        };
        if let Some(span) = span.filter(is_worth_it) {
            let run = Run::new(lines);
            self.bytes += run.size();
            return self.live.insert(span, Entry::Many(Rc::new(run)));
        }
        for (line, range) in lines.ranges.iter().enumerate() {
            let code = JitCode { name: lines.name(line).into(), ..JitCode::default() };
            self.place(range.clone(), Time(0), Rc::new(code));
        }
    }

    fn place(&mut self, range: Range<Address>, since: Time, code: Rc<JitCode>) {
        if !range.is_empty() && !code.name.is_empty() {
            self.retire(&range, since);
            let placed = Placed::new(range.clone(), since, code);
            self.bytes += placed.size();
            self.live.insert(range, Entry::One(Rc::new(placed)));
        }
    }

    fn retire(&mut self, range: &Range<Address>, until: Time) {
        for (old, entry) in
            (until > Time(0)).then(|| self.live.overlapping(range)).into_iter().flatten()
        {
            let Entry::One(placed) = entry else { continue };
            let replaced = old.start.max(range.start)..old.end.min(range.end);
            self.longest_past = self.longest_past.max(replaced.end.0 - replaced.start.0);
            self.past.push((replaced, until, placed.clone()));
        }
    }

    pub fn at(&self, address: Address, time: Time) -> Option<&Rc<Placed>> {
        let live = self
            .live
            .get(&address)
            .and_then(|entry| entry.at(address))
            .filter(|placed| placed.since <= time);
        live.or_else(|| {
            let below = self.past
                [..self.past.partition_point(|(range, ..)| range.start <= address)]
                .iter()
                .rev();
            let mut near = below
                .take_while(|(range, ..)| address.0 - range.start.0 < self.longest_past)
                .take(limits::JIT_VERSIONS);
            near.find(|(range, until, placed)| {
                range.contains(&address) && (placed.since..*until).contains(&time)
            })
            .map(|(.., placed)| placed)
        })
    }

    pub fn forget_before(&mut self, time: Time) {
        self.past.retain(|(_, until, _)| *until >= time);
    }

    /// Gets well below `limit` bytes: first by dropping replaced code that no sample is in, then
    /// live code that none is in, then everything. Says whether live code was dropped.
    pub fn shrink(&mut self, limit: usize, is_sampled: impl Fn(&Range<Address>) -> bool) -> bool {
        self.past.retain(|(range, ..)| is_sampled(range));
        let fits = |map: &mut Self| {
            let mut runs = HashSet::default();
            let live = map.live.iter().map(|(_, entry)| match entry {
                Entry::One(placed) => placed.size(),
                Entry::Many(run) => usize::from(runs.insert(entry.identity())) * run.size(),
            });
            map.bytes = live.chain(map.past.iter().map(|(.., placed)| placed.size())).sum();
            map.bytes <= limit / 4 * 3
        };
        if fits(self) {
            return false;
        }
        let sampled = |(range, entry)| match entry {
            Entry::One(placed) => Vec::from_iter(is_sampled(&range).then_some((range, placed))),
            Entry::Many(run) => run.within(&range, &is_sampled),
        };
        let kept = std::mem::take(&mut self.live).into_iter().flat_map(sampled);
        self.live = kept.map(|(range, placed)| (range, Entry::One(placed))).collect();
        if !fits(self) {
            *self = Self::default();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::binary::parse_perf_map;

    fn load(name: &str, start: u64, end: u64, time: u64) -> JitChange {
        JitChange::Load {
            range: Address(start)..Address(end),
            time: Time(time),
            code: JitCode { name: name.into(), ..JitCode::default() },
        }
    }

    fn name(map: &CodeMap, address: u64, time: u64) -> Option<&str> {
        map.at(Address(address), Time(time)).map(|placed| &*placed.code.name)
    }

    /// Each name holds from its load until it is moved or written over.
    #[test]
    fn names_hold_for_their_own_time() {
        let mut map = CodeMap::default();
        let moved =
            JitChange::Move { from: Address(100), to: Address(500)..Address(550), time: Time(30) };
        map.apply(vec![load("first", 100, 200, 10), load("second", 100, 150, 20), moved]);
        assert_eq!(
            [5, 15, 25, 35].map(|time| name(&map, 120, time)),
            [None, Some("first"), Some("second"), None]
        );
        assert_eq!([25, 35].map(|time| name(&map, 520, time)), [None, Some("second")]);
    }

    /// A map that is past its limit keeps the names that samples need.
    #[test]
    fn shrinking_keeps_sampled_code() {
        let mut map = CodeMap::default();
        map.apply((0..1000).map(|number| load("f", number * 16, number * 16 + 8, 0)).collect());
        assert!(map.shrink(10_000, |range| range.contains(&Address(161))));
        assert_eq!((name(&map, 161, 0), name(&map, 1, 0)), (Some("f"), None));
        assert!(map.bytes() < 1000);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// However a perf map's lines fall into runs, an address has the name of its newest line,
        /// and one that is sampled keeps it when the map has to shrink.
        #[test]
        fn the_newest_line_wins(runs in prop::collection::vec((0..900u64, 1..30u64, 1..6u64, 0..3u64), 1..6), sampled in 0..1000u64) {
            let (mut text, mut expected) = (String::new(), vec![None; 1200]);
            for (run, (first, lines, size, gap)) in runs.into_iter().enumerate() {
                for start in (0..lines).map(|line| first + line * (size + gap)) {
                    text += &format!("{start:x} {size:x} f{run}_{start}\n");
                    expected[start as usize..][..size as usize].fill(Some(format!("f{run}_{start}")));
                }
            }
            let mut map = CodeMap::default();
            map.apply(parse_perf_map(text.as_bytes()).changes);
            for (address, expected) in (0..).zip(&expected) {
                prop_assert_eq!(name(&map, address, 1), expected.as_deref());
            }
            map.shrink(400, |range| range.contains(&Address(sampled)));
            prop_assert_eq!(name(&map, sampled, 1), expected[sampled as usize].as_deref());
        }
    }
}
