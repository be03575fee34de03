//! Finds out which compilation the sampled instruction belongs to. A function can be compiled into
//! the same place again, to the same bytes, with other callees inlined.

use super::abi::{CODE_ALIGNMENT, Settings, TAG};
use super::{UserMemory, Walk, Walker, as_bytes, member, opaque};

/// Instructions follow their header. One that is further back than this many reads is not found.
const READS: u64 = 12;
const READ_BYTES: u64 = 256;

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    /// The number as a stamp has it. Any number can come from code that is not optimised.
    #[inline(always)]
    pub(super) fn compilation_around(&mut self, address: u64) -> Option<u32> {
        let header = self.find_header(address)?;
        let code = match opaque(&self.settings.header_code) {
            0 => header.wrapping_add(TAG),
            offset => self.memory.at(header, offset),
        };
        let data: u64 = self.field(code, self.settings.code_deoptimization);
        let number: u64 = self.field(data, self.settings.deoptimization_id);
        Some(((number >> 32) as u32).wrapping_add(1))
    }

    #[inline(always)]
    fn find_header(&mut self, address: u64) -> Option<u64> {
        let size = u64::from(self.settings.header_bytes);
        self.state.header = (address - address % CODE_ALIGNMENT).wrapping_sub(size);
        for _ in 0..READS {
            let last = opaque(&self.state.header);
            self.memory.read(last - last % READ_BYTES, as_bytes(&mut self.state.object));
            for _ in 0..READ_BYTES / CODE_ALIGNMENT {
                let map: u64 = member(&self.state.object, opaque(&self.state.header) % READ_BYTES);
                if map & (u64::MAX << 47 | 7) == TAG && self.is_of(map, &self.settings.header_type)
                {
                    return Some(opaque(&self.state.header));
                }
                self.state.header = opaque(&self.state.header).wrapping_sub(CODE_ALIGNMENT);
                if opaque(&self.state.header) % READ_BYTES >= READ_BYTES - CODE_ALIGNMENT {
                    break;
                }
            }
        }
        None
    }
}
