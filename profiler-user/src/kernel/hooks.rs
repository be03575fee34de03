//! The kinds of place at which a program runs.

use std::any::Any;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{KProbe, PerfEvent, Program, ProgramError, RawTracePoint};

use super::abi::RUNTIME_PROGRAMS;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    Tick,
    Tracepoint,
    Probe,
}

/// A program stays attached until this is dropped.
pub type Link = Box<dyn Any>;

pub fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf.program_mut(name).with_context(|| format!("no program {name}"))?.try_into()?)
}

/// A raw tracepoint needs neither tracefs nor kprobes.
pub fn watch_tracepoint(ebpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<Link> {
    load_for_tracepoint(ebpf, name)?;
    attach_tracepoint(ebpf, name, tracepoint)
}

pub fn load_for_tracepoint(ebpf: &mut Ebpf, name: &str) -> Result<()> {
    Ok(program::<RawTracePoint>(ebpf, name)?.load()?)
}

pub fn attach_tracepoint(ebpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<Link> {
    let program: &mut RawTracePoint = program(ebpf, name)?;
    let link = program.attach(tracepoint)?;
    Ok(Box::new(program.take_link(link)?))
}

impl Hook {
    /// Loads the copy of a runtime's program that this kind of hook can jump to.
    pub fn load_runtime(self, ebpf: &mut Ebpf, number: u8) -> Result<()> {
        let prefix = ["tick", "trace", "probe"][self as usize];
        let runtime = RUNTIME_PROGRAMS.get(usize::from(number)).context("no such runtime")?;
        let name = format!("{prefix}_{runtime}");
        match self {
            Self::Tick => program::<PerfEvent>(ebpf, &name)?.load()?,
            Self::Tracepoint => program::<RawTracePoint>(ebpf, &name)?.load()?,
            Self::Probe => program::<KProbe>(ebpf, &name)?.load()?,
        }
        let loaded = ebpf.program(&name).context("no program")?.fd()?.try_clone()?;
        let table = ebpf.map_mut(&format!("{prefix}_runtimes")).context("no table")?;
        Ok(ProgramArray::try_from(table)?.set(number.into(), &loaded, 0)?)
    }
}
