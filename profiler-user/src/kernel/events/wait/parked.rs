//! Threads in the middle of a wait. The kernel lists them, and a worker adds their user memory.

use std::io::Read;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::Iter;
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ITERATOR;
use super::interpreter::{ReadUser, run};
use crate::kernel::abi::{
    Attachment, ENVIRONMENT_BYTES, Parked, RUNTIME_PROGRAMS, RUNTIME_TURNS, RuntimePart,
    SAMPLE_BODY_BYTES, SampleHeader, Snapshot, Work, walk_end,
};
use crate::kernel::hooks::program;
use crate::kernel::samples::SampleDecoder;
use crate::model::{Pid, Sample};

const HEADER: usize = size_of::<Work>();
const BODY: usize = HEADER + size_of::<SampleHeader>();

#[derive(Clone, Serialize, Deserialize)]
pub struct ParkedThread {
    pub pid: Pid,
    pub tid: Pid,
    /// How often it had been given a CPU. While that stands, so does its stack.
    pub arrivals: u64,
    environment: [u64; 2],
    /// As it would be in the ring.
    sample: Bytes,
}

/// It may hold a stack, which reaches no log.
impl std::fmt::Debug for ParkedThread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "parked thread {}", self.tid)
    }
}

/// The first call only starts the clocks of the threads that were waiting already.
pub fn list_parked(ebpf: &mut Ebpf) -> Result<Vec<ParkedThread>> {
    let iterator: &mut Iter = program(ebpf, ITERATOR)?;
    let link = iterator.attach()?;
    let mut output = Vec::new();
    iterator.take_link(link)?.into_file()?.read_to_end(&mut output)?;
    let (mut output, mut threads) = (Bytes::from(output), Vec::new());
    while !output.is_empty() {
        let Parked { sample_bytes, arrivals, environment } = at(&output, 0)?;
        let SampleHeader { pid, tid, .. } = at(&output, size_of::<Parked>())?;
        let whole = output.split_to(output.len().min(size_of::<Parked>() + sample_bytes as usize));
        let sample = whole.slice(size_of::<Parked>()..);
        threads.push(ParkedThread { pid: Pid(pid), tid: Pid(tid), arrivals, environment, sample });
    }
    Ok(threads)
}

fn at<T: Pod>(bytes: &[u8], offset: usize) -> Result<T> {
    Ok(pod_read_unaligned(bytes.get(offset..offset + size_of::<T>()).context("it is cut short")?))
}

impl ParkedThread {
    pub fn with_sample<T>(&self, visit: impl FnOnce(&Sample) -> T) -> Option<T> {
        let mut words = vec![0u64; self.sample.len().div_ceil(8)];
        let aligned = &mut bytemuck::cast_slice_mut(&mut words)[..self.sample.len()];
        aligned.copy_from_slice(&self.sample);
        Some(visit(&SampleDecoder::new(0).decode(aligned)?))
    }

    /// Adds what the BPF programs would have, had the thread been running. `attachment` is from
    /// [`crate::kernel::Attachments::get`].
    pub fn completed(&self, attachment: Option<&[u8]>, read: ReadUser) -> Result<Self> {
        let mut record = vec![0; BODY + SAMPLE_BODY_BYTES];
        let listed: SampleHeader = at(&self.sample, 0)?;
        let (stack, cgroups) =
            self.sample.split_at(self.sample.len() - listed.cgroup_bytes as usize);
        record[HEADER..][..stack.len()].copy_from_slice(stack);
        run("parked_stack", &mut record, read)?;

        let mut header: SampleHeader = at(&record, HEADER)?;
        let mut end = HEADER + stack.len();
        end += header.snapshots.iter().map(|it| it.bytes as usize).sum::<usize>();
        end += header.go_label_bytes as usize;
        record[end..][..cgroups.len()].copy_from_slice(cgroups);
        end += cgroups.len();
        let [start, limit] = self.environment;
        let bytes = limit.saturating_sub(start).min(ENVIRONMENT_BYTES as u64);
        if read(start, &mut record[end..][..bytes as usize]).is_some() {
            header.environment = Snapshot { start, bytes, holes: 0 };
            end += bytes as usize;
        }
        record[HEADER..BODY].copy_from_slice(bytes_of(&header));

        if let Some(attachment) = attachment {
            header.runtime = read_frames(&mut record, at(attachment, 0)?, end - BODY, read)?;
            record[HEADER..BODY].copy_from_slice(bytes_of(&header));
            end += header.runtime.bytes as usize;
        }
        Ok(Self { sample: Bytes::copy_from_slice(&record[HEADER..end]), ..self.clone() })
    }
}

fn read_frames(
    record: &mut [u8],
    attachment: Attachment,
    start: usize,
    read: ReadUser,
) -> Result<RuntimePart> {
    let Attachment { base, runtime, .. } = attachment;
    let name = RUNTIME_PROGRAMS.get(runtime as usize).context("no such runtime")?;
    let (name, mut end) = (format!("parked_{name}"), None);
    for turns in 0..RUNTIME_TURNS {
        let work = Work { attachment, turns, start: start as u32, ..at(record, 0)? };
        record[..HEADER].copy_from_slice(bytes_of(&work));
        end = u16::try_from(run(&name, record, read)?).ok();
        if end.is_some() {
            break;
        }
    }
    let bytes = at::<SampleHeader>(record, HEADER)?.runtime.bytes;
    Ok(RuntimePart { base, bytes, runtime: runtime as u16, end: end.unwrap_or(walk_end::TOO_LONG) })
}

/// Reads a thread with any registers, in a process with any runtime, settings and memory. Returns
/// whether that gave a sample.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_thread(bytes: &[u8]) -> bool {
    use bytemuck::{Zeroable, bytes_of_mut};

    use crate::kernel::abi::{event, flag};

    let memory = |address: u64, into: &mut [u8]| {
        let start = address.checked_rem(bytes.len() as u64)? as usize;
        let endless = bytes[start..].iter().chain(bytes.iter().cycle());
        into.iter_mut().zip(endless).for_each(|(place, byte)| *place = *byte);
        // Some of memory is not mapped.
        (address >> 47 == 0).then_some(())
    };
    let (mut any, mut attachment) = (SampleHeader::zeroed(), Attachment::zeroed());
    memory(0, bytes_of_mut(&mut attachment));
    memory(size_of::<Attachment>() as u64, bytes_of_mut(&mut any));
    attachment.runtime %= RUNTIME_PROGRAMS.len() as u32;
    let SampleHeader { registers, start_stack, thread_pointer, signal_stack, .. } = any;
    let (event, flags) = (event::WAIT, flag::USER_REGISTERS);
    let header = SampleHeader {
        event,
        flags,
        registers,
        start_stack,
        thread_pointer,
        signal_stack,
        ..Zeroable::zeroed()
    };
    let (pid, sample) = (Pid(0), Bytes::copy_from_slice(bytes_of(&header)));
    let thread =
        ParkedThread { pid, tid: pid, arrivals: 0, environment: [any.time, any.weight], sample };
    let completed = thread.completed(Some(bytes_of(&attachment)), &memory);
    completed.is_ok_and(|it| it.with_sample(|sample| sample.user.is_some()) == Some(true))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::model::seeded() })]

        /// Small words are pointers that lead somewhere, in circles too.
        #[test]
        fn any_thread_gives_a_sample(words in prop::collection::vec(prop_oneof![9 => 0..512u64, 1 => any::<u64>()], 2..128)) {
            prop_assert!(super::read_any_thread(bytemuck::cast_slice(&words)));
        }
    }
}
