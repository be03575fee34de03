//! From one Java frame to its caller. Whoever calls Java code is in the code cache too, which is
//! how a wrong guess at a frame's size shows.

use std::rc::Rc;

use super::MAPPING;
use super::blobs::{BlobId, Step};
use super::known::{Known, Stamps, Use, Verdict};
use super::machine::Machine;
use super::methods::Method;
use super::x86_64::{BYTECODE_REGISTER, CALLER_SP_REGISTERS, RETURN_REGISTERS, slot, whole_frame};
use crate::model::{Described, FrameShape, Function, Unnamed, UserStack};
use crate::unwind::{Caller, Memory, Next, Registers, Rule, Site, instruction_pointer};

/// The most that a stub pushes, or that an interpreted method's arguments and locals take.
const LARGEST_STUB_FRAME: u64 = 4096;

/// What a frame waits for.
#[derive(Clone, Copy)]
pub enum Need {
    Address(u64),
    Method(u64),
    Blob(BlobId),
}

/// The names of frames that are no method's.
pub struct Markers {
    pub unconfirmed: Rc<Described>,
    interpreter: Rc<Described>,
    call_stub: Rc<Described>,
}

impl Default for Markers {
    fn default() -> Self {
        let called = |name| Described::code(MAPPING, Ok(vec![Function::called(name).into()]));
        let unconfirmed = Described::code(MAPPING, Err(Unnamed::Unconfirmed));
        Self { unconfirmed, interpreter: called("Interpreter"), call_stub: called("call_stub") }
    }
}

pub struct Walk<'a> {
    pub machine: &'a Machine,
    pub known: &'a Known,
    pub markers: &'a Markers,
    pub stack: &'a UserStack<'a>,
    pub stamps: Stamps<'a>,
    /// Nothing more can be read for this sample.
    pub is_final: bool,
}

type Frame = Result<(Rc<Described>, Next), Need>;

