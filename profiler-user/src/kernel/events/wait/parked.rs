//! Threads in the middle of a wait. The kernel lists them, and a worker adds their user memory.

use anyhow::{Context, Result};
use aya::Ebpf;
use bytemuck::{Pod, pod_read_unaligned};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ITERATOR;
use crate::abi::{Attachment, Parked, SampleHeader};
use crate::kernel::iterators;
use crate::kernel::samples::SampleDecoder;
use crate::model::{Architecture, Pid, Sample};
use crate::walkers::{self, Record, UserMemory};

/// Fills all of a slice from an address in a process.
type ReadUser<'a> = &'a dyn Fn(u64, &mut [u8]) -> Option<()>;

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
    let (mut output, mut threads) = (Bytes::from(iterators::run(ebpf, ITERATOR)?), Vec::new());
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

    /// Adds what the BPF programs would have, had the thread been running. `attachments` are from
    /// [`crate::kernel::Attachments::of`].
    pub fn complete(
        &mut self,
        architecture: Architecture,
        attachments: &[u8],
        read: ReadUser,
    ) -> Option<()> {
        let (memory, mut words) =
            (Stopped(architecture, read), vec![0u64; size_of::<Record>() / 8]);
        let record: &mut Record = bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(&mut words));
        record.sample.resume(&self.sample)?;
        walkers::copy_user_side(record, memory);
        walkers::copy_environment(&mut record.sample, memory, self.environment);
        let attachments = attachments.chunks_exact(size_of::<Attachment>());
        for (later, attachment) in attachments.enumerate().rev() {
            (record.attachment, *record.queue()) = (pod_read_unaligned(attachment), later as u32);
            let turn = walkers::walker(record.attachment.runtime)?;
            while record.take_turn(turn, memory) == Some(true) {}
        }
        self.sample = Bytes::copy_from_slice(record.sample.bytes()?);
        Some(())
    }

    /// A thread that no kernel has listed.
    #[cfg(any(test, feature = "fuzzing"))]
    pub fn new(header: SampleHeader, thread: crate::abi::Thread, environment: [u64; 2]) -> Self {
        let (tag, bytes) = (crate::abi::tag::THREAD, size_of_val(&thread) as u32);
        let header = SampleHeader { flags: crate::abi::flag::USER_REGISTERS, ..header };
        let (pid, tid, section) =
            (Pid(header.pid), Pid(header.tid), crate::abi::Section { tag, bytes });
        let parts = [
            bytemuck::bytes_of(&header),
            bytemuck::bytes_of(&section),
            bytemuck::bytes_of(&thread),
        ];
        Self { pid, tid, arrivals: 0, environment, sample: parts.concat().into() }
    }
}

/// The memory of a thread that does not run.
#[derive(Clone, Copy)]
struct Stopped<'a>(Architecture, ReadUser<'a>);

impl UserMemory for Stopped<'_> {
    fn architecture(self) -> Architecture {
        self.0
    }

    fn read(self, address: u64, into: &mut [u8]) -> bool {
        let is_read = self.1(address, into).is_some();
        if !is_read {
            into.fill(0);
        }
        is_read
    }
}

/// Reads a thread with any registers, in a process with any two runtimes, settings and memory. Returns
/// whether that gave a sample.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_thread(bytes: &[u8]) -> bool {
    use crate::capture::ReadMemory;

    // Some of memory is not mapped.
    let read = |address: u64, into: &mut [u8]| {
        ReadMemory::read(bytes, address, into).filter(|()| address >> 47 == 0)
    };
    let memory = Stopped(Architecture::default(), &read);
    let mut attachments: [Attachment; 2] = memory.get(0);
    attachments.iter_mut().for_each(|it| it.runtime %= walkers::RUNTIMES.len() as u32);
    [Architecture::X86_64, Architecture::Aarch64].into_iter().all(|architecture| {
        let mut thread =
            ParkedThread::new(bytemuck::Zeroable::zeroed(), memory.get(256), memory.get(8));
        thread.complete(architecture, bytemuck::bytes_of(&attachments), &read).is_some()
            && thread.with_sample(|it| it.user.as_ref().map(|it| it.walked.len())) == Some(Some(2))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, ..crate::model::seeded() })]

        /// Small words are pointers that lead somewhere, in circles too, and large ones overflow.
        #[test]
        fn any_thread_gives_a_sample(words in prop::collection::vec(prop_oneof![8 => 0..512u64, 1 => any::<u64>(), 1 => u64::MAX - 64..], 2..128)) {
            prop_assert!(super::read_any_thread(bytemuck::cast_slice(&words)));
        }
    }
}
