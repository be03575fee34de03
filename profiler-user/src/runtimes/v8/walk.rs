//! From one of V8's frames to its caller. All of them keep a frame pointer, once they are made.

use std::rc::Rc;

use super::MAPPING;
use super::code::Kind;
use super::functions::FunctionId;
use super::known::{Inlined, Known, KnownCode, Need};
use super::layout::Layout;
use super::x86_64::{BYTECODE_OFFSET_REGISTER, BYTECODE_REGISTER, frame_at, slot};
use crate::arch;
use crate::model::{Described, FrameShape, Function, Time, Unnamed, UserStack};
use crate::unwind::{Caller, Code, Memory, Next, Registers, Rule, Site};
use crate::walkers::v8::abi::{LOOSE_STAMPS, Stamp, TAG};

/// The names of frames that are no function's.
pub struct Markers {
    pub unconfirmed: Rc<Described>,
    regexp: Rc<Described>,
    wasm: Rc<Described>,
    stub: Rc<Described>,
}

impl Default for Markers {
    fn default() -> Self {
        let called = |name| Described::code(MAPPING, Ok(vec![Function::called(name).into()]));
        Self {
            unconfirmed: Described::code(MAPPING, Err(Unnamed::Unconfirmed)),
            regexp: called("[regular expression]"),
            wasm: called("[WebAssembly]"),
            stub: called("[V8 stub]"),
        }
    }
}

/// What the walker saw at a sample.
#[derive(Clone, Copy)]
pub struct Stamps<'a>(&'a [[u8; size_of::<Stamp>()]]);

impl<'a> Stamps<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0)
    }

    pub fn all(self) -> impl Iterator<Item = Stamp> {
        self.0.iter().map(|&bytes| bytemuck::cast(bytes))
    }

    fn loose(self) -> impl Iterator<Item = Stamp> {
        self.all().take(LOOSE_STAMPS)
    }

    /// They rise with the stack, except after a search that followed a false link.
    #[inline]
    fn of_frame(self, fp: u64) -> Option<Stamp> {
        let stamps = self.0.get(LOOSE_STAMPS..)?;
        match stamps.binary_search_by_key(&fp, |&it| bytemuck::cast::<_, Stamp>(it).fp) {
            Ok(index) => Some(bytemuck::cast(stamps[index])),
            Err(_) => Self(stamps).all().find(|stamp| stamp.fp == fp),
        }
    }
}

pub fn function_of(stamp: &Stamp) -> Option<FunctionId> {
    (stamp.script != 0).then_some(FunctionId { script: stamp.script_id, literal: stamp.literal })
}

pub struct Walk<'a> {
    pub layout: &'a Layout,
    pub known: &'a Known,
    pub markers: &'a Markers,
    pub stack: &'a UserStack<'a>,
    pub stamps: Stamps<'a>,
    pub time: Time,
    /// Whether it is still worth asking for this.
    pub may_ask: &'a dyn Fn(Need) -> bool,
}

type Name = Result<Rc<Described>, Need>;

