//! `jit-PID.dump`, as in the kernel's `tools/perf/Documentation/jitdump-specification.txt`.

use std::ops::Range;

use bytes::{Buf, TryGetError};
use indexmap::IndexSet;

use super::messages::{JitChange, JitCode, Parsed};
use crate::model::{Address, Time, Unnamed, limits, text};
use crate::unwind::{described_code, plain_code};

const MAGIC: u32 = 0x4a69_5444;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;
const RECORD_HEADER: usize = 16;
/// V8 signs its header so, and adds the size of an ELF header to the addresses of its lines.
const V8: u32 = 0xdead_beef;
const V8_LINE_SHIFT: u64 = 0x40;

/// A record's time, on the clock that the header names.
pub enum DumpClock {
    Nanoseconds(u64),
    Cycles(u64),
}

pub struct DumpHeader {
    pub size: u64,
    counts_cycles: bool,
    line_shift: u64,
}

impl DumpHeader {
    pub const BYTES: usize = 40;

    pub fn parse(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let [magic, _version, size, _machine, signature, _pid, _, _, flags, _]: [u32; 10] =
            bytemuck::pod_read_unaligned(bytes);
        let line_shift = if signature == V8 { V8_LINE_SHIFT } else { 0 };
        (magic == MAGIC && size as usize >= Self::BYTES).then_some(Self {
            size: size.into(),
            counts_cycles: flags & 1 != 0,
            line_shift,
        })
    }

    /// Lines and unwind information come before their code's record, and count as used with it.
    pub fn parse_records(&self, bytes: &[u8], clock: impl Fn(DumpClock) -> Time) -> Parsed {
        let mut parsed = Parsed::default();
        let (mut rest, mut lines, mut unwinding) = (bytes, None, None);
        while let Some((mut header, _)) = rest.split_at_checked(RECORD_HEADER) {
            let (kind, size, stamp) =
                (header.get_u32_le(), header.get_u32_le() as usize, header.get_u64_le());
            if size < RECORD_HEADER
                || bytes.len() - rest.len() - parsed.used + size > limits::JIT_RECORD_BYTES
            {
                parsed.problem = Some(if size < RECORD_HEADER {
                    Unnamed::JitCorrupt
                } else {
                    Unnamed::JitOverLimit
                });
                break;
            }
            let Some(body) = rest.split_off(..size).and_then(|record| record.get(RECORD_HEADER..))
            else {
                break;
            };
            let time = clock(if self.counts_cycles {
                DumpClock::Cycles(stamp)
            } else {
                DumpClock::Nanoseconds(stamp)
            });
            let change = match kind {
                DEBUG_INFO | UNWINDING_INFO => {
                    *if kind == DEBUG_INFO { &mut lines } else { &mut unwinding } = Some(body);
                    continue;
                }
                LOAD => self.load(body, lines.take(), unwinding.take(), time).map(Some),
                MOVE => moved(body, time).map(Some),
                _ => Ok(None),
            };
            match change {
                Ok(change) => parsed.changes.extend(change),
                Err(_) => parsed.problem = Some(Unnamed::JitCorrupt),
            }
            (lines, unwinding, parsed.used) = (None, None, bytes.len() - rest.len());
        }
        parsed
    }

    fn load(
        &self,
        mut body: &[u8],
        lines: Option<&[u8]>,
        unwinding: Option<&[u8]>,
        time: Time,
    ) -> Result<JitChange, TryGetError> {
        let [_task, _mapping, start, size, _index] = words(&mut body)?;
        let name = text::from_bytes(string(&mut body)).into();
        let machine_code = usize::try_from(size).ok().and_then(|size| body.get(..size));
        let tables = unwinding
            .and_then(eh_frame)
            .and_then(described_code)
            .or_else(|| plain_code(machine_code?));
        let mut code = JitCode { name, tables: tables.map(Box::new), ..JitCode::default() };
        // Malformed lines leave the code without any, but with its name.
        lines.and_then(|lines| self.read_lines(lines, start, &mut code).ok());
        Ok(JitChange::Load { range: range(start, size), time, code })
    }

