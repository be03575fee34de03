//! Copies locations and labels from a parsed profile into a builder.

use super::builder::{LabelSet, id_of};
use super::{Builder, Parsed, Parties, proto};

/// The vectors say what each of the profile's entries has become, or 0 before its first use.
pub struct Copier<'a> {
    from: &'a Parsed,
    pub builder: &'a mut Builder,
    strings: Vec<i64>,
    /// For locations without names and with them.
    mappings: Vec<[u64; 2]>,
    functions: Vec<u64>,
    locations: Vec<u64>,
    parties: Vec<u32>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Parsed, builder: &'a mut Builder) -> Self {
        Self {
            from,
            builder,
            strings: vec![0; from.strings.len()],
            mappings: vec![[0; 2]; from.mappings.len()],
            functions: vec![0; from.functions.len()],
            locations: vec![0; from.locations.len()],
            parties: vec![0; from.parties.len() + 1],
        }
    }

    pub fn labels(&mut self, labels: &[proto::Label]) -> LabelSet {
        let copied = self.label_list(labels.iter());
        self.builder.label_set(copied)
    }

    pub(super) fn label_list<'b>(
        &mut self,
        labels: impl Iterator<Item = &'b proto::Label>,
    ) -> Vec<proto::Label> {
        let copied = labels.map(|label| {
            let [key, str, num_unit] =
                [label.key, label.str, label.num_unit].map(|it| self.string(it));
            proto::Label { key, str, num: label.num, num_unit }
        });
        copied.collect()
    }

    /// With those of their labels whose keys are kept, which are to be the same in each call.
    #[inline]
    pub fn parties(&mut self, parties: Parties, is_kept: impl Fn(&str) -> bool) -> Parties {
        let [waker, holder] = [parties.waker, parties.holder].map(|number| {
            if self.parties[number as usize] == 0
                && let Some((labels, stack)) = self.from.party(number)
            {
                let from = self.from;
                let labels =
                    self.label_list(labels.iter().filter(|it| is_kept(from.string(it.key))));
                let stack = stack.iter().map(|&location| self.location(location)).collect();
                self.parties[number as usize] = self.builder.copied_party(labels, stack);
            }
            self.parties[number as usize]
        });
        Parties { waker, holder }
    }

    /// Takes a position in the profile, and gives an id in the builder.
    #[inline]
    pub fn location(&mut self, position: u32) -> u64 {
        let position = position as usize;
        if self.locations[position] == 0 {
            let location = &self.from.locations[position];
            let lines = self.from.lines(location);
            let line = lines.iter().map(|&(function, line)| proto::Line {
                function_id: self.function(function as usize),
                line,
            });
            let line = line.collect();
            let mapping = location.mapping.map(|it| self.mapping(it as usize, !lines.is_empty()));
            let (mapping_id, address) = (mapping.unwrap_or(0), location.address.0);
            let function_start = if lines.is_empty() { location.function_start } else { 0 };
            let copy = proto::Location { id: 0, mapping_id, address, line, function_start };
            self.locations[position] = id_of(&mut self.builder.locations, copy);
        }
        self.locations[position]
    }

    fn string(&mut self, index: i64) -> i64 {
        let copied = &mut self.strings[index as usize];
        if *copied == 0 && index != 0 {
            *copied = self.builder.string(self.from.string(index));
        }
        *copied
    }

    fn function(&mut self, position: usize) -> u64 {
        if self.functions[position] == 0 {
            let function = &self.from.functions[position];
            let [name, system_name, filename] =
                [function.name, function.system_name, function.filename].map(|it| self.string(it));
            let copy = proto::Function { id: 0, name, system_name, filename, ..*function };
            self.functions[position] = id_of(&mut self.builder.functions, copy);
        }
        self.functions[position]
    }

    fn mapping(&mut self, position: usize, has_functions: bool) -> u64 {
        let form = usize::from(has_functions);
        if self.mappings[position][form] == 0 {
            let mapping = &self.from.mappings[position];
            let copy = proto::Mapping {
                memory_start: mapping.memory_start,
                memory_limit: mapping.memory_limit,
                file_offset: mapping.file_offset,
                filename: self.string(mapping.filename),
                build_id: self.string(mapping.build_id),
                has_functions,
                ..proto::Mapping::default()
            };
            self.mappings[position][form] = id_of(&mut self.builder.mappings, copy);
        }
        self.mappings[position][form]
    }
}
