//! What a workload's own file says, to hold a profile's names against.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::Program;

pub(crate) struct Elf {
    pub build_id: String,
    /// Each segment's place in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    functions: BTreeMap<u64, Vec<String>>,
    /// The names of the PLT sections, and their places in the file.
    stub_sections: Vec<(String, Range<u64>)>,
}

impl Elf {
    pub fn of(program: &Program) -> Self {
        let bytes = fs::read(&program.path).expect("the workload's file");
        let file = object::File::parse(&*bytes).expect("the workload is an ELF file");
        let mut functions = BTreeMap::<_, Vec<_>>::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let name = symbol.name().expect("a symbol's name").to_owned();
            functions.entry(symbol.address()).or_default().push(name);
        }
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset + size, segment.address())
        });
        let stub_sections = file.sections().filter_map(|section| {
            let name = section.name().ok().filter(|name| name.starts_with(".plt"))?;
            let (offset, size) = section.file_range()?;
            Some((name.to_owned(), offset..offset + size))
        });
        let build_id = file.build_id().ok().flatten().expect("the workload has a build ID");
        Self {
            build_id: hex::encode(build_id),
            segments: segments.collect(),
            functions,
            stub_sections: stub_sections.collect(),
        }
    }

    /// The aliases of the last function that starts at or before this offset in the file.
    pub fn names_at(&self, offset: u64) -> &[String] {
        let segment = self.segments.iter().find(|(in_file, _)| in_file.contains(&offset));
        let address = segment.map(|(in_file, address)| address + offset - in_file.start);
        let function = address.and_then(|address| self.functions.range(..=address).next_back());
        function.map_or(&[], |(_, names)| names)
    }

    pub fn stub_section_at(&self, offset: u64) -> Option<&str> {
        let section = self.stub_sections.iter().find(|(_, in_file)| in_file.contains(&offset));
        section.map(|(name, _)| name.as_str())
    }

    pub fn address_of(&self, function: &str) -> Option<u64> {
        let has_name = |names: &[String]| names.iter().any(|name| name == function);
        self.functions.iter().find(|(_, names)| has_name(names)).map(|(address, _)| *address)
    }
}

impl Program {
    pub fn build_id(&self) -> String {
        Elf::of(self).build_id
    }

    /// The link-time address of the function in which it burns.
    pub fn hot_address(&self) -> u64 {
        let [.., hot] = self.burn_frames();
        Elf::of(self).address_of(&hot).expect("the workload has symbols")
    }
}
