//! The kinds of place at which a program runs.

use std::any::Any;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{Program, ProgramError, RawTracePoint};

use crate::walkers::RUNTIMES;

/// A place at which samples are taken, by its name in the BPF crate's `hooks.rs`.
#[derive(Clone, Copy)]
pub struct Hook(pub &'static str);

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
    /// Loads this hook's copy of each runtime's walker. A kernel that refuses one keeps the others.
    pub fn load_walkers(self, ebpf: &mut Ebpf) {
        for (number, runtime) in (0..).zip(RUNTIMES) {
            if let Err(error) = self.load_walker(ebpf, number, &format!("{}_{runtime}", self.0)) {
                log::debug!("{error:#}");
                log::warn!(
                    "this kernel refuses the program that reads {runtime}'s frames; -v says why"
                );
            }
        }
    }

    fn load_walker(self, ebpf: &mut Ebpf, number: u32, name: &str) -> Result<()> {
        let program = ebpf.program_mut(name).with_context(|| format!("no program {name}"))?;
        match program {
            Program::PerfEvent(it) => it.load()?,
            Program::KProbe(it) => it.load()?,
            it => <&mut RawTracePoint>::try_from(it)?.load()?,
        }
        let loaded = ebpf.program(name).context("no program")?.fd()?.try_clone()?;
        let table = ebpf.map_mut(self.0).context("no table")?;
        Ok(ProgramArray::try_from(table)?.set(number, &loaded, 0)?)
    }
}