    fn read_lines(
        &self,
        mut body: &[u8],
        start: u64,
        code: &mut JitCode,
    ) -> Result<(), TryGetError> {
        let [described, count] = words(&mut body)?;
        let (mut lines, mut files, mut file) = (Vec::new(), IndexSet::new(), 0);
        for _ in (0..count).take_while(|_| described == start) {
            let [address, line_and_column] = words(&mut body)?;
            match string(&mut body) {
                b"\xff" => {}
                name => file = files.insert_full(name).0 as u32,
            }
            let offset = address
                .checked_sub(start)
                .and_then(|offset| offset.saturating_sub(self.line_shift).try_into().ok());
            lines.extend(offset.map(|offset| (offset, line_and_column as u32, file)));
        }
        lines.sort_by_key(|&(offset, ..)| offset);
        (code.lines, code.files) =
            (lines.into(), files.into_iter().map(text::from_bytes).collect());
        Ok(())
    }
}

fn moved(mut body: &[u8], time: Time) -> Result<JitChange, TryGetError> {
    let [_task, _mapping, from, to, size] = words(&mut body)?;
    Ok(JitChange::Move { from: Address(from), to: range(to, size), time })
}

/// The record holds `.eh_frame`, then its header.
fn eh_frame(mut body: &[u8]) -> Option<&[u8]> {
    let [size, header_size, _mapped] = words(&mut body).ok()?;
    body.get(..usize::try_from(size.checked_sub(header_size)?).ok()?)
}

fn range(start: u64, size: u64) -> Range<Address> {
    Address(start)..Address(start.saturating_add(size))
}

fn words<const N: usize>(bytes: &mut &[u8]) -> Result<[u64; N], TryGetError> {
    let mut words = [0; N];
    words.iter_mut().try_for_each(|word| bytes.try_get_u64_le().map(|read| *word = read))?;
    Ok(words)
}

fn string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let string = text::until_nul(bytes);
    *bytes = bytes.get(string.len() + 1..).unwrap_or_default();
    string
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(kind: u32, time: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let size = (RECORD_HEADER + words.len() * 8 + rest.len()) as u32;
        [
            &kind.to_le_bytes()[..],
            &size.to_le_bytes(),
            &time.to_le_bytes(),
            bytemuck::cast_slice(words),
            rest,
        ]
        .concat()
    }

    fn parse(bytes: &[u8]) -> Parsed {
        let header =
            DumpHeader::parse(&bytemuck::cast([MAGIC, 1, 40, 62, 0, 1, 0, 0, 0, 0])).unwrap();
        header.parse_records(bytes, |(DumpClock::Nanoseconds(time) | DumpClock::Cycles(time))| {
            Time(time)
        })
    }

    fn described(parsed: &Parsed) -> Vec<String> {
        let describe = |change: &JitChange| match change {
            JitChange::Lines(..) => panic!("a dump has no lines of a map"),
            JitChange::Load { range, time, code } => format!(
                "{} {} at {}: {:?} {:?}",
                code.name, range.start.0, time.0, code.lines, code.files
            ),
            JitChange::Move { from, to, time } => {
                format!("{} to {} at {}", from.0, to.start.0, time.0)
            }
        };
        parsed.changes.iter().map(describe).collect()
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Wherever the writer has got to, each load comes out once and with its own lines.
        #[test]
        fn a_dump_can_be_read_at_any_point(loads in prop::collection::vec((1..1u64 << 40, 1..999u64, "[a-z]{1,9}"), 0..6), cut: prop::sample::Index) {
            let (mut file, mut expected) = (Vec::new(), Vec::new());
            for (time, (start, line, name)) in (0..).zip(loads) {
                file.extend(record(DEBUG_INFO, time, &[start, 1, start + 2, line], b"a.js\0"));
                file.extend(record(LOAD, time, &[0, start, start, 3, 0], format!("{name}\0abc").as_bytes()));
                file.extend(record(MOVE, time, &[0, 0, start, start + 64, 3, 0], b""));
                expected.push(format!("{name} {start} at {time}: [(2, {line}, 0)] [\"a.js\"]"));
                expected.push(format!("{start} to {} at {time}", start + 64));
            }
            let first = parse(&file[..cut.index(file.len() + 1)]);
            prop_assert_eq!([described(&first), described(&parse(&file[first.used..]))].concat(), expected);
        }

        /// A record with any contents costs only itself.
        #[test]
        fn a_good_record_survives_a_malformed_one(kind in 0..6u32, words in prop::collection::vec(prop_oneof![0..40u64, any::<u64>()], 0..8), rest: Vec<u8>) {
            let parsed = parse(&[record(kind, 0, &words, &rest), record(LOAD, 7, &[0, 0, 4096, 1, 0], b"good\0\xc3")].concat());
            prop_assert_eq!(described(&parsed).pop(), Some("good 4096 at 7: [] []".into()));
        }
    }
}
