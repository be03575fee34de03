//! What machine code says of its own stack frame, where no table describes it or the table is wrong.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::ElfAddress;

/// Asks how to leave the frame that is at one address of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceQuery {
    /// The instruction that runs next.
    pub address: ElfAddress,
    pub is_return_address: bool,
    pub claim: Claim,
}

impl TraceQuery {
    /// The address, or for a return address the last byte of its call.
    pub fn inside(&self) -> ElfAddress {
        ElfAddress(self.address.0.saturating_sub(self.is_return_address.into()))
    }
}

/// What the file's tables say of the address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claim {
    /// Nothing that is believed.
    Nothing,
    /// This whole function never moves the stack pointer. Assembly with an empty entry says so too.
    Frameless(Range<ElfAddress>),
    /// A function begins here, so a return address may have been planted and not left by a call.
    FunctionStart,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The addresses that this holds for. A return address counts as the byte before it.
    pub code: Range<ElfAddress>,
    pub frame: TracedFrame,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TracedFrame {
    /// The code adds nothing to what the tables say.
    AsDescribed,
    /// A fiber's first function returns here, and nothing follows.
    FiberEntry,
    /// The caller's registers, by DWARF number, where they differ from this frame's. `None` is a
    /// value that is lost.
    Returns(Vec<(u8, Option<Formula>)>),
}

/// A register plus `offsets[0]`; then, `loads` times, the word at that address plus the next offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Formula {
    pub register: u32,
    pub loads: u8,
    pub offsets: [i32; 3],
}

impl Formula {
    pub const fn of(register: u32) -> Self {
        Self { register, loads: 0, offsets: [0; 3] }
    }

    pub fn plus(mut self, addend: i64) -> Option<Self> {
        let last = self.offsets.get_mut(usize::from(self.loads))?;
        *last = i64::from(*last).checked_add(addend)?.try_into().ok()?;
        Some(self)
    }

    pub fn loaded(self) -> Option<Self> {
        Self { loads: self.loads.checked_add(1)?, ..self }.plus(0)
    }

    pub fn evaluate(&self, register: u64, word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let (first, rest) = self.offsets.get(..=usize::from(self.loads))?.split_first()?;
        rest.iter().try_fold(register.checked_add_signed((*first).into())?, |address, &offset| {
            word(address)?.checked_add_signed(offset.into())
        })
    }
}