impl Walk<'_> {
    #[inline]
    pub fn frame(&self, site: Site) -> Frame {
        let address = site.address.0.wrapping_add(site.is_return_address.into());
        if address == self.machine.call_stub_return {
            let caller = self.step(&Rule::Shape(FrameShape::Linked), site);
            Ok((self.markers.call_stub.clone(), caller.into()))
        } else if self.machine.interpreter.contains(&address) {
            self.interpreted(site)
        } else {
            self.in_blob(address, site, true)
        }
    }

    /// All that the stack may come to need, so that one reading serves the whole walk.
    pub fn guess_needs(&self, with_leftovers: bool, mut want: impl FnMut(Need)) {
        let fp = Registers::at_sample(self.stack).fp().unwrap_or(0);
        let words = self.stack.memory.iter().flat_map(|copy| copy.bytes.as_chunks().0);
        let words = words.map(|&word| u64::from_ne_bytes(word));
        let (mut below, is_wanted) = (fp, |it| with_leftovers || !self.known.is_leftover(it));
        for word in std::iter::once(instruction_pointer(self.stack).0).chain(words) {
            // A frame pointer is saved just below the address that returns to its frame.
            let fp = std::mem::replace(&mut below, word);
            if self.machine.is_in_blob(word) {
                match self.known.place(word, self.stamps, Use::Guess) {
                    Verdict::Read if is_wanted(word) => want(Need::Address(word)),
                    Verdict::Confirm(blob) => want(Need::Blob(blob)),
                    _ => {}
                }
            } else if self.machine.interpreter.contains(&word)
                && let Some(method) = self.slot(fp, slot::METHOD)
                && let Verdict::Read = self.known.method(method, self.stamps, Use::Guess, |_| true)
                && is_wanted(method)
            {
                want(Need::Method(method));
            }
        }
    }

    fn doubt(&self, need: Option<Need>, next: Next) -> Frame {
        need.filter(|_| !self.is_final)
            .map_or_else(|| Ok((self.markers.unconfirmed.clone(), next)), Err)
    }

    #[inline]
    fn in_blob(&self, address: u64, site: Site, may_be_moved: bool) -> Frame {
        let usage = if site.is_return_address { Use::Return } else { Use::Leaf };
        let place = match self.known.place(address, self.stamps, usage) {
            Verdict::Holds(place) => place,
            Verdict::Read => return self.doubt(Some(Need::Address(address)), Next::Stop),
            Verdict::Confirm(blob) => return self.doubt(Some(Need::Blob(blob)), Next::Stop),
            Verdict::Doubt => return self.doubt(None, Next::Stop),
        };
        let by_shape = |shape| self.step(&Rule::Shape(shape), site).filter(|it| self.is_java(it));
        let caller = match place.step {
            Step::AtCall { depth, .. } if site.is_return_address => self.above(site, depth),
            // The wrapper of a native method aligns the stack for some of its calls.
            Step::AtCall { shape, .. } | Step::AfterCall(shape) | Step::InMethod(shape) => {
                by_shape(shape).or_else(|| self.linked(site).filter(|_| site.is_return_address))
            }
            Step::Deoptimised(offset) => {
                let moved = site.sp.and_then(|sp| self.word(sp.wrapping_add(offset.into())));
                return match moved.filter(|&it| may_be_moved && self.machine.is_in_blob(it)) {
                    Some(address) => {
                        self.in_blob(address, Site { is_return_address: true, ..site }, false)
                    }
                    None => Ok((place.name.clone(), Next::Stop)),
                };
            }
            Step::Stub { depth, ref changes } => {
                let traced =
                    changes.as_deref().and_then(|it| self.step(&Rule::Traced(it.into()), site));
                let sized = || self.above(site, depth).filter(|_| depth > 0);
                let frameless = || by_shape(whole_frame(0)).filter(|_| !site.is_return_address);
                (site.is_return_address.then(sized).flatten())
                    .or(traced.filter(|it| self.is_java(it)))
                    .or_else(frameless)
                    .or_else(|| self.linked(site))
                    .or_else(sized)
                    // The JVM's own code calls some stubs, and any native code may call back.
                    .or(traced)
            }
            Step::Adapter => self.in_transit(site),
            Step::Root => return Ok((place.name.clone(), Next::Root)),
        };
        Ok((place.name.clone(), caller.into()))
    }

    fn interpreted(&self, site: Site) -> Frame {
        let between =
            |caller: Option<Caller>| Ok((self.markers.interpreter.clone(), caller.into()));
        let Some((sp, fp)) = site.sp.zip(site.fp) else { return between(None) };
        let fixed = |index: i64| self.slot(fp, index + i64::from(self.machine.major_version == 8));
        let caller = self.interpreted_caller(fp).filter(|it| it.sp > sp);
        let mut running = None;
        if !site.is_return_address {
            let made =
                fp.wrapping_sub(sp).cast_signed() / 8 + i64::from(self.machine.major_version == 8);
            if fp == sp {
                let sp = self.register(site, CALLER_SP_REGISTERS[0]);
                return between(self.linked(site).zip(sp).map(|(it, sp)| Caller { sp, ..it }));
            } else if caller.is_some() && made < -slot::LAST {
                return between(caller);
            } else if caller.is_none() || !self.is_innermost(site, sp, fp) {
                return between(self.in_transit(site));
            }
            running = self.register(site, BYTECODE_REGISTER);
        }
        let (Some(address), Some(saved)) = (self.slot(fp, slot::METHOD), fixed(slot::BYTECODE))
        else {
            return between(None);
        };
        // A native method has no bytecode, and JDK 8 has an index there during a collection.
        let index = |method: &Method, at: u64| match at.checked_sub(method.bytecode.start) {
            Some(index) => (at <= method.bytecode.end).then_some(index),
            None => (at <= u16::MAX.into()).then_some(at),
        };
        let fits = |it: &Method| {
            fixed(slot::POOL_CACHE) == Some(it.pool_cache) && index(it, saved).is_some()
        };
        match self.known.method(address, self.stamps, Use::Return, fits) {
            Verdict::Holds(known) => {
                let at = running.filter(|it| known.method.bytecode.contains(it)).unwrap_or(saved);
                Ok((known.name(index(&known.method, at)), caller.into()))
            }
            Verdict::Read => self.doubt(Some(Need::Method(address)), caller.into()),
            _ => self.doubt(None, caller.into()),
        }
    }

    fn interpreted_caller(&self, fp: u64) -> Option<Caller> {
        let [ip, sp, saved] =
            [slot::RETURN_ADDRESS, slot::CALLER_SP, slot::CALLER_FP].map(|it| self.slot(fp, it));
        Some(Caller { ip: ip?, sp: sp?, fp: saved }).filter(|it| self.is_java(it) && it.sp > fp)
    }

    /// Compiled frames may leave the frame pointer alone, so between two methods it can be that of
    /// an interpreted frame far up the stack.
    fn is_innermost(&self, site: Site, sp: u64, fp: u64) -> bool {
        let Some(at_call) = self.slot(fp, slot::SP_AT_CALL) else { return false };
        // From JDK 22 on, it counts words from the frame pointer.
        let is_relative = at_call.cast_signed() < 0;
        let at_call = if is_relative { fp.wrapping_add(at_call.wrapping_mul(8)) } else { at_call };
        let is_compiled = |word: Option<u64>| word.is_some_and(|it| self.machine.is_in_blob(it));
        at_call == 0
            || self.register(site, CALLER_SP_REGISTERS[0]) == Some(at_call)
            || at_call.abs_diff(sp) < LARGEST_STUB_FRAME
                && !RETURN_REGISTERS.iter().any(|&it| is_compiled(self.register(site, it)))
                && !(sp..at_call).step_by(8).any(|at| is_compiled(self.word(at)))
    }

    /// The caller of a method that has no frame yet, or none any more.
    fn in_transit(&self, site: Site) -> Option<Caller> {
        let sp = site.sp?;
        let is_code = |address: &u64| self.machine.code_cache.contains(address);
        let pushed = self.word(sp).filter(is_code);
        let held = || RETURN_REGISTERS.iter().flat_map(|&it| self.register(site, it)).find(is_code);
        let lowest = sp.wrapping_add(if pushed.is_some() { 8 } else { 0 });
        let mut kept = CALLER_SP_REGISTERS.iter().flat_map(|&it| self.register(site, it));
        let sp = kept.find(|it| it.wrapping_sub(lowest) < LARGEST_STUB_FRAME).unwrap_or(lowest);
        Some(Caller { ip: pushed.or_else(held)?, sp, fp: site.fp })
    }

    /// The caller of a whole compiled frame.
    #[inline]
    fn above(&self, site: Site, depth: u32) -> Option<Caller> {
        let top = site.sp?.checked_add(depth.into())?;
        let fp = self.word(top.wrapping_sub(8));
        Some(Caller { ip: self.word(top)?, sp: top.checked_add(8)?, fp })
            .filter(|it| self.is_java(it))
    }

    fn linked(&self, site: Site) -> Option<Caller> {
        let is_near = site.fp?.wrapping_sub(site.sp?) < LARGEST_STUB_FRAME;
        self.step(&Rule::Shape(FrameShape::Linked), site).filter(|it| is_near && self.is_java(it))
    }

    fn step(&self, rule: &Rule, site: Site) -> Option<Caller> {
        let mut registers = Registers::at_sample(self.stack);
        if site.callee.is_some() {
            registers.keep_pointers();
            registers.set_sp(site.sp);
            registers.set_fp(site.fp);
        }
        rule.caller(registers, &Memory::of(self.stack))
    }

    fn is_java(&self, caller: &Caller) -> bool {
        self.machine.code_cache.contains(&caller.ip)
    }

    /// Only the innermost frame has all its registers.
    fn register(&self, site: Site, register: u8) -> Option<u64> {
        Registers::at_sample(self.stack).get(register).filter(|_| site.callee.is_none())
    }

    fn slot(&self, fp: u64, index: i64) -> Option<u64> {
        self.word(fp.wrapping_add_signed(index * 8))
    }

    #[inline]
    fn word(&self, address: u64) -> Option<u64> {
        Memory::of(self.stack).word(address)
    }
}
