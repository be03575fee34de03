//! Which generated function was at which address, and when.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeMap;

use crate::model::{Address, Function, JitChange, JitCode, Line, Time, UnwindTables, limits};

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
struct Entry(Rc<Placed>);

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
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
                JitChange::Move { from, to, time } => {
                    if let Some(Entry(old)) = self.live.get(&from).cloned() {
                        self.retire(&old.range, time);
                        self.live.remove(old.range.clone());
                        self.place(to, time, old.code.clone());
                    }
                }
            }
        }
        self.past.sort_by_key(|(range, ..)| range.start);
    }

    fn place(&mut self, range: Range<Address>, since: Time, code: Rc<JitCode>) {
        if !range.is_empty() && !code.name.is_empty() {
            self.retire(&range, since);
            let placed = Placed { range: range.clone(), since, code, traced: RefCell::default() };
            self.bytes += placed.size();
            self.live.insert(range, Entry(Rc::new(placed)));
        }
    }

    fn retire(&mut self, range: &Range<Address>, until: Time) {
        for (old, Entry(placed)) in
            (until > Time(0)).then(|| self.live.overlapping(range)).into_iter().flatten()
        {
            let replaced = old.start.max(range.start)..old.end.min(range.end);
            self.longest_past = self.longest_past.max(replaced.end.0 - replaced.start.0);
            self.past.push((replaced, until, placed.clone()));
        }
    }

    pub fn at(&self, address: Address, time: Time) -> Option<&Rc<Placed>> {
        let live = self
            .live
            .get(&address)
            .map(|Entry(placed)| placed)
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
            let all = map
                .live
                .iter()
                .map(|(_, Entry(placed))| placed)
                .chain(map.past.iter().map(|(.., placed)| placed));
            map.bytes = all.map(|placed| placed.size()).sum();
            map.bytes <= limit / 4 * 3
        };
        if fits(self) {
            return false;
        }
        self.live = std::mem::take(&mut self.live)
            .into_iter()
            .filter(|(range, _)| is_sampled(range))
            .collect();
        if !fits(self) {
            *self = Self::default();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
