//! Which generated function was at which address, and when.
//!
//! A map can have millions of entries, so whatever touches many is done a slice at a time.

mod block;
mod past;
mod shrinking;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeMap;

use self::block::LineBlock;
use self::past::{Key, Past};
use self::shrinking::Shrinking;
use super::messages::{JitChange, JitCode, MapLines, Written};
use crate::model::{Address, Function, Line, Time, UnwindTables, limits};

/// Fewer lines than this are not worth a [`LineBlock`].
const SHORTEST_BLOCK: usize = 8;
/// Entries that are added, replaced or dropped in one go: a few milliseconds' worth.
const SLICE: usize = 4096;

/// A function at one place.
pub struct JitFunction {
    pub range: Range<Address>,
    since: Time,
    pub code: Rc<JitCode>,
    /// Bytes of memory.
    size: usize,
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

impl JitFunction {
    pub(super) fn new(range: Range<Address>, since: Time, code: Rc<JitCode>) -> Self {
        Self { range, since, size: size_of_code(&code), code, traced: RefCell::default() }
    }

    pub fn line_at(&self, address: Address) -> Line {
        let (code, offset) = (&self.code, address.0.wrapping_sub(self.range.start.0));
        let row =
            code.lines.partition_point(|&(start, ..)| u64::from(start) <= offset).saturating_sub(1);
        let (_, line, file) = code.lines.get(row).copied().unwrap_or_default();
        let file = code.files.get(file as usize).cloned().unwrap_or_default();
        Line { line, ..Function { file, ..Function::called(&*code.name) }.into() }
    }
}

fn size_of_code(code: &JitCode) -> usize {
    const OVERHEAD: usize = 200;
    let files: usize = code.files.iter().map(|file| file.len() + size_of::<String>()).sum();
    let tables = code.tables.as_ref().map_or(0, |tables| size_of::<UnwindTables>() + tables.size());
    OVERHEAD + code.name.len() + size_of_val(&*code.lines) + files + tables
}

/// Equal only to itself, so that the map never joins two functions.
#[derive(Clone)]
enum Entry {
    One(Rc<JitFunction>),
    /// Only where there was nothing, since the gaps between its lines would hide what was.
    Many(Rc<LineBlock>),
}

impl Entry {
    fn identity(&self) -> *const () {
        match self {
            Self::One(placed) => Rc::as_ptr(placed).cast(),
            Self::Many(block) => Rc::as_ptr(block).cast(),
        }
    }

