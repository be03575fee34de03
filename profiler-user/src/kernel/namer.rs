//! Asks the kernel for the symbols at its addresses, one by one. For `/proc/kallsyms` it has to print
//! all of them, which takes as long as twenty thousand such questions.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::Map;
use aya::programs::ProgramFd;
use memmap2::MmapRaw;

use super::hooks::load_for_tracepoint;
use super::shared;
use crate::abi::SYMBOL_BYTES;
use crate::model::{Address, text};

const PROGRAM: &str = "nsprof_symbol";
const BPF_PROG_TEST_RUN: libc::c_int = 10;

/// It outlives the other programs, since names are wanted after the last sample.
pub struct KernelNamer {
    program: ProgramFd,
    text: MmapRaw,
}

/// The start of that command's `bpf_attr`. aya runs only the programs that its loader still holds.
#[repr(C)]
#[derive(Default)]
struct TestRun {
    program: i32,
    unused: [u32; 9],
    context_bytes: u32,
    context_bytes_out: u32,
    context: u64,
}

impl KernelNamer {
    /// Fails before Linux 5.13.
    pub(super) fn load(ebpf: &mut Ebpf) -> Result<Self> {
        load_for_tracepoint(ebpf, PROGRAM)?;
        let program = ebpf.program(PROGRAM).context("no program")?.fd()?.try_clone()?;
        let Some(Map::Array(array)) = ebpf.map("SYMBOL") else { bail!("no array SYMBOL") };
        Ok(Self { program, text: shared::map(array.fd(), SYMBOL_BYTES)? })
    }

    /// As `%pS` prints it. Before Linux 5.19 this may need a capability that we have given up.
    pub fn symbol_at(&self, Address(address): Address) -> Option<String> {
        let (program, context) = (self.program.as_fd().as_raw_fd(), &raw const address as u64);
        let mut run = TestRun { program, context, context_bytes: 8, ..TestRun::default() };
        // SAFETY: the kernel reads `address`, and writes only within `run`.
        let status = unsafe {
            libc::syscall(libc::SYS_bpf, BPF_PROG_TEST_RUN, &raw mut run, size_of::<TestRun>())
        };
        // SAFETY: the mapping has these bytes, and only the run that has ended writes them.
        let bytes = unsafe { self.text.as_ptr().cast::<[u8; SYMBOL_BYTES]>().read_volatile() };
        (status == 0 && bytes[0] != 0).then(|| text::from_bytes(text::until_nul(&bytes)))
    }
}
