//! Decodes perf's mmap, exec, fork and exit records.

use bytes::{Buf, Bytes};
use perf_event_open_sys::bindings as perf;

use crate::model::{Address, FileOffset, Inode, Pid, Record, Region, Time, text};

pub enum Decoded {
    Record(Record),
    Lost,
    Throttled,
    Other,
}

/// Each record in `bytes`, with its time.
pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = (Time, Decoded)> {
    std::iter::from_fn(move || {
        let kind = bytes.try_get_u32_ne().ok()?;
        let misc = bytes.try_get_u16_ne().ok()?;
        let size = usize::from(bytes.try_get_u16_ne().ok()?);
        let (body, time) = bytes.split_off(..size.checked_sub(8)?)?.split_last_chunk()?;
        Some((
            Time(u64::from_ne_bytes(*time)),
            decode_body(kind, misc, body).unwrap_or(Decoded::Other),
        ))
    })
}

fn decode_body(kind: u32, misc: u16, mut body: &[u8]) -> Result<Decoded, bytes::TryGetError> {
    let record = match kind {
        perf::PERF_RECORD_MMAP2 => {
            // `misc` may claim a build ID when another profiler asked for one. We never do.
            let (pid, tid) = (Pid(body.try_get_u32_ne()?), Pid(body.try_get_u32_ne()?));
            let (start, length) = (body.try_get_u64_ne()?, body.try_get_u64_ne()?);
            let offset = body.try_get_u64_ne()?;
            let inode = Inode {
                major: body.try_get_u32_ne()?,
                minor: body.try_get_u32_ne()?,
                number: body.try_get_u64_ne()?,
                generation: body.try_get_u64_ne()?,
            };
            let _protection_and_flags = body.try_get_u64_ne()?;
            let region = Region {
                range: Address(start)..Address(start.saturating_add(length)),
                offset: FileOffset(if inode == Inode::default() { 0 } else { offset }),
                inode,
                path: Bytes::copy_from_slice(text::until_nul(body)),
            };
            Record::Mmap { pid, tid, region }
        }
        perf::PERF_RECORD_COMM if u32::from(misc) & perf::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Record::Exec { pid: Pid(body.try_get_u32_ne()?) }
        }
        perf::PERF_RECORD_FORK | perf::PERF_RECORD_EXIT => {
            let (pid, parent) = (Pid(body.try_get_u32_ne()?), Pid(body.try_get_u32_ne()?));
            let tid = Pid(body.try_get_u32_ne()?);
            match kind {
                perf::PERF_RECORD_EXIT => Record::Exit { pid, tid },
                _ if pid == tid => Record::Fork { parent, child: pid },
                _ => return Ok(Decoded::Other),
            }
        }
        perf::PERF_RECORD_KSYMBOL => {
            let (start, length) = (body.try_get_u64_ne()?, body.try_get_u32_ne()?);
            let (_kind, flags) = (body.try_get_u16_ne()?, body.try_get_u16_ne()?);
            let loaded = u32::from(flags) & perf::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
            let range = Address(start)..Address(start.saturating_add(length.into()));
            let name = text::from_bytes(text::until_nul(body));
            Record::KernelCode { range, name, loaded }
        }
        perf::PERF_RECORD_LOST => return Ok(Decoded::Lost),
        perf::PERF_RECORD_THROTTLE => return Ok(Decoded::Throttled),
        _ => return Ok(Decoded::Other),
    };
    Ok(Decoded::Record(record))
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;
    use proptest::prelude::*;

    use super::*;

    fn framed(kind: u32, body: &[u8], time: u64) -> Vec<u8> {
        let mut record = Vec::new();
        record.put_u32_ne(kind);
        record.put_u16_ne(0);
        record.put_u16_ne(body.len() as u16 + 16);
        record.put_slice(body);
        record.put_u64_ne(time);
        record
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Whatever a record holds, the one after it is still found and read.
        #[test]
        fn a_malformed_record_costs_only_itself(kind in 0u32..20, body: Vec<u8>, pid: u32, time: u64) {
            let exit = [pid, 1, pid, 1].map(u32::to_ne_bytes).concat();
            let stream = [framed(kind, &body, 0), framed(perf::PERF_RECORD_EXIT, &exit, time)].concat();
            let Some((at, Decoded::Record(record))) = decode(&stream).nth(1) else { panic!("lost") };
            prop_assert_eq!((at, record), (Time(time), Record::Exit { pid: Pid(pid), tid: Pid(pid) }));
        }
    }
}
