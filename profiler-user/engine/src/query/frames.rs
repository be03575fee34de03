//! Functions as people see them, across all profiles.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::identity::{Identities, Sighting, timeless};
use super::layers::Layer;
use super::moves::Moves;
use super::{Libraries, Options};

/// A home is shown with at least its folder, for the sake of `__init__.py`.
const LEAST_NAMES_OF_A_HOME: usize = 2;
const MOST_NAMES_OF_A_HOME: usize = 64;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FrameKind {
    Native,
    Kernel,
    Jit,
    Interpreted,
    Unnamed,
    /// `[truncated]` and `[lost]`.
    Missing,
}

struct Frame {
    name: Arc<str>,
    kind: FrameKind,
    /// Its source file, or else its module's name.
    home: Box<str>,
    has_file: bool,
    /// Its first line, where its name is none of its own. Otherwise 0.
    line: i64,
    layer: Layer,
    fingerprint: u32,
    /// The name with what tells it from its namesakes, if it has any.
    told_apart: Option<String>,
}

#[derive(Default)]
pub struct Frames {
    all: Vec<Frame>,
    identities: Identities,
    by_name: HashMap<(Arc<str>, FrameKind), Vec<u32>>,
    /// By frame, its position in the order of names.
    ranks: Vec<u32>,
    pub libraries: Libraries,
    moves: Moves,
    pub(super) keeps_tiers: bool,
    pub(super) keeps_native: bool,
}

