//! Many lines of a perf map as one entry. Few of them are ever sampled, and only those get a
//! [`JitFunction`] of their own.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use super::{JitCode, JitFunction, MapLines};
use crate::model::{Address, Time};

pub struct LineBlock {
    lines: MapLines,
    placed: Box<[OnceCell<Rc<JitFunction>>]>,
}

impl LineBlock {
    pub fn new(lines: MapLines) -> Self {
        Self { placed: vec![OnceCell::new(); lines.ranges.len()].into(), lines }
    }

    pub fn lines(&self) -> usize {
        self.placed.len()
    }

    pub fn size(&self) -> usize {
        let line = size_of::<(Range<Address>, u32, OnceCell<Rc<JitFunction>>)>();
        self.placed.len() * line + self.lines.names.len()
    }

    pub fn at(&self, address: Address) -> Option<&Rc<JitFunction>> {
        let line = self.lines.ranges.partition_point(|range| range.end <= address);
        self.lines.ranges.get(line)?.contains(&address).then(|| self.placed(line))
    }

    /// The lines that reach into a range and are `wanted`, each with its share of it.
    pub fn within(
        &self,
        Range { start, end }: Range<Address>,
        wanted: impl Fn(&Range<Address>) -> bool,
    ) -> impl Iterator<Item = (Range<Address>, Rc<JitFunction>)> {
        let first = self.lines.ranges.partition_point(|range| range.end <= start);
        let lines =
            (first..).zip(&self.lines.ranges[first..]).take_while(move |(_, it)| it.start < end);
        let shares = lines.map(move |(line, it)| (it.start.max(start)..it.end.min(end), line));
        shares
            .filter(move |(share, _)| wanted(share))
            .map(|(share, line)| (share, self.placed(line).clone()))
    }

    fn placed(&self, line: usize) -> &Rc<JitFunction> {
        self.placed[line].get_or_init(|| {
            let code = JitCode { name: self.lines.name(line).into(), ..JitCode::default() };
            Rc::new(JitFunction::new(self.lines.ranges[line].clone(), Time(0), Rc::new(code)))
        })
    }
}
