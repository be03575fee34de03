//! Looks for the file behind a mapping, in each place where it may be.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::iter::once_with;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::ResolveFlags;
use serde::{Deserialize, Serialize};

use super::describe::describe;
use super::paths::{Candidate, Root, RootId};
use super::proof::Proof;
use super::{maps, overlay};
use crate::binary::{Elf, MappedFile};
use crate::kernel::{self, sys};
use crate::model::{HeldFile, Inode, Region, RuntimeFile, Stamp, Unnamed, WantedFile};

const MILLISECOND: i64 = 1_000_000;
/// File times move in steps of up to this.
const CLOCK_TICK: i64 = 10 * MILLISECOND;

/// Says which interpreter a file holds.
pub type Recogniser = fn(&Elf) -> Option<RuntimeFile>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Search {
    pub wanted: WantedFile,
    pub(super) root: Option<Root>,
    /// The root is the process's own, not its parent's: it was still alive.
    pub(super) root_is_own: bool,
    /// What was at the path when the record arrived.
    pub(super) pinned: Option<Candidate>,
    pub(super) may_copy: bool,
    pub(super) symbol_folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Root,
    Host,
    MapFiles,
    Exe,
    Overlay,
    Vdso,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Located {
    pub file: HeldFile,
    pub way: Way,
    pub(super) root: Option<RootId>,
    /// Not so on btrfs, where files in two subvolumes can share device, inode and generation.
    pub(super) numbers_are_unique: bool,
}

impl Way {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Root => "in the process's own root",
            Self::Host => "at the same path on the host",
            Self::MapFiles => "through /proc/PID/map_files",
            Self::Exe => "through /proc/PID/exe",
            Self::Overlay => "on an overlay that the process could see",
            Self::Vdso => "in nsprof's own memory",
        }
    }
}

impl Located {
    /// What shows that this is the file mapped.
    pub fn proofs(&self) -> Vec<&'static str> {
        match (self.way, self.numbers_are_unique) {
            (Way::Vdso, _) => vec!["the kernel gives every 64-bit process the same one"],
            (_, true) => vec!["device and inode, as the kernel numbers a mapping of it"],
            (_, false) => vec![
                "device and inode, as the kernel numbers a mapping of it",
                "its btrfs subvolume",
            ],
        }
    }
}

impl Search {
    /// Searches that would wait on the same filesystems have the same key.
    pub fn filesystems(&self) -> impl std::hash::Hash + use<> {
        let Inode { major, minor, .. } = self.wanted.region.inode;
        (self.root.as_ref().map(|root| root.id), major, minor)
    }

    /// Whether the file is as it was when it was seen to be mapped.
    pub(super) fn predates_mapping(&self, stamp: &Stamp) -> bool {
        let doubt = if self.root_is_own { 0 } else { CLOCK_TICK };
        stamp.changed.saturating_add(doubt) <= kernel::wall_clock(self.wanted.seen)
    }

    fn link(&self, name: &str) -> Result<Candidate, Unnamed> {
        let open = |task| Candidate::open(format!("/proc/{task}/{name}"));
        Ok(open(self.wanted.tid).or_else(|_| open(self.wanted.pid))?)
    }

    /// The file that is mapped there now.
    pub(super) fn linked_file(&self) -> Result<Candidate, Unnamed> {
        let by_range = |region: &Region| {
            self.link(&format!("map_files/{:x}-{:x}", region.range.start.0, region.range.end.0))
        };
        // The kernel may have split or merged the mapping since.
        by_range(&self.wanted.region)
            .or_else(|error| by_range(&self.current_mapping().ok_or(error)?))
    }

    /// What is left of the mapping, going by its place: `/proc` may number the file differently.
    pub(super) fn current_mapping(&self) -> Option<Region> {
        let WantedFile { pid, tid, region, .. } = &self.wanted;
        let mapped = maps::read(tid).or_else(|_| maps::read(pid)).ok()?.map(|(region, _)| region);
        mapped.take_while(|now| now.range.start < region.range.end).find(|now| {
            now.range.end > region.range.start
                && !now.is_anonymous()
                && now.offset == region.file_offset(now.range.start)
        })
    }

