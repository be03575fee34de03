//! The rules of one file, worked out as its addresses turn up.

use std::cell::RefCell;

use foldhash::HashMap;
use gimli::{DebugFrame, EhFrame, LittleEndian, UnwindContext};

use super::{Rule, cfi};
use crate::model::{ElfAddress, FileInfo, FileOffset, Shape, UnwindTables, limits};

#[derive(Default)]
pub struct FileUnwinder {
    tables: UnwindTables,
    rules: HashMap<FileOffset, Rule>,
}

impl FileUnwinder {
    pub fn new(tables: UnwindTables) -> Self {
        Self { tables, ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.tables.size() + self.rules.capacity() * size_of::<(FileOffset, Rule)>()
    }

    #[inline]
    pub fn rule(&mut self, file: &FileInfo, offset: FileOffset) -> Rule {
        if let Some(rule) = self.rules.get(&offset) {
            return rule.clone();
        }
        if self.rules.len() >= limits::CACHED_ADDRESSES {
            self.rules.clear();
        }
        let rule = file
            .elf_address(offset)
            .and_then(|address| work_out(&self.tables, address))
            .unwrap_or(Rule::UNKNOWN);
        self.rules.insert(offset, rule.clone());
        rule
    }
}

/// The rule `offset` bytes into a generated function.
pub fn generated_rule(tables: Option<&UnwindTables>, offset: u64) -> Rule {
    let described =
        tables.and_then(|tables| work_out(tables, ElfAddress(tables.base.0.checked_add(offset)?)));
    // At its first instruction, no function has a frame.
    described.unwrap_or(if offset == 0 {
        Rule::Shape(Shape::Sized { depth: 0, saved_fp: 0 })
    } else {
        Rule::UNKNOWN
    })
}

/// Each section is tried for each address: a file can have some functions in either.
fn work_out(tables: &UnwindTables, address: ElfAddress) -> Option<Rule> {
    thread_local! {
        static CONTEXT: RefCell<UnwindContext<usize>> = RefCell::default();
    }
    let UnwindTables { eh_frame, debug_frame, rows, .. } = tables;
    let relative = tables.relative(address)?;
    let row = rows
        .partition_point(|&(start, _)| start <= relative)
        .checked_sub(1)
        .and_then(|row| rows.get(row));
    if let Some(&(_, shape)) = row.filter(|(_, shape)| *shape != Shape::Unknown) {
        return Some(Rule::Shape(shape));
    }
    CONTEXT.with_borrow_mut(|context| {
        cfi::rule_at(
            &EhFrame::new(&eh_frame.bytes, LittleEndian),
            eh_frame,
            address,
            relative,
            context,
        )
        .or_else(|| {
            cfi::rule_at(
                &DebugFrame::new(&debug_frame.bytes, LittleEndian),
                debug_frame,
                address,
                relative,
                context,
            )
        })
    })
}
