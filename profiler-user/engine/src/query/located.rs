//! The frames at each location of one profile.

use super::identity::Sighting;
use super::{FrameKind, Frames};
use crate::profile::{self, Location, Parsed, proto};

#[derive(Default)]
pub struct Located {
    ends: Vec<u32>,
    /// Each location's, innermost first.
    frames: Vec<u32>,
    /// By location. Empty if nothing is to be folded.
    roles: Vec<Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Script,
    Interpreter,
    Other,
}

impl Located {
    pub(super) fn of(profile: &Parsed, frames: &mut Frames) -> Self {
        let mut located = Self { ends: vec![0], frames: Vec::new(), roles: roles(profile, frames) };
        let mut of_function = vec![None; profile.functions.len()];
        let mut of_mapping = vec![None; profile.mappings.len() + 1];
        for location in &profile.locations {
            let module = profile.mapping(location).map_or("", |it| profile.string(it.filename));
            let mut unnamed = |frames: &mut Frames| {
                let mut intern = |name: &str| {
                    frames.intern(&Sighting { module, ..Sighting::plain(name, FrameKind::Unnamed) })
                };
                if location.function_start != 0 {
                    let file = module.rsplit('/').next().unwrap_or(module);
                    return intern(&format!("{file}+{:#x}", location.function_start));
                }
                let slot = &mut of_mapping[location.mapping.map_or(0, |it| it as usize + 1)];
                *slot.get_or_insert_with(|| intern(&profile::unknown_in(module)))
            };
            let (lines, whose) =
                (profile.lines(location), (location.mapping, is_in_kernel(location)));
            for &(position, _) in lines {
                let slot = &mut of_function[position as usize];
                let frame = match *slot {
                    Some((known, frame)) if known == whose => Some(frame),
                    _ => named(profile, location, &profile.functions[position as usize], frames),
                };
                *slot = frame.map(|frame| (whose, frame));
                located.frames.push(frame.unwrap_or_else(|| unnamed(frames)));
            }
            located.frames.extend(lines.is_empty().then(|| unnamed(frames)));
            located.ends.push(located.frames.len() as u32);
        }
        located
    }

    #[inline]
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
        let is = |location: u32, role| self.roles[location as usize] == role;
        let folds = !self.roles.is_empty() && locations.iter().any(|&it| is(it, Role::Script));
        locations.iter().copied().filter(move |&it| !(folds && is(it, Role::Interpreter)))
    }

    /// Their frames, leaf first.
    pub fn shown<'a>(&'a self, locations: &'a [u32]) -> impl DoubleEndedIterator<Item = u32> {
        self.unfolded(locations).flat_map(|location| self.at(location).iter().copied())
    }
}

fn is_in_kernel(location: &Location) -> bool {
    location.address.0.cast_signed() < 0
}

fn roles(profile: &Parsed, frames: &Frames) -> Vec<Role> {
    let is_script = |it: &proto::Mapping| frames.libraries.has_mapping(profile.string(it.filename));
    if frames.keeps_native || !profile.mappings.iter().any(is_script) {
        return Vec::new();
    }
    let of_mapping =
        |it: &proto::Mapping| (is_script(it), frames.libraries.run_by(profile.string(it.filename)));
    let mappings: Vec<_> = profile.mappings.iter().map(of_mapping).collect();
    let role = |location: &Location| {
        let function = profile.lines(location).last().map(|it| &profile.functions[it.0 as usize]);
        let name = function.map_or("", |function| profile.string(function.name));
        match location.mapping.map(|mapping| mappings[mapping as usize]) {
            Some((true, _)) => Role::Script,
            Some((_, Some(library))) if library.is_machinery(name) => Role::Interpreter,
            _ => Role::Other,
        }
    };
    profile.locations.iter().map(role).collect()
}

fn named(
    profile: &Parsed,
    location: &Location,
    function: &proto::Function,
    frames: &mut Frames,
) -> Option<u32> {
    let names = [function.name, function.system_name].map(|name| profile.string(name));
    let name = names.into_iter().find(|name| !name.is_empty())?;
    let mapping = profile.mapping(location);
    let [module, build_id] =
        mapping.map_or([0; 2], |it| [it.filename, it.build_id]).map(|it| profile.string(it));
    let kind = match module {
        _ if mapping.is_none() && [profile::TRUNCATED, profile::LOST].contains(&name) => {
            FrameKind::Missing
        }
        _ if is_in_kernel(location) => FrameKind::Kernel,
        profile::JIT => FrameKind::Jit,
        _ if frames.libraries.has_mapping(module) => FrameKind::Interpreted,
        _ => FrameKind::Native,
    };
    let tierless = without_tier(name).filter(|_| kind == FrameKind::Jit && !frames.keeps_tiers);
    let tierless = tierless.map(|function| format!("JS:{function}"));
    let (name, file) = (tierless.as_deref().unwrap_or(name), profile.string(function.filename));
    Some(frames.intern(&Sighting {
        name,
        kind,
        file,
        start_line: function.start_line,
        module,
        build_id,
    }))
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