    fn at(&self, address: Address) -> Option<&Rc<JitFunction>> {
        match self {
            Self::One(placed) => Some(placed),
            Self::Many(block) => block.at(address),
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
    past: Past,
    /// Changes that have yet to be made, and how many lines of the first have been placed.
    backlog: VecDeque<JitChange>,
    lines_placed: usize,
    /// Code that was replaced before this time is being dropped, and this is the next to look at.
    forgetting: Option<(Time, Key)>,
    shrinking: Option<Shrinking>,
    /// Live code was dropped for being past a limit.
    pub is_cut: bool,
    /// No less than the memory in use; exact after shrinking.
    bytes: usize,
}

impl CodeMap {
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The changes are made by [`Self::work`].
    pub fn enqueue(&mut self, changes: Vec<JitChange>) {
        self.backlog.extend(changes);
    }

    pub fn forget_before(&mut self, time: Time) {
        let next = self.forgetting.map(|(_, next)| next).unwrap_or_default();
        self.forgetting = Some((time, next));
    }

    /// Whether the map is in no state to be given more changes.
    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty() || self.shrinking.is_some()
    }

    pub fn has_work(&self) -> bool {
        self.is_behind() || self.forgetting.is_some()
    }

    /// Does a slice of each kind of work that there is.
    pub fn work(&mut self, is_sampled: impl Fn(&Range<Address>) -> bool) {
        if let Some((time, first)) = self.forgetting {
            let next = self.past.retain_some(first, SLICE, |_, until, _| until >= time);
            self.forgetting = next.map(|next| (time, next));
        }
        self.shrink_some(is_sampled);
        let mut touched = 0;
        while touched < SLICE
            && self.shrinking.is_none()
            && let Some(change) = self.backlog.pop_front()
        {
            touched += 1 + self.change(change);
        }
    }

    /// This and the functions that it calls return how many entries were replaced.
    fn change(&mut self, change: JitChange) -> usize {
        match change {
            JitChange::Load { range, time, code } => {
                self.place(JitFunction::new(range, time, Rc::new(code)), time)
            }
            JitChange::Lines(lines, written) => self.place_lines(lines, written),
            JitChange::Move { from, to, time } => {
                let Some(Entry::One(old)) = self.live.get(&from).cloned() else { return 0 };
                let Some(vacated) = self.retire(&old.range, time) else { return 0 };
                self.live.remove(old.range.clone());
                let (code, traced) = (old.code.clone(), RefCell::default());
                let moved = JitFunction { range: to, since: time, code, size: old.size, traced };
                vacated + self.place(moved, time)
            }
        }
    }

    /// Places a whole block, or else one line.
    fn place_lines(&mut self, lines: MapLines, written: Written) -> usize {
        let line = std::mem::take(&mut self.lines_placed);
        let span = lines
            .ranges
            .first()
            .zip(lines.ranges.last())
            .map(|(first, last)| first.start..last.end);
        let is_worth_it = |span: &Range<Address>| {
            lines.ranges.len() >= SHORTEST_BLOCK && !span.is_empty() && !self.live.overlaps(span)
        };
        if let Some(span) = span.filter(|span| line == 0 && is_worth_it(span)) {
            let block = LineBlock::new(lines);
            self.bytes += block.size();
            self.live.insert(span, Entry::Many(Rc::new(block)));
            return 0;
        }
        let Some(range) = lines.ranges.get(line).cloned() else { return 0 };
        let code = JitCode { name: lines.name(line).into(), ..JitCode::default() };
        let is_last = line + 1 >= lines.ranges.len();
        if !is_last {
            self.lines_placed = line + 1;
            self.backlog.push_front(JitChange::Lines(lines, written));
        }
        let old = self.live_within(&range).next().map(|(part, old)| (part == range, old));
        let since = match old {
            Some((true, old)) if old.range == range && old.code.name == code.name => return 0,
            Some(_) => written.by,
            // The first line for an address can come late, even at exit.
            None => Time(0),
        };
        let until = if is_last { written.last_after } else { written.after };
        self.place(JitFunction::new(range, since, Rc::new(code)), until)
    }

    /// The functions that reach into `range`, each with its share of it.
    fn live_within(
        &self,
        range: &Range<Address>,
    ) -> impl Iterator<Item = (Range<Address>, Rc<JitFunction>)> {
        self.live.overlapping(range).flat_map(|(whole, entry)| {
            let part = whole.start.max(range.start)..whole.end.min(range.end);
            let (one, many) = match entry {
                Entry::One(placed) => (Some((part, placed.clone())), None),
                Entry::Many(block) => (None, Some(block.within(part, |_| true))),
            };
            one.into_iter().chain(many.into_iter().flatten())
        })
    }

    /// What it replaces was there `until` then.
    fn place(&mut self, placed: JitFunction, until: Time) -> usize {
        if placed.range.is_empty() || placed.code.name.is_empty() {
            return 0;
        }
        let Some(replaced) = self.retire(&placed.range, until) else { return 0 };
        self.bytes += placed.size;
        self.live.insert(placed.range.clone(), Entry::One(Rc::new(placed)));
        replaced
    }

    /// With too many entries in the range, the map is cleared instead: they would be wrong names.
    fn retire(&mut self, range: &Range<Address>, until: Time) -> Option<usize> {
        let replaced = Vec::from_iter(self.live_within(range).take(limits::JIT_REPLACED + 1));
        let count = replaced.len();
        if count > limits::JIT_REPLACED {
            self.clear();
            return None;
        }
        replaced.into_iter().for_each(|(part, placed)| self.past.insert(part, until, placed));
        Some(count)
    }

    pub fn at(&self, address: Address, time: Time) -> Option<&Rc<JitFunction>> {
        if self.is_being_cleared() {
            return None;
        }
        let live = self.live.get(&address).and_then(|entry| entry.at(address));
        live.filter(|placed| placed.since <= time).or_else(|| self.past.at(address, time))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::runtimes::perf_map::map::parse_perf_map;

    fn load(name: &str, start: u64, end: u64, time: u64) -> JitChange {
        JitChange::Load {
            range: Address(start)..Address(end),
            time: Time(time),
            code: JitCode { name: name.into(), ..JitCode::default() },
        }
    }

    /// Returns how many slices it took.
    fn settle(map: &mut CodeMap, sampled: u64) -> usize {
        let slice = || map.has_work().then(|| map.work(|range| range.contains(&Address(sampled))));
        std::iter::from_fn(slice).count()
    }

    fn apply(map: &mut CodeMap, changes: Vec<JitChange>) -> usize {
        map.enqueue(changes);
        settle(map, 0)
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
        apply(&mut map, vec![load("first", 100, 200, 10), load("second", 100, 150, 20), moved]);
        assert_eq!(
            [5, 15, 25, 35].map(|time| name(&map, 120, time)),
            [None, Some("first"), Some("second"), None]
        );
        assert_eq!([25, 35].map(|time| name(&map, 520, time)), [None, Some("second")]);
    }

    /// Samples from the time in which a line may have been written get neither name.
    #[test]
    fn a_later_line_renames_no_earlier_sample() {
        let lines = |text: &str, [after, last_after, by]: [u64; 3]| {
            let written =
                Written { after: Time(after), by: Time(by), last_after: Time(last_after) };
            let timed = |change| match change {
                JitChange::Lines(lines, _) => JitChange::Lines(lines, written),
                other => other,
            };
            parse_perf_map(text.as_bytes()).changes.into_iter().map(timed).collect()
        };
        let mut map = CodeMap::default();
        let block: String = (1..=SHORTEST_BLOCK).map(|it| format!("{it}0 8 old{it}\n")).collect();
        apply(&mut map, lines(&block, [0, 0, 10]));
        apply(&mut map, lines("10 8 new1\n20 8 old2\n28 8 gap\n30 8 new3\n", [20, 28, 30]));
        let over_time =
            |address| [5, 25, 29, 35].map(|time| name(&map, address, time).unwrap_or(""));
        assert_eq!(over_time(0x10), ["old1", "", "", "new1"]);
        assert_eq!(over_time(0x20), ["old2"; 4]);
        assert_eq!(over_time(0x28), ["gap"; 4]);
        assert_eq!(over_time(0x30), ["old3", "old3", "", "new3"]);
    }

    /// A map that is past its limit keeps the names that samples need.
    #[test]
    fn shrinking_keeps_sampled_code() {
        let mut map = CodeMap::default();
        let loads = (0..3 * SLICE as u64).map(|number| load("f", number * 16, number * 16 + 8, 0));
        assert_eq!(apply(&mut map, loads.collect()), 3);
        map.shrink(10_000);
        assert!(settle(&mut map, 161) >= 6 && map.is_cut);
        assert_eq!((name(&map, 161, 0), name(&map, 1, 0)), (Some("f"), None));
        assert!(map.bytes() < 1000);
    }

    /// A function that covers more others than the limit leaves none of their names behind.
    #[test]
    fn a_load_over_too_many_others_clears_the_map() {
        let (mut map, count) = (CodeMap::default(), limits::JIT_REPLACED as u64 + 1);
        apply(&mut map, (0..count).map(|at| load("small", at, at + 1, 1)).collect());
        apply(&mut map, vec![load("vast", 0, count, 2), load("later", 9, 10, 3)]);
        assert_eq!((name(&map, 5, 4), name(&map, 9, 4), map.is_cut), (None, Some("later"), true));
    }

    /// However often one place is reused, each version is found, until it is forgotten.
    #[test]
    fn every_version_is_found() {
        let mut map = CodeMap::default();
        apply(&mut map, (1..=20_000).map(|time| load(&time.to_string(), 64, 96, time)).collect());
        assert_eq!([1, 9999].map(|time| name(&map, 70, time)), [Some("1"), Some("9999")]);
        map.forget_before(Time(9000));
        settle(&mut map, 0);
        assert_eq!([1, 9999].map(|time| name(&map, 70, time)), [None, Some("9999")]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// At any time, an address has the name of the last load by then that covered it.
        #[test]
        fn the_past_is_remembered(loads in prop::collection::vec((0..64u64, 1..40u64), 1..16)) {
            let (mut map, mut latest, mut history) = (CodeMap::default(), vec![None; 104], Vec::new());
            for (time, (start, size)) in (1u64..).zip(loads) {
                apply(&mut map, vec![load(&time.to_string(), start, start + size, time)]);
                latest[start as usize..][..size as usize].fill(Some(time.to_string()));
                history.push((time, latest.clone()));
            }
            for (time, names) in history {
                for (address, expected) in (0..).zip(names) {
                    prop_assert_eq!(name(&map, address, time), expected.as_deref());
                }
            }
        }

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
            apply(&mut map, parse_perf_map(text.as_bytes()).changes);
            for (address, expected) in (0..).zip(&expected) {
                prop_assert_eq!(name(&map, address, 1), expected.as_deref());
            }
            map.shrink(400);
            settle(&mut map, sampled);
            prop_assert_eq!(name(&map, sampled, 1), expected[sampled as usize].as_deref());
        }
    }
}
