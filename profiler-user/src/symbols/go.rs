//! Names from Go's own table. It is preferred to DWARF: it is always there, and it has the names
//! and first lines that `go build -pgo` matches by.

use crate::binary::GoTable;
use crate::model::{Function, text};

/// The functions at `address` with their lines, innermost first.
pub fn frames(table: &GoTable, address: u64) -> Option<Vec<(Function, u32)>> {
    let frames = table.frames(address)?.into_iter().map(|frame| {
        let named = Function::called(text::from_bytes(frame.name));
        (
            Function { file: text::from_bytes(frame.file), start_line: frame.start_line, ..named },
            frame.line,
        )
    });
    Some(frames.collect())
}
