//! The table that says which runtimes each process has. It is mapped, and only we write it.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Zeroable;
use memmap2::MmapRaw;

use super::shared::map;
use crate::abi::{self, ATTACHMENT_BUCKETS, ATTACHMENT_WAYS};
use crate::model::{Address, Attachment, Pid};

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

    /// The slots in the bucket of `pid` that `holder` has, with what is in each.
    fn held(&self, pid: Pid, holder: u32) -> impl Iterator<Item = (usize, abi::Attachment)> {
        let first = pid.0 as usize % ATTACHMENT_BUCKETS * ATTACHMENT_WAYS;
        let slots = first..first + ATTACHMENT_WAYS;
        let slots = slots.filter(move |&it| self.pids()[it].load(Ordering::SeqCst) == holder);
        // SAFETY: in bounds and aligned, and only this thread writes it.
        slots.map(|it| (it, unsafe { self.0[1].as_ptr().cast::<abi::Attachment>().add(it).read() }))
    }

    /// The process's attachments, as the walkers get them.
    pub fn of(&self, pid: Pid) -> Vec<u8> {
        self.held(pid, pid.0).flat_map(|(_, entry)| bytemuck::bytes_of(&entry).to_vec()).collect()
    }

    /// A runtime that finds its bucket full stays unattached, and its samples are counted as such.
    pub fn attach(&self, pid: Pid, attachment: &Attachment) {
        self.detach(pid, attachment.base);
        if let Some((slot, _)) = self.held(pid, 0).next() {
            let place = self.0[1].as_mut_ptr().cast::<abi::Attachment>().wrapping_add(slot);
            // SAFETY: in bounds and aligned. The BPF program only reads it.
            unsafe { place.write_volatile(entry(attachment)) };
            self.pids()[slot].store(pid.0, Ordering::SeqCst);
        }
    }

    pub fn detach(&self, pid: Pid, base: Address) {
        if let Some((slot, _)) = self.held(pid, pid.0).find(|(_, entry)| entry.base == base.0) {
            self.pids()[slot].store(0, Ordering::SeqCst);
        }
    }
}

/// A walker takes only the start of its settings.
pub fn entry(Attachment { runtime, base, settings, .. }: &Attachment) -> abi::Attachment {
    let mut entry =
        abi::Attachment { base: base.0, runtime: (*runtime).into(), ..Zeroable::zeroed() };
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut entry.settings);
    room.iter_mut().zip(settings).for_each(|(place, byte)| *place = *byte);
    entry
}