impl Walk<'_> {
    /// In the interpreter or another builtin.
    #[inline]
    pub fn builtin(&self, site: Site) -> Result<Code, Need> {
        let native = Code::Mapped(Rule::Shape(FrameShape::Linked));
        if !self.is_javascript(site) {
            return Ok(native);
        }
        let stamp = site.fp.and_then(|fp| self.stamps.of_frame(fp));
        if stamp.is_some_and(|it| it.script == 0) {
            return Ok(native);
        }
        // The builtin has no frame of its own. It keeps its name, and its caller follows at the same
        // address and with the same registers.
        if !site.is_return_address {
            return Ok(Code::Mapped(Rule::Traced(Rc::new([]))));
        }
        let is_innermost = site.sp == Registers::at_sample(self.stack).sp();
        let name = match stamp {
            None => self.markers.unconfirmed.clone(),
            Some(stamp) => match self.bytecode_offset(stamp.fp, is_innermost) {
                None if is_innermost => self.compiled(&stamp, self.stamps.loose().nth(1))?,
                offset => self.interpreted(&stamp, offset)?,
            },
        };
        Ok(Code::Described(name, self.linked(site)))
    }

    #[inline]
    pub fn generated(&self, site: Site) -> Result<Code, Need> {
        let address = site.address.0.wrapping_add(site.is_return_address.into());
        let marker = site.fp.and_then(|fp| self.slot(fp, slot::CONTEXT));
        if marker == Some(u64::from(self.layout.wasm_frame) << 1) {
            return Ok(Code::Described(self.markers.wasm.clone(), self.linked(site)));
        }
        let frame = site.fp.and_then(|fp| self.stamps.of_frame(fp));
        let here = frame.into_iter().chain(self.stamps.loose()).find(|it| it.address == address);
        let code = self.code(here)?;
        let shape = code.filter(|_| !site.is_return_address).map_or(FrameShape::Linked, |it| {
            frame_at(
                arch::Code { start: it.compiled.start, bytes: &it.compiled.instructions },
                address,
            )
        });
        let frame = frame.filter(|_| shape == FrameShape::Linked && self.is_javascript(site));
        let name = match (code.map(|it| &it.compiled.kind), frame.filter(|it| it.script != 0)) {
            (Some(Kind::RegExp), _) => self.markers.regexp.clone(),
            (_, Some(frame)) => self.compiled(&frame, here)?,
            // It is making its frame, or has left it.
            (Some(Kind::Optimised(optimised)), None) if !site.is_return_address => {
                match self.stamps.loose().find(|it| function_of(it) == Some(optimised.function)) {
                    Some(stamp) => self.compiled(&stamp, here)?,
                    None => self.markers.unconfirmed.clone(),
                }
            }
            _ if marker.is_some_and(|it| it & TAG == 0)
                && (site.is_return_address || code.is_some()) =>
            {
                self.markers.stub.clone()
            }
            _ if frame.is_some() => self.markers.stub.clone(),
            _ => self.markers.unconfirmed.clone(),
        };
        let next = match shape {
            FrameShape::Linked => self.linked(site),
            shape => Rule::Shape(shape)
                .caller(Registers::at_sample(self.stack), &Memory::of(self.stack))
                .into(),
        };
        Ok(Code::Described(name, next))
    }

    /// Whether the frame has been made, and has a context where others have their kind.
    fn is_javascript(&self, site: Site) -> bool {
        let is_made = |fp: &u64| site.sp.is_some_and(|sp| sp.saturating_add(16) <= *fp);
        let word = |index| self.slot(site.fp.filter(is_made)?, index);
        [slot::CONTEXT, slot::FUNCTION]
            .into_iter()
            .all(|it| word(it).is_some_and(|it| it & TAG != 0))
    }

    fn code(&self, stamp: Option<Stamp>) -> Result<Option<&KnownCode>, Need> {
        let Some(stamp) = stamp else { return Ok(None) };
        match self.known.code(&stamp) {
            None if (self.may_ask)(Need::Code(stamp.address)) => Err(Need::Code(stamp.address)),
            code => Ok(code),
        }
    }

    /// The function of a frame, with those that are inlined at `place` if that is in its code.
    #[inline]
    fn compiled(&self, frame: &Stamp, place: Option<Stamp>) -> Name {
        let Some(id) = function_of(frame) else { return Ok(self.markers.stub.clone()) };
        let Some(known) = self.known.functions.get(&id) else { return self.unread() };
        let Some((code, place)) = self.code(place)?.zip(place) else {
            return Ok(known.name());
        };
        match &code.compiled.kind {
            Kind::Optimised(optimised) if optimised.function == id => {
                match self.known.inlined(code, &place, self.time) {
                    Inlined::Functions(name) => Ok(name),
                    Inlined::Unconfirmed(name) => {
                        let need = code.need(&place, self.time);
                        need.filter(|&need| (self.may_ask)(need))
                            .map_or_else(|| Ok(name.unwrap_or_else(|| known.name())), Err)
                    }
                    Inlined::Unknown => Ok(known.name()),
                }
            }
            // Another function's code has had the same bytes in this place.
            Kind::Optimised(_) if (self.may_ask)(Need::Code(place.address)) => {
                Err(Need::Code(place.address))
            }
            _ => Ok(known.name()),
        }
    }

    fn interpreted(&self, frame: &Stamp, offset: Option<u32>) -> Name {
        let known = function_of(frame).and_then(|id| self.known.functions.get(&id));
        let Some(known) = known else { return self.unread() };
        Ok(offset.and_then(|it| known.interpreted_at(it)).unwrap_or_else(|| known.name()))
    }

    fn unread(&self) -> Name {
        if (self.may_ask)(Need::Function) {
            Err(Need::Function)
        } else {
            Ok(self.markers.unconfirmed.clone())
        }
    }

    /// A frame has it as of its last call. While one of its own handlers runs, a register does.
    fn bytecode_offset(&self, fp: u64, is_innermost: bool) -> Option<u32> {
        let register = |number| Registers::at_sample(self.stack).get(number);
        let bytecode = self.slot(fp, slot::BYTECODE).filter(|it| it & TAG != 0)?;
        let saved = self.slot(fp, slot::BYTECODE_OFFSET).filter(|it| *it as u32 == 0)? >> 32;
        let offset = match is_innermost {
            true => register(BYTECODE_OFFSET_REGISTER)
                .filter(|_| register(BYTECODE_REGISTER) == Some(bytecode))?,
            false => saved,
        };
        u32::try_from(offset.checked_add(TAG)?).ok()?.checked_sub(self.layout.bytecode_start)
    }

    #[inline]
    fn linked(&self, site: Site) -> Next {
        let caller = |fp: u64| {
            Some(Caller { ip: self.slot(fp, 1)?, sp: fp.checked_add(16)?, fp: self.slot(fp, 0) })
        };
        site.fp.filter(|&fp| Some(fp) >= site.sp).and_then(caller).into()
    }

    #[inline]
    fn slot(&self, fp: u64, index: i64) -> Option<u64> {
        Memory::of(self.stack).word(fp.wrapping_add_signed(index * 8))
    }
}
