//! Runs our own BPF programs in a worker, for threads that the kernel cannot run them on.
//!
//! So every runtime's frames are read by one piece of code, whether its thread runs or not. Only what
//! the compiler emits for those programs is here; the instruction set is RFC 9669.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::kernel::program::OBJECT;

/// Fills the buffer from an address in the profiled process.
pub type ReadUser<'a> = &'a dyn Fn(u64, &mut [u8]) -> Option<()>;

/// The kernel's verifier accepts no path that is longer.
const MOST_STEPS: usize = 1_000_000;
/// The addresses that a program sees. The object is at 0, and the stack is followed by the one value
/// of every map.
const STACK: u64 = 1 << 32;
const STACK_BYTES: usize = 512;
const RECORD: u64 = 2 << 32;

const MAP_LOOKUP: u64 = 1;
const PROBE_READ_USER: u64 = 112;
const PROBE_READ_USER_TEXT: u64 = 114;

static PROGRAMS: LazyLock<HashMap<&str, Vec<u8>>> = LazyLock::new(|| {
    let Ok(file) = object::File::parse(OBJECT) else { return HashMap::new() };
    let ours = file.symbols().filter_map(|it| Some((it.name().ok()?, it)));
    let ours = ours.filter(|(name, _)| name.starts_with("parked_"));
    ours.filter_map(|(name, symbol)| Some((name, linked(&file, &symbol)?))).collect()
});

/// A function's code, in which a constant's address is its place in the object.
fn linked(file: &object::File, function: &object::Symbol) -> Option<Vec<u8>> {
    let section = file.section_by_index(function.section_index()?).ok()?;
    let mut code = section.data_range(function.address(), function.size()).ok()??.to_vec();
    for (offset, relocation) in section.relocations() {
        let start = offset.wrapping_sub(function.address()) as usize;
        if let Some(immediate) = code.get_mut(start..).and_then(|it| it.get_mut(4..8))
            && let RelocationTarget::Symbol(target) = relocation.target()
        {
            let target = file.symbol_by_index(target).ok()?;
            let (home, _) = file.section_by_index(target.section_index()?).ok()?.file_range()?;
            let addend: u32 = bytemuck::pod_read_unaligned(immediate);
            immediate.copy_from_slice(&(addend + (home + target.address()) as u32).to_le_bytes());
        }
    }
    Some(code)
}

/// The record is the program's argument. Its maps hold only hints, and here each is 0.
pub fn run(name: &str, record: &mut [u8], read: ReadUser) -> Result<u32> {
    execute(PROGRAMS.get(name).with_context(|| format!("no program {name}"))?, record, read)
}

fn execute(program: &[u8], record: &mut [u8], read: ReadUser) -> Result<u32> {
    let (program, _) = program.as_chunks::<8>();
    let mut memory = Memory { stack: [0; STACK_BYTES + 8], record };
    let (mut registers, mut next) = ([0u64; 16], 0usize);
    (registers[1], registers[10]) = (RECORD, STACK + STACK_BYTES as u64);
    for _ in 0..MOST_STEPS {
        let word = |at: usize| program.get(at).copied().map(u64::from_le_bytes);
        let instruction = word(next).context("it ran past its end")?;
        let (code, to, from) = (instruction as u8, instruction >> 8 & 15, instruction >> 12 & 15);
        let (offset, immediate) = ((instruction >> 16) as i16, (instruction >> 32) as i32 as u64);
        let (left, source) = (registers[to as usize], registers[from as usize]);
        let right = if code & 0x08 == 0 { immediate } else { source };
        let bytes = [4, 2, 1, 8][usize::from(code >> 3 & 3)];
        let displaced = |base: u64| base.wrapping_add_signed(offset.into());
        next += 1;
        match code {
            0x18 => {
                registers[to as usize] =
                    instruction >> 32 | word(next).context("it is cut short")? >> 32 << 32;
                next += 1;
            }
            0x61 | 0x69 | 0x71 | 0x79 => {
                let mut value = [0; 8];
                value[..bytes].copy_from_slice(memory.load(displaced(source), bytes)?);
                registers[to as usize] = u64::from_le_bytes(value);
            }
            0x62 | 0x6a | 0x72 | 0x7a | 0x63 | 0x6b | 0x73 | 0x7b => {
                let value = if code & 1 == 0 { immediate } else { source };
                memory.at(displaced(left), bytes)?.copy_from_slice(&value.to_le_bytes()[..bytes]);
            }
            0x85 if immediate == MAP_LOOKUP => registers[0] = STACK + STACK_BYTES as u64,
            0x85 if immediate == PROBE_READ_USER => {
                let into = memory.at(registers[1], registers[2] as u32 as usize)?;
                registers[0] = if read(registers[3], into).is_some() {
                    0
                } else {
                    into.fill(0);
                    -libc::EFAULT as u64
                };
            }
            0x85 if immediate == PROBE_READ_USER_TEXT => {
                read_text(
                    registers[3],
                    memory.at(registers[1], registers[2] as u32 as usize)?,
                    read,
                );
            }
            0x95 => return Ok(registers[0] as u32),
            _ if code & 7 == 5 => {
                let is_taken = holds(code >> 4, left, right)?;
                next = next.wrapping_add_signed(if is_taken { offset.into() } else { 0 });
            }
            _ if code & 7 == 7 && offset == 0 => {
                registers[to as usize] = compute(code >> 4, left, right)?;
            }
            _ => bail!("unknown instruction {code:#x}"),
        }
    }
    bail!("it did not end")
}

