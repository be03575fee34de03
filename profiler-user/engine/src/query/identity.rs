//! What makes two frames one function.
//!
//! An interpreted function is its name in its file. A native one is too, but its lines may be in
//! several files, or in none that is known, and then it is its name in its module.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};

use super::FrameKind;

/// A function may include such a file in the middle of its body.
const INCLUDED: [&str; 8] = [".h", ".hh", ".hpp", ".inc", ".def", ".tcc", ".y", ".l"];
/// Many functions of one file have such a name, so their first line tells them apart.
const NAMELESS: [&str; 8] = [
    crate::profile::ANONYMOUS,
    "<lambda>",
    "<genexpr>",
    "<listcomp>",
    "<dictcomp>",
    "<setcomp>",
    "{closure}",
    "__ANON__",
];

/// What a profile says of a function.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub name: &'a str,
    pub kind: FrameKind,
    pub file: &'a str,
    pub start_line: i64,
    /// A path.
    pub module: &'a str,
    pub build_id: &'a str,
}

/// A name and a kind, with a file, a module or a build ID, and with a line or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a>(&'a str, FrameKind, &'a str, i64);

#[derive(PartialEq, Eq)]
struct OwnedKey(Box<str>, FrameKind, Box<str>, i64);

impl OwnedKey {
    fn borrowed(&self) -> Key<'_> {
        Key(&self.0, self.1, &self.2, self.3)
    }
}

impl Hash for OwnedKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.borrowed().hash(hasher);
    }
}

impl Equivalent<OwnedKey> for Key<'_> {
    fn equivalent(&self, other: &OwnedKey) -> bool {
        *self == other.borrowed()
    }
}

/// The frame of each function, by all that it has been known by.
#[derive(Default)]
pub(super) struct Identities(IndexMap<OwnedKey, u32, RandomState>);

impl<'a> Sighting<'a> {
    pub fn plain(name: &'a str, kind: FrameKind) -> Self {
        Self { name, kind, file: "", start_line: 0, module: "", build_id: "" }
    }

    fn module_name(&self) -> &'a str {
        self.module.rsplit('/').next().unwrap_or_default()
    }

    /// Where it is, as people are told: its file, or else its module.
    pub fn home(&self) -> &'a str {
        match self.kind {
            FrameKind::Native if self.file.is_empty() => self.module_name(),
            FrameKind::Native | FrameKind::Interpreted => self.file,
            _ => "",
        }
    }

    /// Its first line, if that is needed to tell it apart.
    pub fn telling_line(&self) -> i64 {
        let is_nameless = NAMELESS.iter().any(|name| self.name.ends_with(name));
        if self.kind == FrameKind::Interpreted && is_nameless { self.start_line } else { 0 }
    }
}

impl Identities {
    /// It takes the function's home and line as they are now. One that is new gets the frame `next`.
    /// `has_file` says whether a frame's file is known.
    pub fn frame_of(
        &mut self,
        seen: &Sighting,
        (home, line): (&str, i64),
        next: u32,
        has_file: impl Fn(u32) -> bool,
    ) -> u32 {
        let key = |within, line| Key(seen.name, seen.kind, within, line);
        let first = key(home, line);
        if let Some(&frame) = self.0.get(&first) {
            return frame;
        }
        let (mut exact, mut loose) = (None, [None; 2]);
        if seen.kind == FrameKind::Native {
            exact = (seen.start_line > 0).then(|| key(seen.module_name(), seen.start_line));
            let known = |within: &&str| !within.is_empty();
            loose = [seen.module_name(), seen.build_id]
                .map(|it| Some(it).filter(known).map(|it| key(it, 0)));
        }
        let is_vague = seen.file.is_empty()
            || (seen.start_line == 0 && INCLUDED.iter().any(|end| seen.file.ends_with(end)));
        let get = |key: &Key| self.0.get(key).copied();
        let in_module =
            loose.iter().flatten().filter_map(get).find(|&it| is_vague || !has_file(it));
        let frame = exact.as_ref().and_then(get).or(in_module).unwrap_or(next);
        for Key(name, kind, within, line) in [Some(first), exact].into_iter().chain(loose).flatten()
        {
            self.0.entry(OwnedKey(name.into(), kind, within.into(), line)).or_insert(frame);
        }
        frame
    }
}

/// The path with `*` for each folder that is named for a moment or a commit, as a release's is.
pub(super) fn timeless(path: &str) -> Cow<'_, str> {
    let is_stamp = |folder: &str| {
        let digits = folder.bytes().filter(u8::is_ascii_digit).count();
        let is_number = folder.bytes().all(|it| it.is_ascii_digit() || b"-_.TZ".contains(&it));
        let is_hash = folder.bytes().all(|it| it.is_ascii_hexdigit());
        (is_number && digits >= 8) || (is_hash && digits > 0 && folder.len() >= 12)
    };
    let Some((folders, file)) = path.rsplit_once('/').filter(|it| it.0.split('/').any(is_stamp))
    else {
        return path.into();
    };
    let folders = folders.split('/').map(|folder| if is_stamp(folder) { "*" } else { folder });
    Vec::from_iter(folders.chain([file])).join("/").into()
}
