//! Perf events. aya's `attach` would hide the descriptor and omit `CLOEXEC`.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::param::page_size;

use super::{Failure, Step};

/// An mmap record with the longest path.
const LARGEST_RECORD: usize = 4096 + 128;

const SMALLEST_RING: usize = 32 << 10;

pub(super) fn attributes(config: u32) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: bindings::PERF_TYPE_SOFTWARE,
        config: config.into(),
        sample_type: bindings::PERF_SAMPLE_TIME.into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..perf_event_attr::default()
    };
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_disabled(1);
    attributes
}

/// What an event watches.
#[derive(Clone, Copy)]
pub(super) enum Watched {
    Cpu(u32),
    CallingThread,
}

pub(super) fn open(mut attributes: perf_event_attr, watched: Watched) -> Result<OwnedFd, Failure> {
    let (task, cpu) = match watched {
        Watched::Cpu(cpu) => (-1, cpu.cast_signed()),
        Watched::CallingThread => (0, -1),
    };
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` is initialised and states its own size.
    let descriptor = unsafe { perf_event_open(&mut attributes, task, cpu, -1, flags) };
    let descriptor = checked(descriptor).map_err(Step::OpenEvent.failed())?;
    // SAFETY: the descriptor is new and ours.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub(super) fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Never `PERF_EVENT_IOC_REFRESH`: until Linux 6.17.8, a CPU clock that reaches such a limit can
/// cancel its timer from that timer's own handler, and hang the machine.
pub(super) fn enable(event: &OwnedFd) -> Result<(), Failure> {
    // SAFETY: the descriptor is a perf event.
    checked(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) })
        .map(drop)
        .map_err(Step::Attach.failed())
}

/// A dummy event that reports each mmap, exec, fork and exit on its CPU.
pub struct RecordRing {
    event: OwnedFd,
    memory: MmapRaw,
}

impl RecordRing {
    /// `bytes` must be a power of two. The ring is smaller if we may not lock that much.
    pub fn open(cpu: u32, bytes: usize) -> Result<Self, Failure> {
        // No `build_id`: it would replace the inode, and unlike an inode it can be copied.
        let mut attributes = attributes(bindings::PERF_COUNT_SW_DUMMY);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        attributes.set_ksymbol(1);
        // Only a watermark wakes a reader for these records.
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = 1;
        let event = open(attributes, Watched::Cpu(cpu))?;
        let map =
            |bytes| MmapOptions::new().len(page_size() + page_size().max(bytes)).map_raw(&event);
        let mut sizes = std::iter::successors(Some(bytes), |bytes| Some(bytes / 2))
            .take_while(|&bytes| bytes > SMALLEST_RING);
        let memory = sizes
            .find_map(|bytes| map(bytes).ok())
            .map_or_else(|| map(SMALLEST_RING), Ok)
            .map_err(Step::MapRing.failed())?;
        enable(&event)?;
        Ok(Self { event, memory })
    }

    /// Reports the calling thread's mappings of data instead, and only while [`Self::watching`].
    pub fn of_own_mappings() -> Result<Self, Failure> {
        let mut attributes = attributes(bindings::PERF_COUNT_SW_DUMMY);
        attributes.set_mmap_data(1);
        attributes.set_mmap2(1);
        attributes.set_exclude_kernel(1);
        let event = open(attributes, Watched::CallingThread)?;
        let bytes = page_size() + page_size().max(LARGEST_RECORD.next_power_of_two());
        let memory =
            MmapOptions::new().len(bytes).map_raw(&event).map_err(Step::MapRing.failed())?;
        Ok(Self { event, memory })
    }

    pub fn watching<T>(&self, action: impl FnOnce() -> T) -> Result<T, Failure> {
        enable(&self.event)?;
        let result = action();
        // SAFETY: the descriptor is a perf event.
        checked(unsafe { ioctls::DISABLE(self.event.as_raw_fd(), 0) })
            .map_err(Step::Attach.failed())?;
        Ok(result)
    }

    /// Moves the ring's records into `buffer`, and says whether more may have been dropped. The
    /// kernel's own notice would come only with the next record that fits.
    pub fn drain(&mut self, buffer: &mut Vec<u8>) -> bool {
        let page = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the first page is the control page, whose cursors are aligned words.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        };
        let size = self.memory.len() - page_size();
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (start, length) = (from as usize % size, (to.wrapping_sub(from) as usize).min(size));
        let before_wrap = length.min(size - start);
        buffer.clear();
        for (offset, length) in [(start, before_wrap), (0, length - before_wrap)] {
            // SAFETY: in bounds, and the kernel leaves these bytes alone until the tail moves.
            buffer.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.memory.as_ptr().add(page_size() + offset), length)
            });
        }
        tail.store(to, Ordering::SeqCst);
        head.load(Ordering::SeqCst).wrapping_sub(from) as usize + LARGEST_RECORD > size
    }
}

impl AsFd for RecordRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
