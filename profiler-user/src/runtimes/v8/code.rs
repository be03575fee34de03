//! Reads the generated code around an address: what made it, and what is inlined in it.

use serde::{Deserialize, Serialize};

use super::functions::FunctionId;
use super::heap::{Heap, Object};
use super::positions::{self, Position};
use crate::capture::ReadMemory;
use crate::model::limits;
use crate::walkers::v8::abi::CODE_ALIGNMENT;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Compiled {
    pub start: u64,
    pub instructions: Vec<u8>,
    pub kind: Kind,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// By Maglev or TurboFan.
    Optimised(Optimised),
    RegExp,
    /// Sparkplug's code, or a stub.
    Other,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimised {
    /// No other compilation of its isolate has this number.
    pub id: u32,
    pub function: FunctionId,
    pub positions: Vec<(u32, Position)>,
    /// Each inlined function, and where it is called.
    pub inlinings: Vec<Option<(FunctionId, Position)>>,
}

impl Compiled {
    /// A return address may be just past its end.
    pub fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) <= self.instructions.len() as u64
    }

    pub fn compilation(&self) -> Option<u32> {
        if let Kind::Optimised(optimised) = &self.kind { Some(optimised.id) } else { None }
    }
}

impl Optimised {
    /// The functions at a position and the offsets in their scripts, innermost first. It ends in
    /// `None` if the tables are malformed.
    pub fn chain(&self, position: Position) -> impl Iterator<Item = Option<(FunctionId, u32)>> {
        let (mut next, mut depth) = (Some(position), 0);
        std::iter::from_fn(move || {
            let Position { inlining, offset } = next.take()?;
            let Some(index) = inlining else { return Some(Some((self.function, offset))) };
            depth += 1;
            let call = self.inlinings.get(usize::from(index)).copied().flatten();
            Some(call.filter(|_| depth < limits::INLINE_DEPTH).map(|(function, call)| {
                next = Some(call);
                (function, offset)
            }))
        })
    }
}

impl<M: ReadMemory> Heap<'_, M> {
    /// `identify` gives the numbers of a live function.
    pub fn code_around(
        &self,
        address: u64,
        identify: impl FnMut(Object) -> Option<FunctionId>,
    ) -> Option<Compiled> {
        let (header_type, layout) = (self.layout.settings.header_type, self.layout.code());
        // Instructions follow their header, so the nearest header is theirs or no one's.
        let steps = 0..limits::V8_CODE_BYTES as u64 / CODE_ALIGNMENT;
        let first = (address - address % CODE_ALIGNMENT).checked_sub(layout.instructions)?;
        let places = steps.map_while(|it| first.checked_sub(it * CODE_ALIGNMENT));
        let mut words = places.map_while(|at| Some((Object(at), self.memory.get::<u64>(at)?)));
        let (header, _) =
            words.find(|&(at, map)| map >> 47 == 0 && self.kind(at) == Some(header_type))?;
        let code = self.code_of(header)?;
        let (start, length) =
            (header.at(layout.instructions), self.memory.get::<u32>(code.at(layout.length))?);
        if address.checked_sub(start)? > length.into() || length as usize > limits::V8_CODE_BYTES {
            return None;
        }
        let kind = match self.memory.get::<u32>(code.at(layout.flags))? & 15 {
            kind if kind == self.layout.regexp_kind() => Kind::RegExp,
            kind if kind > self.layout.baseline_kind => {
                Kind::Optimised(self.optimised(code, identify)?)
            }
            _ => Kind::Other,
        };
        Some(Compiled { start, instructions: self.memory.bytes(start, length as usize)?, kind })
    }

    /// The number of the compilation whose instructions begin here.
    pub fn compilation_at(&self, start: u64) -> Option<u32> {
        let layout = self.layout.code();
        let header = Object(start.checked_sub(layout.instructions)?);
        let code = self.code_of(self.typed(header, self.layout.settings.header_type)?)?;
        self.compilation(self.field(code, layout.deoptimization)?)
    }

    fn code_of(&self, header: Object) -> Option<Object> {
        let Some(offset) = self.layout.code().code else { return Some(header) };
        self.typed(self.field(header, offset)?, self.layout.types.code)
    }

    fn compilation(&self, data: Object) -> Option<u32> {
        self.element(data, self.layout.code().outermost)?;
        self.small(data, self.layout.settings.deoptimization_id.into())
    }

    fn optimised(
        &self,
        code: Object,
        mut identify: impl FnMut(Object) -> Option<FunctionId>,
    ) -> Option<Optimised> {
        let layout = self.layout.code();
        let data = self.field(code, layout.deoptimization)?;
        let function = identify(self.element(data, layout.outermost)?)?;
        let literals = self.element(data, layout.literals)?;
        let calls =
            self.byte_array(self.element(data, layout.inlinings)?, 16 * limits::V8_INLININGS)?;
        let inlining = |&call: &[u8; 16]| {
            let [position, literal]: [u64; 2] = bytemuck::cast(call);
            let callee = match u32::try_from(literal as i32) {
                Ok(literal) => identify(self.element(literals, literal.into())?)?,
                Err(_) => function,
            };
            Some((callee, Position::unpack(position)?))
        };
        let inlinings = calls.as_chunks().0.iter().map(inlining).collect();
        let table = self.byte_array(self.field(code, layout.positions)?, limits::V8_CODE_BYTES)?;
        Some(Optimised {
            id: self.compilation(data)?,
            function,
            positions: positions::decode(&table, self.layout.major_version),
            inlinings,
        })
    }
}
