//! Makes alike the locations that differ only in what a summary leaves out.

use crate::model::Address;
use crate::profile::{Parsed, proto};

impl Parsed {
    /// A frame without a name keeps what a debug file needs to name it later: its file's build ID,
    /// and where its function begins or else its own offset.
    pub(super) fn coarsen(&mut self) {
        self.lines.iter_mut().for_each(|(_, line)| *line = 0);
        for function in self.functions.iter_mut().filter(|function| function.name != 0) {
            function.system_name = 0;
        }
        let mut may_be_named = vec![false; self.mappings.len()];
        for location in &mut self.locations {
            let is_in_kernel = location.address.0.cast_signed() < 0;
            let unnamed_in = location.mapping.map(|it| it as usize).filter(|&mapping| {
                location.lines.is_empty() && !is_in_kernel && self.mappings[mapping].build_id != 0
            });
            unnamed_in.inspect(|&mapping| may_be_named[mapping] = true);
            location.address = Address(match unnamed_in {
                Some(mapping) if location.function_start == 0 => {
                    location.address.0.wrapping_sub(self.mappings[mapping].memory_start)
                }
                _ if is_in_kernel => u64::MAX,
                _ => 0,
            });
        }
        for (mapping, may_be_named) in self.mappings.iter_mut().zip(may_be_named) {
            let proto::Mapping { filename, build_id, .. } = *mapping;
            let memory_limit = mapping.memory_limit.saturating_sub(mapping.memory_start);
            *mapping = match may_be_named {
                true => proto::Mapping { memory_start: 0, memory_limit, ..mapping.clone() },
                false => proto::Mapping { filename, build_id, ..Default::default() },
            };
        }
    }
}
