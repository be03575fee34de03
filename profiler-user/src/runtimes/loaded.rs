//! A runtime's file, at its place in one process.

use std::sync::Arc;

use super::{Frames, RUNTIMES, Runtime};
use crate::model::{
    Address, Attachment, ElfAddress, Readable, Region, RuntimeFile, Segment, Uninterpreted,
};

#[derive(Clone)]
pub struct Loaded {
    file: Arc<RuntimeFile>,
    /// What the process adds to the file's addresses.
    bias: u64,
    /// The start of one of its mappings.
    pub address: Address,
}

impl Loaded {
    /// `None` if the region has none of the file's code.
    pub fn new(file: &Arc<RuntimeFile>, region: &Region) -> Option<Self> {
        let end = region.file_offset(region.range.end).0;
        let is_mapped = |it: &&Segment| {
            it.offset.0 < end && region.offset.0 < it.offset.0.saturating_add(it.size)
        };
        let segment = file.code.iter().find(is_mapped)?;
        let bias = region.address(segment.offset).0.wrapping_sub(segment.address.0);
        Some(Self { file: file.clone(), bias, address: region.range.start })
    }

    pub fn title(&self) -> &str {
        &self.file.found.title
    }

    pub fn number(&self) -> Option<u16> {
        self.file.number
    }

    pub(super) fn runtime(&self) -> Option<&'static Runtime> {
        RUNTIMES.get(usize::from(self.file.number?))
    }

    /// Whether its frames are on the native stack.
    pub(super) fn is_unwound(&self) -> bool {
        self.runtime().is_some_and(|it| matches!(it.frames, Frames::Unwound(_)))
    }

    pub fn readable(&self) -> Result<&Readable, Uninterpreted> {
        self.file.found.readable.as_ref().map_err(|&reason| reason)
    }

    /// The base of its attachment.
    pub fn base(&self) -> Option<Address> {
        Some(self.in_process(self.readable().ok()?.base))
    }

    pub fn attachment(&self) -> Option<Attachment> {
        let Readable { settings, symbols, .. } = self.readable().ok()?;
        let symbols = symbols.iter().map(|&it| self.in_process(it)).collect();
        Some(Attachment {
            runtime: self.number()?,
            base: self.base()?,
            settings: settings.clone(),
            symbols,
        })
    }

    /// Its attachment, if its locks record their owners.
    pub fn with_lock_owners(&self) -> Option<Attachment> {
        self.runtime()?.blocked_threads.and_then(|_| self.attachment())
    }

    /// Whether the address is in the function that runs its frames, if that is known.
    pub(super) fn has_evaluator_at(&self, address: Address) -> Option<bool> {
        let evaluator = self.readable().ok()?.evaluator.as_ref()?;
        Some(evaluator.iter().any(|it| it.contains(&self.in_file(address))))
    }

    pub(super) fn has_program_runner_at(&self, address: Address) -> bool {
        let parts = self.readable().map_or(&[][..], |it| &it.program_runner);
        parts.iter().any(|it| it.contains(&self.in_file(address)))
    }

    pub(super) fn has_handler_at(&self, address: Address) -> bool {
        let address = self.in_file(address);
        let handlers = self.readable().map_or(&[][..], |it| &it.handlers);
        let next = handlers.get(handlers.partition_point(|it| it.end <= address));
        next.is_some_and(|it| it.contains(&address))
    }

    /// Whether the address is in the runtime's own file.
    pub(super) fn has_code_at(&self, address: Address) -> bool {
        let address = self.in_file(address).0;
        self.file.code.iter().any(|segment| address.wrapping_sub(segment.address.0) < segment.size)
    }

    fn in_process(&self, address: ElfAddress) -> Address {
        Address(address.0.wrapping_add(self.bias))
    }

    fn in_file(&self, address: Address) -> ElfAddress {
        ElfAddress(address.0.wrapping_sub(self.bias))
    }
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        // A runtime may map its builtins a second time, near the code that it generates.
        (self.bias == other.bias || self.is_unwound()) && self.file == other.file
    }
}
