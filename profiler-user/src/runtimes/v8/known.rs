//! What has been read of one isolate.
//!
//! A function is remembered by its numbers, which no other ever gets. Code is found by its address,
//! and counts for a sample only if that stamped the same bytes there and the same function.
//!
//! The function may have been compiled into the same place again, with other callees inlined. So those
//! count by their compilation's [`Sightings`]. One that was first seen after the sample will do for a
//! call whose callee has never been replaced.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::MAPPING;
use super::code::{Compiled, Kind, Optimised};
use super::functions::{FunctionId, Script, Shared};
use super::positions::{Position, entry_at};
use super::reading::Reading;
use crate::model::{Described, Function, Line, Time};
use crate::profile::ANONYMOUS;
use crate::runtimes::sightings::{Proof, Sightings};
use crate::walkers::v8::abi::{CODE_BEFORE, Stamp};

/// With the tables' slack, and a few names.
const ENTRY_BYTES: usize = 400;

/// What a frame waits for.
#[derive(Clone, Copy)]
pub enum Need {
    Function,
    Code(u64),
    /// The code that starts here only has to be seen again.
    Compilation(u64),
}

type Name = OnceCell<Rc<Described>>;

pub struct KnownFunction {
    function: Arc<Function>,
    script: Rc<Script>,
    source: RangeInclusive<u32>,
    /// From offsets in the bytecode to lines.
    lines: Vec<(u32, (u32, Name))>,
    at_first_line: Name,
}

impl KnownFunction {
    fn line(&self, line: u32) -> Line {
        Line { function: self.function.clone(), line }
    }

    fn name_at(&self, line: u32, name: &Name) -> Rc<Described> {
        name.get_or_init(|| Described::code(MAPPING, Ok(vec![self.line(line)]))).clone()
    }

    /// Where its code does not say which line runs.
    pub fn name(&self) -> Rc<Described> {
        self.name_at(self.function.start_line, &self.at_first_line)
    }

    pub fn interpreted_at(&self, offset: u32) -> Option<Rc<Described>> {
        let (line, name) = &self.lines[entry_at(&self.lines, offset)?].1;
        Some(self.name_at(*line, name))
    }
}

pub struct KnownCode {
    pub compiled: Compiled,
    /// One for each of its positions.
    names: Vec<OnceCell<Option<Rc<Described>>>>,
    seen: Sightings,
}

/// What optimised code says of an address.
pub enum Inlined {
    Functions(Rc<Described>),
    /// Its compilation has to be seen again. If it cannot be, these will do.
    Unconfirmed(Option<Rc<Described>>),
    Unknown,
}

#[derive(Default)]
pub struct Known {
    pub scripts: HashMap<u64, Rc<Script>>,
    pub functions: HashMap<FunctionId, KnownFunction>,
    /// By start.
    code: BTreeMap<u64, KnownCode>,
    /// By caller and offset in its script, the functions that have been inlined there. `None` once one
    /// compilation has had another in the place of one of them.
    callees: HashMap<(FunctionId, u32), Option<BTreeSet<FunctionId>>>,
    pub bytes: usize,
}

impl Known {
    /// The code that had these bytes at this address.
    #[inline]
    pub fn code(&self, stamp: &Stamp) -> Option<&KnownCode> {
        let (start, known) = self.code.range(..=stamp.address).next_back()?;
        let (offset, instructions) =
            ((stamp.address - start) as usize, &known.compiled.instructions);
        let before = offset.min(CODE_BEFORE as usize);
        let read = instructions.get(offset - before..).filter(|_| offset <= instructions.len())?;
        let stamped = &stamp.code[CODE_BEFORE as usize - before..];
        let is_another = (known.compiled.compilation().zip(stamp.compilation.checked_sub(1)))
            .is_some_and(|(read, stamped)| read != stamped);
        (!is_another && read.iter().zip(stamped).all(|(one, other)| one == other)).then_some(known)
    }

    /// The functions that run just before an address, if its code says.
    #[inline]
    pub fn inlined(&self, code: &KnownCode, stamp: &Stamp, time: Time) -> Inlined {
        let Kind::Optimised(optimised) = &code.compiled.kind else { return Inlined::Unknown };
        let offset = (stamp.address - code.compiled.start).saturating_sub(1);
        let Some(entry) = entry_at(&optimised.positions, offset as u32) else {
            return Inlined::Unknown;
        };
        let position = optimised.positions[entry].1;
        let describe = || Some(Described::code(MAPPING, Ok(self.lines(optimised, position)?)));
        let Some(name) = code.names[entry].get_or_init(describe).clone() else {
            return Inlined::Unknown;
        };
        let proof = code.prove(stamp, time);
        if position.inlining.is_none() || proof == Proof::Proven {
            return Inlined::Functions(name);
        }
        let mut calls = optimised.chain(position).skip(1).flatten();
        let is_steady = calls.all(|call| self.callees.get(&call).is_some_and(Option::is_some));
        match Some(name).filter(|_| is_steady) {
            name if proof == Proof::NotYet => Inlined::Unconfirmed(name),
            name => name.map_or(Inlined::Unknown, Inlined::Functions),
        }
    }

