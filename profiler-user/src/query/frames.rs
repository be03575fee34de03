//! Functions as people see them: one for each name and kind, across all profiles.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};

use super::layers::{Layer, is_interpreters_own};
use crate::profile::{self, Location, Parsed, proto};
use crate::runtimes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Native,
    Kernel,
    Jit,
    Interpreted,
    Unnamed,
    /// `[truncated]` and `[lost]`.
    Missing,
}

#[derive(Default)]
pub struct Frames {
    keys: IndexSet<(Box<str>, FrameKind), RandomState>,
    /// An interpreted function's key ends in its file, since many files have a `main`. That is left
    /// out of its name for as long as no other has the same: these are the names and their frames.
    unique: HashMap<Box<str>, u32>,
    /// By frame, how much of the key is its name.
    name_bytes: Vec<usize>,
    /// The same, for the name without its file.
    bare_bytes: Vec<usize>,
    layers: Vec<Layer>,
    keeps_tiers: bool,
    keeps_native: bool,
}

/// Looks a frame up without a copy of its name.
#[derive(Hash)]
struct Borrowed<'a>(&'a str, FrameKind);

impl Equivalent<(Box<str>, FrameKind)> for Borrowed<'_> {
    fn equivalent(&self, (name, kind): &(Box<str>, FrameKind)) -> bool {
        (self.0, self.1) == (name, *kind)
    }
}

/// The frames at each location of one profile, innermost first.
pub struct LocationFrames {
    ends: Vec<u32>,
    frames: Vec<u32>,
    /// By location. Empty if nothing is to be folded.
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Script,
    Interpreter,
    Other,
}

impl LocationFrames {
    pub fn at(&self, location: u32) -> &[u32] {
        let [start, end] = [location, location + 1].map(|at| self.ends[at as usize] as usize);
        &self.frames[start..end]
    }

    /// Every frame, leaf first.
    pub fn stack<'a>(&'a self, locations: &'a [u32]) -> impl DoubleEndedIterator<Item = u32> {
        locations.iter().flat_map(|&location| self.at(location).iter().copied())
    }

    /// The locations that people see. In a script's stack, its interpreter's own are left out.
    pub fn unfolded<'a>(&'a self, locations: &'a [u32]) -> impl DoubleEndedIterator<Item = u32> {
        let is = |location: u32, part| self.parts[location as usize] == part;
        let folds = !self.parts.is_empty() && locations.iter().any(|&it| is(it, Part::Script));
        locations.iter().copied().filter(move |&it| !(folds && is(it, Part::Interpreter)))
    }

    /// Their frames, leaf first.
    pub fn shown<'a>(&'a self, locations: &'a [u32]) -> impl DoubleEndedIterator<Item = u32> {
        self.unfolded(locations).flat_map(|location| self.at(location).iter().copied())
    }
}

