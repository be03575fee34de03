//! What has been read of one isolate.
//!
//! A function is remembered by its numbers, which no other ever gets. Code is found by its address,
//! and counts for a sample only if that stamped the same bytes there and the same function.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::abi::{CODE_BEFORE, Stamp};
use super::code::{Compiled, Kind, Optimised};
use super::functions::{FunctionId, Script, Shared};
use super::positions::{Position, entry_at};
use super::reading::Reading;
use crate::model::{Described, Function, Line, limits};
use crate::profile::{ANONYMOUS, V8};

/// With the tables' slack, and a few names.
const ENTRY_BYTES: usize = 400;

type Name = OnceCell<Rc<Described>>;

pub struct KnownFunction {
    function: Arc<Function>,
    script: Rc<Script>,
    source: RangeInclusive<u32>,
    /// From offsets in the bytecode to lines.
    lines: Vec<(u32, (u32, Name))>,
    at_first_line: [Name; 2],
}

impl KnownFunction {
    fn line(&self, line: u32) -> Line {
        Line { function: self.function.clone(), line }
    }

    /// Where its code does not say which line runs.
    pub fn name(&self, is_interpreted: bool) -> Rc<Described> {
        let line = || self.line(self.function.start_line);
        let describe = || match is_interpreted {
            true => Described::interpreted(V8, line()),
            false => Described::code(V8, Ok(vec![line()])),
        };
        self.at_first_line[usize::from(is_interpreted)].get_or_init(describe).clone()
    }

    pub fn interpreted_at(&self, offset: u32) -> Option<Rc<Described>> {
        let (line, name) = &self.lines[entry_at(&self.lines, offset)?].1;
        Some(name.get_or_init(|| Described::interpreted(V8, self.line(*line))).clone())
    }
}

pub struct KnownCode {
    pub compiled: Compiled,
    /// One for each of its positions.
    names: Vec<OnceCell<Option<Rc<Described>>>>,
}

#[derive(Default)]
pub struct Known {
    pub scripts: HashMap<u32, Rc<Script>>,
    pub functions: HashMap<FunctionId, KnownFunction>,
    /// By start.
    code: BTreeMap<u64, KnownCode>,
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
        read.iter().zip(stamped).all(|(one, other)| one == other).then_some(known)
    }

    /// The functions that run just before an address, if its code says.
    #[inline]
    pub fn inlined(&self, code: &KnownCode, address: u64) -> Option<Rc<Described>> {
        let Kind::Optimised(optimised) = &code.compiled.kind else { return None };
        let offset = (address - code.compiled.start).saturating_sub(1);
        let entry = entry_at(&optimised.positions, offset as u32)?;
        let describe = || {
            let lines = self.chain(optimised, optimised.positions[entry].1)?;
            Some(Described::code(V8, Ok(lines)))
        };
        code.names[entry].get_or_init(describe).clone()
    }

    /// Innermost first. Each position has to be in its function, or the tables were another's.
    fn chain(&self, code: &Optimised, mut position: Position) -> Option<Vec<Line>> {
        let mut lines = Vec::new();
        while lines.len() < limits::INLINE_DEPTH {
            let (id, call) = match position.inlining {
                Some(index) => {
                    (*code.inlinings.get(usize::from(index))?).map(|it| (it.0, Some(it.1)))?
                }
                None => (code.function, None),
            };
            let known =
                self.functions.get(&id).filter(|it| it.source.contains(&position.offset))?;
            lines.push(known.line(known.script.line(position.offset)));
            let Some(call) = call else { return Some(lines) };
            position = call;
        }
        None
    }

    pub fn learn(&mut self, Reading { scripts, functions, code, .. }: Reading) {
        for (id, script) in scripts {
            self.bytes += script.bytes();
            self.scripts.insert(id, Rc::new(script));
        }
        functions.into_iter().for_each(|(id, shared)| _ = self.learn_function(id, shared));
        for compiled in code {
            let end = compiled.start.saturating_add(compiled.instructions.len() as u64);
            let replaced = self.code.extract_if(compiled.start..=end, |_, _| true);
            self.bytes -= replaced.map(|(_, it)| it.bytes()).sum::<usize>();
            let count =
                if let Kind::Optimised(it) = &compiled.kind { it.positions.len() } else { 0 };
            let known = KnownCode { compiled, names: vec![OnceCell::new(); count] };
            self.bytes += known.bytes();
            self.code.insert(known.compiled.start, known);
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
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.compiled.instructions.len() + 32 * self.names.len()
    }
}