/// Byte by byte, since the page after its NUL may not be there. No program asks for its length.
fn read_text(address: u64, into: &mut [u8], read: ReadUser) {
    into.fill(0);
    for at in 0..into.len().saturating_sub(1) {
        if read(address.wrapping_add(at as u64), &mut into[at..=at]).is_none() || into[at] == 0 {
            break;
        }
    }
}

struct Memory<'a> {
    stack: [u8; STACK_BYTES + 8],
    record: &'a mut [u8],
}

impl Memory<'_> {
    fn load(&mut self, address: u64, bytes: usize) -> Result<&[u8]> {
        match OBJECT.get(address as usize..).and_then(|rest| rest.get(..bytes)) {
            Some(constant) => Ok(constant),
            None => Ok(self.at(address, bytes)?),
        }
    }

    fn at(&mut self, address: u64, bytes: usize) -> Result<&mut [u8]> {
        let (region, start) = if address < RECORD {
            (&mut self.stack[..], STACK)
        } else {
            (&mut *self.record, RECORD)
        };
        let rest = region.get_mut(address.wrapping_sub(start) as usize..);
        rest.and_then(|rest| rest.get_mut(..bytes)).context("an access is out of bounds")
    }
}

fn holds(condition: u8, left: u64, right: u64) -> Result<bool> {
    let signed = left.cast_signed().cmp(&right.cast_signed());
    Ok(match condition {
        0x0 => true,
        0x1 => left == right,
        0x2 => left > right,
        0x3 => left >= right,
        0x4 => left & right != 0,
        0x5 => left != right,
        0x6 => signed.is_gt(),
        0x7 => signed.is_ge(),
        0xa => left < right,
        0xb => left <= right,
        0xc => signed.is_lt(),
        0xd => signed.is_le(),
        _ => bail!("unknown helper or jump {condition:#x}"),
    })
}

fn compute(operation: u8, left: u64, right: u64) -> Result<u64> {
    Ok(match operation {
        0x0 => left.wrapping_add(right),
        0x1 => left.wrapping_sub(right),
        0x2 => left.wrapping_mul(right),
        0x3 => left.checked_div(right).unwrap_or(0),
        0x4 => left | right,
        0x5 => left & right,
        0x6 => left.wrapping_shl(right as u32),
        0x7 => left.wrapping_shr(right as u32),
        0x8 => left.wrapping_neg(),
        0x9 => left.checked_rem(right).unwrap_or(left),
        0xa => left ^ right,
        0xb => right,
        0xc => left.cast_signed().wrapping_shr(right as u32).cast_unsigned(),
        _ => bail!("unknown operation {operation:#x}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new compiler or runtime may bring an instruction or a helper that is not here. Each is
    /// tried alone, so that one on a rare path is noticed too.
    #[test]
    fn every_instruction_of_our_programs_is_known() {
        assert_eq!(PROGRAMS.len(), 1 + crate::kernel::abi::RUNTIME_PROGRAMS.len());
        for (name, program) in &*PROGRAMS {
            for instruction in program.chunks(8).filter(|it| it[0] != 0) {
                let error = execute(instruction, &mut [], &|_, _| None).err();
                let error = error.map(|it| it.to_string()).unwrap_or_default();
                assert!(!error.contains("unknown"), "{name}: {error} in {instruction:x?}");
            }
        }
    }

    /// `r0 = -1; if r0 == -1 goto +1; r0 = 0; exit`
    #[test]
    fn immediates_are_sign_extended() {
        let program: [u64; 4] = [0xffff_ffff_0000_00b7, 0xffff_ffff_0001_0015, 0xb7, 0x95];
        let result = execute(bytemuck::cast_slice(&program), &mut [], &|_, _| None);
        assert_eq!(result.unwrap(), u32::MAX);
    }
}