impl Frames {
    pub fn new(keeps_tiers: bool, keeps_native: bool) -> Self {
        Self { keeps_tiers, keeps_native, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn name(&self, frame: u32) -> &str {
        &self.keys[frame as usize].0[..self.name_bytes[frame as usize]]
    }

    pub fn name_with_file(&self, frame: u32) -> &str {
        &self.keys[frame as usize].0
    }

    /// Without the file that may have been added to it.
    pub fn bare_name(&self, frame: u32) -> &str {
        &self.keys[frame as usize].0[..self.bare_bytes[frame as usize]]
    }

    /// The base name of the file in which a frame without a name is.
    pub fn unnamed_module(&self, frame: u32) -> Option<&str> {
        let name = Some(self.name(frame)).filter(|_| self.kind(frame) == FrameKind::Unnamed)?;
        name.strip_prefix("[unknown] in ").or_else(|| Some(name.rsplit_once("+0x")?.0))
    }

    pub fn kind(&self, frame: u32) -> FrameKind {
        self.keys[frame as usize].1
    }

    pub(super) fn layer(&self, frame: u32) -> Layer {
        self.layers[frame as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, FrameKind)> {
        (0..self.len() as u32).map(|frame| (self.name(frame), self.kind(frame)))
    }

    fn intern(&mut self, name: &str, kind: FrameKind) -> u32 {
        self.keys.get_index_of(&Borrowed(name, kind)).unwrap_or_else(|| {
            self.name_bytes.push(name.len());
            self.bare_bytes.push(name.len());
            self.keys.insert_full((name.into(), kind)).0
        }) as u32
    }

    fn intern_interpreted(&mut self, name: &str, path: &str) -> u32 {
        // With its folder, for the sake of `__init__.py`.
        let file = path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..]);
        let next = self.len() as u32;
        let with_file = if file.is_empty() { name.into() } else { format!("{name} ({file})") };
        let frame = self.intern(&with_file, FrameKind::Interpreted);
        if frame == next {
            self.bare_bytes[frame as usize] = name.len();
            let first = *self.unique.entry(name.into()).or_insert(frame) as usize;
            self.name_bytes[first] =
                if first == frame as usize { name.len() } else { self.keys[first].0.len() };
        }
        frame
    }

    pub(super) fn locate(&mut self, profile: &Parsed) -> LocationFrames {
        let mut located =
            LocationFrames { ends: vec![0], frames: Vec::new(), parts: self.parts(profile) };
        let mut of_function = vec![None; profile.functions.len()];
        let mut of_mapping = vec![None; profile.mappings.len() + 1];
        for location in &profile.locations {
            let mapping = profile.mapping(location);
            let path = mapping.map_or("", |mapping| profile.string(mapping.filename));
            let mut unnamed = |frames: &mut Self| {
                if location.function_start != 0 {
                    let module = path.rsplit('/').next().unwrap_or(path);
                    let name = format!("{module}+{:#x}", location.function_start);
                    return frames.intern(&name, FrameKind::Unnamed);
                }
                let slot = &mut of_mapping[location.mapping.map_or(0, |it| it as usize + 1)];
                *slot.get_or_insert_with(|| {
                    frames.intern(&profile::unknown_in(path), FrameKind::Unnamed)
                })
            };
            let kind = match path {
                _ if location.address.0.cast_signed() < 0 => FrameKind::Kernel,
                profile::JIT => FrameKind::Jit,
                _ if runtimes::is_mapping(path) => FrameKind::Interpreted,
                _ => FrameKind::Native,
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
                self.layer_newest(path, || {
                    profile.string(profile.functions[position as usize].filename)
                });
            }
            located.frames.extend(lines.is_empty().then(|| unnamed(self)));
            self.layer_newest(path, || "");
            located.ends.push(located.frames.len() as u32);
        }
        located
    }

    fn parts(&self, profile: &Parsed) -> Vec<Part> {
        let is_script = |it: &proto::Mapping| runtimes::is_mapping(profile.string(it.filename));
        let part = |location: &Location| {
            let function =
                profile.lines(location).last().map(|it| &profile.functions[it.0 as usize]);
            let name = function.map_or("", |function| profile.string(function.name));
            match profile.mapping(location) {
                Some(it) if is_script(it) => Part::Script,
                Some(it) if is_interpreters_own(profile.string(it.filename), name) => {
                    Part::Interpreter
                }
                _ => Part::Other,
            }
        };
        let folds = !self.keeps_native && profile.mappings.iter().any(is_script);
        if folds { profile.locations.iter().map(part).collect() } else { Vec::new() }
    }

    /// A frame's layer goes by the files in which it was first seen.
    fn layer_newest<'a>(&mut self, module: &str, source: impl FnOnce() -> &'a str) {
        if let Some((key, kind)) = self.keys.get_index(self.layers.len()) {
            self.layers.push(Layer::of(key, *kind, module, source()));
        }
    }

    fn named(
        &mut self,
        profile: &Parsed,
        function: &proto::Function,
        kind: FrameKind,
        mapping: Option<&proto::Mapping>,
    ) -> Option<u32> {
        let names = [function.name, function.system_name].map(|name| profile.string(name));
        let name = names.into_iter().find(|name| !name.is_empty())?;
        if kind == FrameKind::Interpreted {
            let path = profile.string(function.filename);
            return Some(match name {
                profile::ANONYMOUS => {
                    self.intern_interpreted(name, &format!("{path}:{}", function.start_line))
                }
                _ => self.intern_interpreted(name, path),
            });
        }
        if let Some(function) =
            without_tier(name).filter(|_| kind == FrameKind::Jit && !self.keeps_tiers)
        {
            return Some(self.intern(&format!("JS:{function}"), kind));
        }
        let is_marker = mapping.is_none() && [profile::TRUNCATED, profile::LOST].contains(&name);
        Some(self.intern(name, if is_marker { FrameKind::Missing } else { kind }))
    }
}

/// V8's perf map has `JS:~f`, `JS:^f`, `JS:+f` and `JS:*f` for the code that each compiler makes of `f`.
fn without_tier(name: &str) -> Option<&str> {
    const KINDS: [&str; 6] =
        ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
    let (_, function) = name.split_once(':').filter(|(kind, _)| KINDS.contains(kind))?;
    const TIERS: [char; 5] = ['~', '^', '+', '*', '\''];
    // Code for on-stack replacement has an `o` before its tier.
    let tiered = function.strip_prefix('o').filter(|rest| rest.starts_with(TIERS));
    Some(tiered.unwrap_or(function).trim_start_matches(TIERS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_without_a_file_has_no_empty_brackets() {
        let mut frames = Frames::new(false, false);
        let both = ["", "/src/app/cart.pl"].map(|path| frames.intern_interpreted("total", path));
        assert_eq!(both.map(|it| frames.name(it)), ["total", "total (app/cart.pl)"]);
    }
}
