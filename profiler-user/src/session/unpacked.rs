//! Keeps the decompressed DWARF of files that are named in window after window. For libc's debug
//! file, decompressing is most of the work.

use std::collections::VecDeque;

use crate::model::{FileIdentity, Handle};

const REMEMBERED: usize = 256;

pub enum State {
    /// Not worth keeping yet: `record` names most files once.
    NamedOnce,
    /// `None` when nothing was compressed, or it was too much.
    Unpacked(Option<(Handle, usize)>),
}

/// The most recently named first.
pub struct Unpacked(VecDeque<(FileIdentity, State)>, (usize, usize));

impl Unpacked {
    pub fn within(bytes: usize, files: usize) -> Self {
        Self(VecDeque::new(), (bytes, files))
    }

    pub fn take(&mut self, file: &FileIdentity) -> Option<State> {
        Some(self.0.remove(self.0.iter().position(|(known, _)| known == file)?)?.1)
    }

    pub fn put(&mut self, file: FileIdentity, state: State) {
        self.0.push_front((file, state));
        self.0.truncate(REMEMBERED);
        let (mut bytes, mut files, (most_bytes, most_files)) = (0, 0, self.1);
        self.0.retain(|(_, state)| match state {
            State::Unpacked(Some((_, size))) => {
                (bytes, files) = (bytes + size, files + 1);
                bytes <= most_bytes && files <= most_files
            }
            _ => true,
        });
    }
}