impl Frames {
    pub(super) fn new(options: &Options) -> Self {
        let &Options { keeps_tiers, keeps_native, .. } = options;
        let (libraries, moves) = (options.libraries.clone(), options.moves.clone());
        Self { libraries, moves, keeps_tiers, keeps_native, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        0..self.len() as u32
    }

    /// With as much as tells it from the others that are shown.
    pub fn name(&self, frame: u32) -> &str {
        let frame = &self.all[frame as usize];
        frame.told_apart.as_deref().unwrap_or(&frame.name)
    }

    pub fn bare_name(&self, frame: u32) -> &str {
        &self.all[frame as usize].name
    }

    pub(super) fn home(&self, frame: u32) -> &str {
        &self.all[frame as usize].home
    }

    pub(super) fn line(&self, frame: u32) -> i64 {
        self.all[frame as usize].line
    }

    /// Whether the text is its name, alone or with any end of its home: `index (api/views.py)`.
    pub(super) fn is_called(&self, frame: u32, text: &str) -> bool {
        let Some(rest) = text.strip_prefix(self.bare_name(frame)) else { return false };
        let tail = || rest.strip_prefix(" (")?.strip_suffix(')');
        let head = || Some(self.whereabouts(frame).strip_suffix(tail()?)?.to_owned());
        rest.is_empty() || head().is_some_and(|head| head.is_empty() || head.ends_with('/'))
    }

    /// What stands for it in a URL: its kind, and all of its name.
    pub fn choice(&self, frame: u32) -> String {
        let Frame { name, kind, .. } = &self.all[frame as usize];
        match self.by_name[&(name.clone(), *kind)].len() {
            1 => format!("{}:{name}", <&str>::from(kind)),
            _ => format!("{}:{name} ({})", <&str>::from(kind), self.whereabouts(frame)),
        }
    }

    fn whereabouts(&self, frame: u32) -> String {
        match &self.all[frame as usize] {
            Frame { home, line: 0, .. } => home.to_string(),
            Frame { home, line, .. } => format!("{home}:{line}"),
        }
    }

    /// The base name of the file in which a frame without a name is.
    pub fn unnamed_module(&self, frame: u32) -> Option<&str> {
        let name = Some(self.name(frame)).filter(|_| self.kind(frame) == FrameKind::Unnamed)?;
        name.strip_prefix("[unknown] in ").or_else(|| Some(name.rsplit_once("+0x")?.0))
    }

    pub fn kind(&self, frame: u32) -> FrameKind {
        self.all[frame as usize].kind
    }

    /// The same in any aggregate.
    pub fn fingerprint(&self, frame: u32) -> u32 {
        self.all[frame as usize].fingerprint
    }

    /// Its position in the order of names, which breaks every tie.
    pub fn rank(&self, frame: u32) -> u32 {
        self.ranks[frame as usize]
    }

    pub(super) fn layer(&self, frame: u32) -> Layer {
        self.all[frame as usize].layer
    }

    pub(super) fn has_namesakes(&self) -> bool {
        self.by_name.len() < self.all.len()
    }

    pub(super) fn namesakes(&self) -> impl Iterator<Item = &[u32]> {
        self.by_name.values().map(Vec::as_slice).filter(|frames| frames.len() > 1)
    }

    /// It stands between a sleeper's frames and its waker's.
    pub(super) fn divider(&mut self) -> u32 {
        self.intern(&Sighting::plain("--", FrameKind::Native))
    }

    pub(super) fn intern(&mut self, seen: &Sighting) -> u32 {
        let home = timeless(seen.home());
        let (home, line) = self.moves.follow(seen.name, &home, seen.telling_line());
        let has_file = |frame: u32| self.all[frame as usize].has_file;
        let frame = self.identities.frame_of(seen, (home, line), self.all.len() as u32, has_file);
        let has_file = !seen.file.is_empty();
        match self.all.get_mut(frame as usize) {
            Some(known) if has_file && !known.has_file => {
                (known.home, known.has_file) = (home.into(), true);
            }
            Some(_) => {}
            None => {
                let (name, kind) = (Arc::from(seen.name), seen.kind);
                self.by_name.entry((Arc::clone(&name), kind)).or_default().push(frame);
                let (home, layer) = (Box::from(home), self.libraries.layer_of(seen));
                let fingerprint =
                    crc32fast::hash(format!("{name} {home} {line} {}", kind as u8).as_bytes());
                self.all.push(Frame {
                    name,
                    kind,
                    home,
                    has_file,
                    line,
                    layer,
                    fingerprint,
                    told_apart: None,
                });
            }
        }
        frame
    }

    /// Gives each namesake that is shown the shortest end of its home that no other has.
    pub(super) fn settle_names(&mut self, is_shown: impl Fn(u32) -> bool) {
        let mut names = Vec::new();
        for namesakes in self.namesakes() {
            names.extend(namesakes.iter().map(|&frame| (frame, None)));
            let shown = namesakes.iter().copied().filter(|&frame| is_shown(frame));
            let mut alike: Vec<_> = shown.map(|frame| (frame, self.whereabouts(frame))).collect();
            if alike.len() < 2 {
                continue;
            }
            for length in (LEAST_NAMES_OF_A_HOME..MOST_NAMES_OF_A_HOME).chain([usize::MAX]) {
                let mut counts = HashMap::<String, usize>::default();
                alike
                    .iter()
                    .for_each(|it| *counts.entry(tail(&it.1, length).into()).or_default() += 1);
                let is_unique =
                    |it: &mut (_, String)| counts[tail(&it.1, length)] == 1 || length == usize::MAX;
                for (frame, home) in alike.extract_if(.., is_unique).filter(|it| !it.1.is_empty()) {
                    names.push((
                        frame,
                        Some(format!("{} ({})", self.bare_name(frame), tail(&home, length))),
                    ));
                }
            }
        }
        names.into_iter().for_each(|(frame, name)| self.all[frame as usize].told_apart = name);

        if self.ranks.len() < self.len() {
            let mut order: Vec<_> = self.ids().collect();
            order.sort_unstable_by_key(|&frame| {
                let Frame { name, kind, home, line, .. } = &self.all[frame as usize];
                (name, kind, home, line)
            });
            self.ranks = vec![0; order.len()];
            (0..).zip(order).for_each(|(rank, frame)| self.ranks[frame as usize] = rank);
        }
    }
}

/// The last names of a path.
fn tail(path: &str, names: usize) -> &str {
    path.rmatch_indices('/').nth(names - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sighting is a file, a module and a first line. Gives the names that they are shown by.
    fn names(name: &str, kind: FrameKind, sightings: &[(&str, &str, i64)]) -> Vec<String> {
        let mut frames = Frames::default();
        let intern = |&(file, module, start_line)| {
            frames.intern(&Sighting { file, module, start_line, ..Sighting::plain(name, kind) })
        };
        let ids: Vec<_> = sightings.iter().map(intern).collect();
        frames.settle_names(|_| true);
        assert!(ids.iter().all(|&it| frames.is_called(it, frames.name(it))));
        ids.into_iter().map(|frame| frames.name(frame).to_owned()).collect()
    }

    #[test]
    fn a_script_is_told_apart_by_its_path() {
        let of = |paths: &[&str]| {
            names("f", FrameKind::Interpreted, &Vec::from_iter(paths.iter().map(|&it| (it, "", 1))))
        };
        assert_eq!(
            of(&["/srv/shop/api/views.py", "/srv/billing/api/views.py", "/srv/a/b.py", ""]),
            ["f (shop/api/views.py)", "f (billing/api/views.py)", "f (a/b.py)", "f"]
        );
        assert_eq!(
            of(&["/releases/20270101093000/a.rb", "/releases/20270102110000/a.rb"]),
            ["f", "f"]
        );
        let lambdas =
            names("<lambda>", FrameKind::Interpreted, &[("a.py", "", 3), ("a.py", "", 9)]);
        assert_eq!(lambdas, ["<lambda> (a.py:3)", "<lambda> (a.py:9)"]);
    }

    #[test]
    fn native_code_is_told_apart_by_its_file_or_else_its_module() {
        let of = |sightings| names("f", FrameKind::Native, sightings);
        assert_eq!(of(&[("a.c", "/app", 3), ("b.c", "/app", 8)]), ["f (a.c)", "f (b.c)"]);
        assert_eq!(of(&[("", "/bin/nginx", 0), ("", "/bin/redis", 0)]), ["f (nginx)", "f (redis)"]);
        let [by_file, by_line] = [
            [("a.c", "/one", 3), ("a.c", "/two", 5)],
            [("a.c", "/app", 3), ("cases.h", "/app", 3)],
        ];
        let [late, lacking] =
            [[("", "/app", 0), ("a.c", "/app", 3)], [("a.c", "/app", 3), ("", "/app", 0)]];
        for one_function in [by_file, by_line, late, lacking] {
            assert_eq!(names("f", FrameKind::Native, &one_function), ["f", "f"]);
        }
    }
}