    /// Innermost first. Each position has to be in its function, or the tables were another's.
    fn lines(&self, code: &Optimised, position: Position) -> Option<Vec<Line>> {
        let line = |place: Option<(FunctionId, u32)>| {
            let (id, offset) = place?;
            let known = self.functions.get(&id).filter(|it| it.source.contains(&offset))?;
            Some(known.line(known.script.line(offset)))
        };
        code.chain(position).map(line).collect()
    }

    pub fn learn(&mut self, reading: Reading) {
        let Reading { scripts, functions, code, compilations, began, ended, .. } = reading;
        for (start, id) in compilations {
            let Some(known) = self.code.get_mut(&start) else { continue };
            known.seen.is_gone.set(id.is_none() || id != known.compiled.compilation());
            if !known.seen.is_gone.get() {
                known.seen.extend_to(began);
            }
        }
        for (id, script) in scripts {
            self.bytes += script.bytes();
            self.scripts.insert(id, Rc::new(script));
        }
        functions.into_iter().for_each(|(id, shared)| _ = self.learn_function(id, shared));
        for compiled in code {
            let end = compiled.start.saturating_add(compiled.instructions.len() as u64);
            let same = self.code.get(&compiled.start);
            let same = same.filter(|it| it.compiled.compilation() == compiled.compilation());
            let seen = same.map_or(Sightings::new(began, ended), |it| it.seen.clone());
            seen.extend_to(began);
            seen.is_gone.set(false);
            let replaced = self.code.extract_if(compiled.start..=end, |_, _| true);
            self.bytes -= replaced.map(|(_, it)| it.bytes()).sum::<usize>();
            let mut names = Vec::new();
            if let Kind::Optimised(optimised) = &compiled.kind {
                names.resize(optimised.positions.len(), OnceCell::new());
                self.learn_callees(optimised);
            }
            let known = KnownCode { compiled, names, seen };
            self.bytes += known.bytes();
            self.code.insert(known.compiled.start, known);
        }
    }

    fn learn_callees(&mut self, code: &Optimised) {
        let mut calls: HashMap<_, BTreeSet<_>> = HashMap::default();
        for &(callee, position) in code.inlinings.iter().flatten() {
            if let Some(call) = code.chain(position).next().flatten() {
                calls.entry(call).or_default().insert(callee);
            }
        }
        for (call, callees) in calls {
            let known = self.callees.entry(call).or_insert_with(|| Some(BTreeSet::new()));
            match known {
                Some(known) if callees.is_subset(known) => {}
                Some(known) if callees.is_superset(known) => {
                    self.bytes += ENTRY_BYTES;
                    *known = callees;
                }
                _ => *known = None,
            }
        }
    }

    /// One that is read again may have gained its positions since.
    fn learn_function(
        &mut self,
        id: FunctionId,
        Shared { name, source, positions }: Shared,
    ) -> Option<()> {
        if self
            .functions
            .get(&id)
            .is_some_and(|known| !known.lines.is_empty() || positions.is_empty())
        {
            return None;
        }
        let script = self.scripts.get(&id.script)?.clone();
        let name = if name.is_empty() { ANONYMOUS.into() } else { name };
        let (file, start_line) = (script.name.clone(), script.line(*source.start()));
        let function = Arc::new(Function { file, start_line, ..Function::called(name) });
        let line = |(offset, position)| (offset, (script.line(position), Name::new()));
        let mut lines: Vec<_> = positions.into_iter().map(line).collect();
        lines.dedup_by_key(|(_, (line, _))| *line);
        lines.shrink_to_fit();
        self.bytes += ENTRY_BYTES + function.bytes() + size_of_val(lines.as_slice());
        let known =
            KnownFunction { function, script, source, lines, at_first_line: Default::default() };
        self.functions.insert(id, known);
        Some(())
    }

    /// Code goes first, since most of it has been replaced. All of it can be read again.
    pub fn shrink(&mut self, bytes: usize) {
        self.bytes -= std::mem::take(&mut self.code).values().map(KnownCode::bytes).sum::<usize>();
        if self.bytes > bytes {
            *self = Self::default();
        }
    }
}

impl KnownCode {
    /// [`Known::code`] gives no code to a stamp of another compilation.
    fn prove(&self, stamp: &Stamp, time: Time) -> Proof {
        self.seen.prove(time, || (stamp.compilation != 0).then_some(true))
    }

    /// What a sample of this time may have to wait for.
    pub fn need(&self, stamp: &Stamp, time: Time) -> Option<Need> {
        let Kind::Optimised(optimised) = &self.compiled.kind else { return None };
        let need = if self.seen.is_gone.get() {
            Need::Code(stamp.address)
        } else {
            Need::Compilation(self.compiled.start)
        };
        (!optimised.inlinings.is_empty() && self.prove(stamp, time) == Proof::NotYet)
            .then_some(need)
    }

    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.compiled.instructions.len() + 32 * self.names.len()
    }
}
