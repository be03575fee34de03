//! What a file has for naming and for unwinding, for `nsprof doctor`.

use object::Object;
use serde::{Deserialize, Serialize};

use crate::binary::{Elf, GoTable};
use crate::model::Unnamed;
use crate::unwind::unwind_tables;

#[derive(Default, Serialize, Deserialize)]
pub struct Sources {
    pub symbols: Vec<String>,
    pub unwinding: Vec<String>,
    /// Not only the exported ones.
    pub names_all_functions: bool,
}

pub fn sources(file: &Elf, debug: Option<&Elf>) -> Result<Sources, Unnamed> {
    let present = |all: &[(&str, bool)]| {
        all.iter()
            .filter(|(_, is_there)| *is_there)
            .map(|&(name, _)| name.to_owned())
            .collect::<Vec<_>>()
    };
    let is_go = GoTable::find(file).is_some();
    let mut symbols = present(&[
        (".gopclntab", is_go),
        (".symtab", file.has_symbol_table()),
        ("DWARF", file.has_dwarf()),
        ("MiniDebugInfo", !file.mini_debug_info()?.is_empty()),
        ("the debug file's .symtab", debug.is_some_and(Elf::has_symbol_table)),
        ("the debug file's DWARF", debug.is_some_and(Elf::has_dwarf)),
    ]);
    let names_all_functions = !symbols.is_empty();
    symbols.extend(present(&[(".dynsym", file.object.dynamic_symbol_table().is_some())]));
    let tables = unwind_tables(file, debug)?;
    let unwinding = present(&[
        (".eh_frame", !tables.eh_frame.index.is_empty()),
        (".debug_frame", !tables.debug_frame.index.is_empty()),
        (if is_go { ".gopclntab" } else { "machine code" }, !tables.rows.is_empty()),
        ("frame pointers", tables.size() == 0),
    ]);
    Ok(Sources { symbols, unwinding, names_all_functions })
}
