//! Finds out which compilation the sampled instruction belongs to. A function can be compiled into
//! the same place again, to the same bytes, with other callees inlined.

use profiler_common::v8::{CODE_ALIGNMENT, TAG};

use super::{Record, settings, walk};
use crate::bpf::memory::{opaque, user, user_into};
use crate::bpf::runtimes::objects::member;

/// Instructions follow their header. One that is further back than this many reads is not found.
const READS: u64 = 12;
const READ_BYTES: u64 = 256;

/// As [`profiler_common::v8::Stamp`] has it. Any number can come from code that is not optimised.
#[inline(always)]
pub fn around(record: &mut Record, address: u64) -> Option<u32> {
    let header = find_header(record, address)?;
    let code = match opaque(&settings(record).header_code) {
        0 => header + TAG,
        offset => user(header + u64::from(offset)),
    };
    let data: u64 = user(code - TAG + u64::from(settings(record).code_deoptimization));
    let number: u64 = user(data - TAG + u64::from(settings(record).deoptimization_id));
    Some(((number >> 32) as u32).wrapping_add(1))
}

#[inline(always)]
fn find_header(record: &mut Record, address: u64) -> Option<u64> {
    let size = u64::from(settings(record).header_bytes);
    walk(record).header = address - address % CODE_ALIGNMENT - size;
    for _ in 0..READS {
        let last = opaque(&walk(record).header);
        user_into(&mut walk(record).object, last - last % READ_BYTES);
        for _ in 0..READ_BYTES / CODE_ALIGNMENT {
            let header = opaque(&walk(record).header);
            let map: u64 = member(walk(record).object.as_ptr(), header % READ_BYTES);
            if map & (u64::MAX << 47 | 7) == TAG && is_header(record, map) {
                return Some(opaque(&walk(record).header));
            }
            walk(record).header = opaque(&walk(record).header) - CODE_ALIGNMENT;
            if opaque(&walk(record).header) % READ_BYTES >= READ_BYTES - CODE_ALIGNMENT {
                break;
            }
        }
    }
    None
}

#[inline(always)]
fn is_header(record: &Record, map: u64) -> bool {
    let kind: u16 = user(map - TAG + u64::from(settings(record).map_type));
    u32::from(kind) == settings(record).header_type
}
