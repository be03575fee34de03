//! The rules of one file, worked out as its addresses turn up.

use std::cell::RefCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use gimli::{DebugFrame, EhFrame, LittleEndian, UnwindContext};

use super::cfi::{self, Described};
use super::{Rule, SimpleRule, Site};
use crate::arch::Processor;
use crate::binary::entry_at;
use crate::model::{
    Architecture, Claim, ElfAddress, FileInfo, FileOffset, FrameShape, Trace, TraceQuery,
    TracedFrame, UnwindTables, limits,
};

#[derive(Default)]
pub struct FileUnwinder {
    tables: UnwindTables,
    /// What the tables say.
    rules: HashMap<FileOffset, (Rule, Option<Box<Claim>>)>,
    /// What the machine code says, from each address up to another. `None` bears the tables out.
    traced: BTreeMap<ElfAddress, (ElfAddress, Option<Rule>)>,
}

pub enum Answer {
    Rule(Rule),
    /// The tables say this, but the machine code should be traced first.
    Unproven(Rule, TraceQuery),
}

impl FileUnwinder {
    pub fn new(tables: UnwindTables) -> Self {
        Self { tables, ..Self::default() }
    }

    pub fn size(&self) -> usize {
        /// With a typical rule.
        const TRACE_BYTES: usize = 384;
        self.tables.size()
            + self.rules.capacity() * size_of::<(FileOffset, Rule, usize)>()
            + self.traced.len() * TRACE_BYTES
    }

    #[inline]
    pub fn rule(&mut self, file: &FileInfo, offset: FileOffset, site: Site) -> Answer {
        if self.rules.len() >= limits::CACHED_ADDRESSES {
            self.rules.clear();
        }
        let look_up =
            || look_up(site.architecture.processor(), &self.tables, file.elf_address(offset));
        let (rule, claim) = &*self.rules.entry(offset).or_insert_with(look_up);
        let claim = match claim.as_deref() {
            _ if site.is_doubted => &Claim::Nothing,
            Some(claim) if site.is_return_address || *claim != Claim::FunctionStart => claim,
            _ => return Answer::Rule(rule.clone()),
        };
        let Some(inside) = file.elf_address(offset) else {
            return Answer::Rule(rule.clone());
        };
        let traced = self.traced.range(..=inside).next_back().filter(|(_, (end, _))| inside < *end);
        match traced {
            Some((_, (_, traced))) => Answer::Rule(traced.as_ref().unwrap_or(rule).clone()),
            None => {
                let Site { is_return_address, .. } = site;
                let address = ElfAddress(inside.0.saturating_add(is_return_address.into()));
                let query = TraceQuery { address, is_return_address, claim: claim.clone() };
                Answer::Unproven(rule.clone(), query)
            }
        }
    }

    /// What [`Self::rule`] has already said of a return address, if that needed no proof.
    #[inline]
    pub fn simple_rule(&self, offset: FileOffset) -> Option<SimpleRule> {
        match self.rules.get(&offset)? {
            &(Rule::Simple(rule), None) => Some(rule),
            _ => None,
        }
    }

    /// Where the function at an address begins, which `.eh_frame` says when no symbol does.
    pub fn function_start(&self, address: ElfAddress) -> Option<ElfAddress> {
        let (indexed, relative) = (&self.tables.eh_frame, self.tables.relative(address)?);
        let section = EhFrame::new(&indexed.bytes, LittleEndian);
        Some(ElfAddress(entry_at(&section, indexed, address, relative)?.initial_address()))
    }

    pub fn learn(&mut self, traces: Vec<Trace>) {
        if self.traced.len() >= limits::CACHED_ADDRESSES {
            self.traced.clear();
        }
        for Trace { code, frame } in traces {
            let rule = match frame {
                TracedFrame::AsDescribed => None,
                TracedFrame::FiberEntry => Some(Rule::FiberEntry),
                TracedFrame::Returns(changes) => Some(Rule::Traced(changes.into())),
            };
            // An answer that began inside this one would hide the rest of it.
            self.traced.extract_if(code.clone(), |_, _| true).for_each(drop);
            self.traced.insert(code.start, (code.end, rule));
        }
    }
}

/// What the tables say, and what of that the machine code should bear out.
fn look_up(
    cpu: &Processor,
    tables: &UnwindTables,
    address: Option<ElfAddress>,
) -> (Rule, Option<Box<Claim>>) {
    let next = address.and_then(|address| tables.relative(address)?.checked_add(1));
    let begins_function =
        |next| tables.eh_frame.index.binary_search_by_key(&next, |&(start, _)| start).is_ok();
    let (rule, claim) = match address.and_then(|address| describe(cpu, tables, address)) {
        None => (Rule::UNKNOWN, Some(Claim::Nothing)),
        Some(it) if next.is_some_and(begins_function) => (it.rule, Some(Claim::FunctionStart)),
        Some(it) => (it.rule, it.claim),
    };
    (rule, claim.map(Box::new))
}

/// The rule `offset` bytes into a function that was generated on this machine.
pub fn generated_rule(tables: Option<&UnwindTables>, offset: u64) -> Rule {
    let cpu = Architecture::default().processor();
    let described = tables
        .and_then(|tables| describe(cpu, tables, ElfAddress(tables.base.0.checked_add(offset)?)));
    // At its first instruction, no function has a frame.
    described.map(|it| it.rule).unwrap_or(if offset == 0 {
        Rule::Shape(cpu.at_entry)
    } else {
        Rule::UNKNOWN
    })
}

/// Each section is tried for each address: a file can have some functions in either.
fn describe(cpu: &Processor, tables: &UnwindTables, address: ElfAddress) -> Option<Described> {
    thread_local! {
        static CONTEXT: RefCell<UnwindContext<usize>> = RefCell::default();
    }
    let UnwindTables { eh_frame, debug_frame, rows, .. } = tables;
    let relative = tables.relative(address)?;
    let row = rows
        .partition_point(|&(start, _)| start <= relative)
        .checked_sub(1)
        .and_then(|row| rows.get(row));
    if let Some(&(_, shape)) = row.filter(|(_, shape)| *shape != FrameShape::Unknown) {
        return Some(Described { rule: Rule::Shape(shape), claim: None });
    }
    let mut sections = (
        EhFrame::new(&eh_frame.bytes, LittleEndian),
        DebugFrame::new(&debug_frame.bytes, LittleEndian),
    );
    sections.0.set_vendor(cpu.dwarf_vendor);
    sections.1.set_vendor(cpu.dwarf_vendor);
    CONTEXT.with_borrow_mut(|context| {
        cfi::rule_at(cpu, &sections.0, eh_frame, address, relative, context)
            .or_else(|| cfi::rule_at(cpu, &sections.1, debug_frame, address, relative, context))
    })
}
