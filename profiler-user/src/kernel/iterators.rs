//! Programs that the kernel runs for each task, when we ask it to.

use std::io::Read;

use anyhow::{Context, Result};
use aya::programs::Iter;
use aya::{Btf, Ebpf, Endianness};

use super::btf::Build;
use super::hooks::program;

/// The kernel's function by which such a program is typed.
pub const TASK_ITERATOR: &str = "bpf_iter_task";

pub fn load(ebpf: &mut Ebpf, name: &str, build: &Build) -> Result<()> {
    let id = build.task_iterator.context("this kernel cannot list its tasks")?;
    Ok(program::<Iter>(ebpf, name)?.load("task", &types_with_iterator_at(id)?)?)
}

/// Returns what the program wrote.
pub fn run(ebpf: &mut Ebpf, name: &str) -> Result<Vec<u8>> {
    let iterator: &mut Iter = program(ebpf, name)?;
    let (link, mut output) = (iterator.attach()?, Vec::with_capacity(256 << 10));
    iterator.take_link(link)?.into_file()?.read_to_end(&mut output)?;
    Ok(output)
}

/// aya wants the kernel's types only to look up that function's id, and parsing them would be half of
/// our start-up time. So it gets the function alone, after as many empty types as give it the same id.
fn types_with_iterator_at(id: u32) -> Result<Btf> {
    const HEADER_BYTES: u32 = 24;
    const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
    // Each is the place of its name, its kind, and the type that it refers to.
    const VOID_POINTER: [u32; 3] = [0, 2 << 24, 0];
    const FUNCTION: [u32; 3] = [1, 12 << 24, 0];
    let (names, type_bytes) = (format!("\0{TASK_ITERATOR}\0"), id * size_of_val(&FUNCTION) as u32);
    let mut words =
        vec![MAGIC_AND_VERSION, HEADER_BYTES, 0, type_bytes, type_bytes, names.len() as u32];
    words.extend((1..id).flat_map(|_| VOID_POINTER).chain(FUNCTION));
    let bytes = [bytemuck::cast_slice(&words), names.as_bytes()].concat();
    Ok(Btf::parse(&bytes, Endianness::Little)?)
}
