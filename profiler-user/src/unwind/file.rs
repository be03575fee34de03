//! The rules of one file, worked out as its addresses turn up.

use foldhash::HashMap;
use gimli::{DebugFrame, EhFrame, LittleEndian, UnwindContext};

use super::{Rule, cfi};
use crate::model::{ElfAddress, FileInfo, FileOffset, Shape, UnwindTables, limits};

#[derive(Default)]
pub struct FileUnwinder {
    tables: UnwindTables,
    rules: HashMap<FileOffset, Rule>,
    context: UnwindContext<usize>,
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
            .and_then(|address| self.work_out(address))
            .unwrap_or(Rule::UNKNOWN);
        self.rules.insert(offset, rule.clone());
        rule
    }

    /// Each section is tried for each address: a file can have some functions in either.
    fn work_out(&mut self, address: ElfAddress) -> Option<Rule> {
        let UnwindTables { eh_frame, debug_frame, rows, .. } = &self.tables;
        let relative = self.tables.relative(address)?;
        let row = rows
            .partition_point(|&(start, _)| start <= relative)
            .checked_sub(1)
            .and_then(|row| rows.get(row));
        if let Some(&(_, shape)) = row.filter(|(_, shape)| *shape != Shape::Unknown) {
            return Some(Rule::Shape(shape));
        }
        let context = &mut self.context;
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
    }
}
