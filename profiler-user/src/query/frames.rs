//! Functions as people see them: one for each name and kind, across all profiles.

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};

use crate::profile::{self, Parsed, proto};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Native,
    Kernel,
    Jit,
    Unnamed,
    /// `[truncated]` and `[lost]`.
    Missing,
}

#[derive(Default)]
pub struct Frames(IndexSet<(Box<str>, Kind), RandomState>);

/// Looks a frame up without a copy of its name.
#[derive(Hash)]
struct Borrowed<'a>(&'a str, Kind);

impl Equivalent<(Box<str>, Kind)> for Borrowed<'_> {
    fn equivalent(&self, (name, kind): &(Box<str>, Kind)) -> bool {
        (self.0, self.1) == (name, *kind)
    }
}

/// The frames at each location of one profile, innermost first.
pub struct Located {
    ends: Vec<u32>,
    frames: Vec<u32>,
}

impl Located {
    /// Leaf first.
    pub fn stack<'a>(&'a self, locations: &'a [u32]) -> impl DoubleEndedIterator<Item = u32> {
        locations.iter().flat_map(|&location| {
            let [start, end] = [location, location + 1].map(|at| self.ends[at as usize] as usize);
            self.frames[start..end].iter().copied()
        })
    }
}

impl Frames {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn name(&self, frame: u32) -> &str {
        &self.0[frame as usize].0
    }

    pub fn kind(&self, frame: u32) -> Kind {
        self.0[frame as usize].1
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Kind)> {
        self.0.iter().map(|(name, kind)| (&**name, *kind))
    }

    fn intern(&mut self, name: &str, kind: Kind) -> u32 {
        let known = self.0.get_index_of(&Borrowed(name, kind));
        known.unwrap_or_else(|| self.0.insert_full((name.into(), kind)).0) as u32
    }

    pub(super) fn locate(&mut self, profile: &Parsed) -> Located {
        let mut located = Located { ends: vec![0], frames: Vec::new() };
        let mut of_function = vec![None; profile.functions.len()];
        let mut of_mapping = vec![None; profile.mappings.len() + 1];
        for location in &profile.locations {
            let mapping = profile.mapping(location);
            let path = mapping.map_or("", |mapping| profile.string(mapping.filename));
            let mut unnamed = |frames: &mut Self| {
                let slot = &mut of_mapping[location.mapping.map_or(0, |it| it as usize + 1)];
                *slot.get_or_insert_with(|| frames.intern(&unknown_in(path), Kind::Unnamed))
            };
            let kind = match path {
                _ if location.address.0.cast_signed() < 0 => Kind::Kernel,
                profile::JIT => Kind::Jit,
                _ => Kind::Native,
            };
            let lines = profile.lines(location);
            for &(position, _) in lines {
                let slot = &mut of_function[position as usize];
                let frame = match *slot {
                    Some((known, frame)) if known == kind => Some(frame),
                    _ => self.named(profile, &profile.functions[position as usize], kind, mapping),
                };
                *slot = frame.map(|frame| (kind, frame));
                located.frames.push(frame.unwrap_or_else(|| unnamed(self)));
            }
            located.frames.extend(lines.is_empty().then(|| unnamed(self)));
            located.ends.push(located.frames.len() as u32);
        }
        located
    }

    fn named(
        &mut self,
        profile: &Parsed,
        function: &proto::Function,
        kind: Kind,
        mapping: Option<&proto::Mapping>,
    ) -> Option<u32> {
        let names = [function.name, function.system_name].map(|name| profile.string(name));
        let name = names.into_iter().find(|name| !name.is_empty())?;
        let is_marker = mapping.is_none() && [profile::TRUNCATED, profile::LOST].contains(&name);
        Some(self.intern(name, if is_marker { Kind::Missing } else { kind }))
    }
}

/// A row for each address would bury the named ones, so they go by their module.
fn unknown_in(path: &str) -> String {
    match path.rsplit('/').next().unwrap_or(path) {
        "" => "[unknown]".into(),
        name => format!("[unknown] in {name}"),
    }
}