    /// The likeliest first. Each is looked up only if those before it have failed.
    fn candidates<'a>(
        &'a self,
        host: &'a Root,
    ) -> impl Iterator<Item = (Way, Result<Candidate, Unnamed>)> + 'a {
        // A path from the kernel has no symlinks in it.
        let at = |root: Option<&Root>, path: &[u8]| {
            Ok(root.ok_or(Unnamed::NotFound)?.find(path, ResolveFlags::NO_SYMLINKS)?)
        };
        let (root, path) = (self.root.as_ref(), &self.wanted.region.path);
        let on_overlays = once_with(|| overlay::places(self)).flatten();
        (self.pinned.iter().map(|pinned| (Way::Root, Ok(pinned.clone()))))
            .chain(once_with(move || (Way::Root, at(root, path))))
            .chain(once_with(move || (Way::Host, at(Some(host), path))))
            .chain(once_with(|| (Way::MapFiles, self.linked_file())))
            .chain(once_with(|| (Way::Exe, self.link("exe"))))
            .chain(on_overlays.map(move |place| (Way::Overlay, at(root, &place))))
    }

    /// Whether the file ought to have been this candidate, so that it is not simply gone.
    fn expects(&self, candidate: &Candidate, way: Way) -> bool {
        match way {
            Way::Root => self.root_is_own,
            Way::MapFiles | Way::Exe => candidate.is_called(self.wanted.region.file_name()),
            _ => false,
        }
    }

    fn first_proven(&self, host: &Root) -> Result<(Way, Candidate, Proof), Unnamed> {
        let mut failure = Unnamed::NotFound;
        let mut candidates = self.candidates(host);
        while let Some((way, candidate)) = candidates.next() {
            let reason = match candidate.map(|file| (self.prove(&file, way), file)) {
                Ok((Ok(mut proof), file)) => {
                    // If several overlays show the file, nothing says which one the process used.
                    if let Some(overlay) = proof.overlay.as_mut().filter(|it| it.path.is_some())
                        && way == Way::Overlay
                        && candidates.any(|(_, it)| it.is_ok_and(|it| self.prove(&it, way).is_ok()))
                    {
                        overlay.path = None;
                    }
                    return Ok((way, file, proof));
                }
                Ok((Err(Unnamed::Unproven), file)) if !self.expects(&file, way) => continue,
                Err(_) if way == Way::Overlay => continue,
                Ok((Err(reason), _)) | Err(reason) => reason,
            };
            failure = failure.max(reason);
        }
        Err(failure)
    }
}

pub fn locate(mut search: Search, recognise: Recogniser) -> Result<Located, Unnamed> {
    let host = Root::open("/")?;
    if search.wanted.region.is_vdso() {
        let vdso = own_vdso()?;
        return describe(
            (&search, recognise),
            &host,
            MappedFile::open(&vdso.handle.path())?,
            vdso,
            Way::Vdso,
            true,
        );
    }
    if search.root.is_none() {
        search.open_root();
    }
    let (way, file, Proof { mapped, numbers_are_unique, overlay }) = search.first_proven(&host)?;
    // Debug files are looked for beside the file, and not beside its path in a layer.
    if let Some(path) = overlay.as_ref().and_then(|overlay| overlay.path.clone()) {
        search.wanted.region.path = path;
    }
    let mut located = describe((&search, recognise), &host, mapped, file, way, numbers_are_unique)?;
    Arc::make_mut(&mut located.file.info).identity.overlay = overlay;
    Ok(located)
}

/// Every 64-bit process has the same vDSO as we do.
fn own_vdso() -> Result<Candidate, Unnamed> {
    let (vdso, _) =
        maps::read("self")?.find(|(region, _)| region.is_vdso()).ok_or(Unnamed::NotFound)?;
    let mut memory = File::open("/proc/self/mem")?;
    memory.seek(SeekFrom::Start(vdso.range.start.0))?;
    Ok(Candidate::of(sys::private_copy(memory.take(vdso.range.end.0 - vdso.range.start.0))?)?)
}
