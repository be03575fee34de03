//! The table that says which processes run an interpreter. It is mapped, and only we write it.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Zeroable;
use memmap2::MmapRaw;

use super::abi::{self, ATTACHMENT_BUCKETS, ATTACHMENT_WAYS};
use super::shared::map;
use crate::model::{Attachment, Pid};

const SLOTS: usize = ATTACHMENT_BUCKETS * ATTACHMENT_WAYS;

pub struct Attachments([MmapRaw; 2]);

impl Attachments {
    pub(super) fn new(pids: impl AsFd, entries: impl AsFd) -> io::Result<Self> {
        let pids = map(pids, SLOTS * size_of::<u32>())?;
        Ok(Self([pids, map(entries, SLOTS * size_of::<abi::Attachment>())?]))
    }

    fn pids(&self) -> &[AtomicU32] {
        // SAFETY: the mapping has this many, lives as long as `self`, and is only used atomically.
        unsafe { std::slice::from_raw_parts(self.0[0].as_ptr().cast(), SLOTS) }
    }

    /// In the bucket of `pid`.
    fn slot_with(&self, pid: Pid, holder: u32) -> Option<usize> {
        let first = pid.0 as usize % ATTACHMENT_BUCKETS * ATTACHMENT_WAYS;
        (first..first + ATTACHMENT_WAYS)
            .find(|&it| self.pids()[it].load(Ordering::SeqCst) == holder)
    }

    /// The bytes that a runtime's program is given for this process.
    pub fn get(&self, pid: Pid) -> Option<Vec<u8>> {
        let slot = self.slot_with(pid, pid.0)?;
        // SAFETY: in bounds and aligned, and only this thread writes it.
        let entry = unsafe { self.0[1].as_ptr().cast::<abi::Attachment>().add(slot).read() };
        Some(bytemuck::bytes_of(&entry).to_vec())
    }

    /// A process that finds its bucket full stays unattached, and its samples are counted as such.
    pub fn set(&self, pid: Pid, attachment: Option<&Attachment>) {
        let (pids, entries) = (self.pids(), &self.0[1]);
        let Some(slot) = self.slot_with(pid, pid.0).or_else(|| self.slot_with(pid, 0)) else {
            return;
        };
        pids[slot].store(0, Ordering::SeqCst);
        let Some(Attachment { runtime, base, settings, .. }) = attachment else { return };
        let mut entry =
            abi::Attachment { base: base.0, runtime: (*runtime).into(), ..Zeroable::zeroed() };
        let room: &mut [u8] = bytemuck::cast_slice_mut(&mut entry.settings);
        if let Some(room) = room.get_mut(..settings.len()) {
            room.copy_from_slice(settings);
            // SAFETY: in bounds and aligned. The BPF program only reads it.
            unsafe {
                entries.as_mut_ptr().cast::<abi::Attachment>().add(slot).write_volatile(entry)
            };
            pids[slot].store(pid.0, Ordering::SeqCst);
        }
    }
}
