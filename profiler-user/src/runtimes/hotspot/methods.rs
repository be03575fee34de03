//! Reads a `Method`: its name, its file and its lines.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::streams::{Lines, Stream, entry_at};
use super::tables::Member;
use crate::capture::ReadMemory;
use crate::model::{Function, Line, limits};
use crate::walkers::hotspot::abi::class_id;

const HAS_LINES: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Method {
    pub function: Arc<Function>,
    pub lines: Lines,
    /// An interpreted frame of this method points to the one, and into the other.
    pub pool_cache: u64,
    pub bytecode: Range<u64>,
    /// The `offset` and `id` of its stamps. A redefined class keeps its address, and each of its
    /// constants keeps its index, so these stand for the method's name until a class is unloaded.
    pub stamp: (u32, u32),
}

impl Method {
    pub fn read(memory: &impl ReadMemory, machine: &Machine, address: u64) -> Option<Self> {
        let layout = &machine.methods;
        let get = |member: Member, address| member.of(memory, address);
        let symbol = |symbol: u64| {
            let length = limits::NAME_BYTES.min(get(layout.symbol_length, symbol)? as usize);
            let bytes = memory.bytes(symbol.wrapping_add(layout.symbol_text.offset), length)?;
            Some(simd_cesu8::mutf8::decode_lossy(&bytes).into_owned())
        };
        let body = get(layout.body, address)?;
        let pool = get(layout.pool, body)?;
        let constant = |index: u64| {
            let entry = pool.wrapping_add(layout.pool_bytes).wrapping_add(index.wrapping_mul(8));
            symbol(memory.get(entry)?)
        };
        let class = get(layout.class, pool)?;
        let file = match get(layout.file, if layout.is_file_in_pool { pool } else { class })? {
            0 => String::new(),
            index => constant(index)?,
        };
        let function = function(
            &symbol(get(layout.class_name, class)?)?,
            (&constant(get(layout.name, body)?)?, &constant(get(layout.signature, body)?)?),
            &file,
        );
        let start = body.checked_add(layout.body_bytes)?;
        let bytecode = start..start.checked_add(get(layout.code_bytes, body)?)?;
        let lines = match get(layout.flags, body)? & HAS_LINES {
            0 => Lines::new(),
            _ => stream(memory, machine, bytecode.end).lines()?,
        };
        let pool_cache = get(layout.pool_cache, pool)?;
        let stamp = (memory.get(body.wrapping_add(layout.name.offset))?, class_id(class));
        Some(Self { function: Arc::new(function), lines, pool_cache, bytecode, stamp })
    }

    pub fn line(&self, index: Option<u64>) -> Line {
        let entry = index.and_then(|index| entry_at(&self.lines, index));
        Line {
            function: self.function.clone(),
            line: entry.map_or(0, |it| self.lines[it].1.into()),
        }
    }

    pub fn bytes(&self) -> usize {
        self.function.bytes() + size_of_val(self.lines.as_slice())
    }
}

pub fn stream(
    memory: &impl ReadMemory,
    machine: &Machine,
    start: u64,
) -> Stream<impl Iterator<Item = u8>> {
    Stream::new((start..u64::MAX).map_while(|at| memory.get(at)), machine.major_version)
}

/// A class file has only its source's base name. By convention the package gives the folder.
fn function(class: &str, (method, signature): (&str, &str), file: &str) -> Function {
    let class = without_serial_numbers(class);
    let name = format!("{}.{method}", class.replace('/', "."));
    let folder = class.rfind('/').filter(|_| !file.is_empty()).map_or("", |end| &class[..=end]);
    let (raw_name, file) = (format!("{name}{signature}"), format!("{folder}{file}"));
    Function { name, raw_name, file, start_line: 0 }
}

/// A hidden class has its address in its name, and a lambda's class a number that changes from run
/// to run.
fn without_serial_numbers(class: &str) -> &str {
    const LAMBDA: &str = "$$Lambda";
    let is_address = |digits: &str| digits.bytes().all(|it| it.is_ascii_hexdigit());
    let hidden = class.rsplit_once("+0x").filter(|(_, address)| is_address(address));
    let class = hidden.map_or(class, |(class, _)| class);
    let unnumbered = class.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('$');
    unnumbered.filter(|it| it.ends_with(LAMBDA)).unwrap_or(class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_same_from_run_to_run() {
        for (class, name) in [
            ("a/Cart$$Lambda$14", "a.Cart$$Lambda.run"),
            ("a/Cart$$Lambda$14+0x0000000800c01000", "a.Cart$$Lambda.run"),
            ("a/Cart$$Lambda+0x00007f1b14000a00", "a.Cart$$Lambda.run"),
            ("a/Cart$1", "a.Cart$1.run"),
        ] {
            assert_eq!(function(class, ("run", "()V"), "").name, name);
        }
        let total = function("com/shop/Cart", ("total", "(I)J"), "Cart.java");
        assert_eq!([total.raw_name, total.file], ["com.shop.Cart.total(I)J", "com/shop/Cart.java"]);
    }
}
