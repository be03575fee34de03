//! Code that is in one place in the base and in another now, as two releases' folders are.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{FrameKind, Frames};

/// With more namesakes on a side, each pair would cost too much to try.
const MOST_NAMESAKES: usize = 256;
const GONE: [bool; 2] = [false, true];
const NEW: [bool; 2] = [true, false];

#[derive(Clone, Default, PartialEq)]
pub struct Moves {
    /// By a function's name and its home in the base, its home now.
    homes: BTreeMap<String, BTreeMap<String, String>>,
    /// By name, the homes in which nameless functions have changed their lines, and so count as one.
    shifted: BTreeMap<String, BTreeSet<String>>,
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Where a function is now: its home, and the line that tells it apart.
    pub(super) fn follow<'a>(&'a self, name: &str, home: &'a str, line: i64) -> (&'a str, i64) {
        let home = self.homes.get(name).and_then(|it| it.get(home)).map_or(home, String::as_str);
        let is_shifted = self.shifted.get(name).is_some_and(|homes| homes.contains(home));
        (home, if is_shifted { 0 } else { line })
    }

    /// Pairs functions that only the base has with namesakes that only the current side has.
    pub(super) fn between(frames: &Frames, presence: &[[bool; 2]]) -> Self {
        let pairs = frames.namesakes().flat_map(|namesakes| {
            paired(namesakes, frames, presence).into_iter().map(|homes| (namesakes[0], homes))
        });
        let (pairs, mut votes) = (Vec::from_iter(pairs), HashMap::<_, usize>::default());
        pairs.iter().for_each(|&(_, homes)| *votes.entry(heads(homes).0).or_default() += 1);
        let mut moves = Self::default();
        for (frame, homes @ [old, now]) in pairs {
            // One `index` in `shop` and one in `billing` show no move. More do, or a version does.
            let (heads, _) = heads(homes);
            let [one, other] = heads.map(|head| head.replace(|it: char| it.is_ascii_digit(), ""));
            if frames.kind(frame) == FrameKind::Native || votes[&heads] > 1 || one == other {
                let known = moves.homes.entry(frames.bare_name(frame).to_owned()).or_default();
                known.insert(old.to_owned(), now.to_owned());
            }
        }
        for namesakes in frames.namesakes() {
            let name = frames.bare_name(namesakes[0]);
            let mut lines = BTreeMap::<_, [bool; 2]>::new();
            for &frame in namesakes {
                let sides = lines
                    .entry(moves.follow(name, frames.home(frame), frames.line(frame)))
                    .or_default();
                *sides = either(*sides, presence[frame as usize]);
            }
            let homes = |sides| {
                BTreeSet::from_iter(
                    lines.iter().filter(|it| *it.1 == sides).map(|it| it.0.0.to_owned()),
                )
            };
            let shifted = &homes(GONE) & &homes(NEW);
            moves.shifted.extend((!shifted.is_empty()).then(|| (name.to_owned(), shifted)));
        }
        moves
    }
}

fn either(one: [bool; 2], other: [bool; 2]) -> [bool; 2] {
    [0, 1].map(|side| one[side] || other[side])
}

/// The homes that are gone and new, where each is the most like the other.
fn paired<'a>(namesakes: &[u32], frames: &'a Frames, presence: &[[bool; 2]]) -> Vec<[&'a str; 2]> {
    let mut homes = BTreeMap::<_, [bool; 2]>::new();
    for &frame in namesakes {
        let sides = homes.entry(frames.home(frame)).or_default();
        *sides = either(*sides, presence[frame as usize]);
    }
    let [gone, new] = [GONE, NEW]
        .map(|sides| Vec::from_iter(homes.keys().copied().filter(|it| homes[it] == sides)));
    if gone.len().max(new.len()) > MOST_NAMESAKES {
        return Vec::new();
    }
    let likest = |home: &str, among: &[&'a str]| {
        let most = among.iter().map(|it| heads([home, it]).1).max()?;
        let mut best = among.iter().copied().filter(|it| heads([home, it]).1 == most);
        best.next().filter(|_| best.next().is_none())
    };
    let pair = |&old| Some([old, likest(old, &new).filter(|now| likest(now, &gone) == Some(old))?]);
    gone.iter().filter_map(pair).collect()
}

/// What is left of two paths without the names that they end in alike, and how many those are.
fn heads([mut one, mut other]: [&str; 2]) -> ([&str; 2], usize) {
    fn split(path: &str) -> (&str, &str) {
        path.rsplit_once('/').unwrap_or(("", path))
    }
    let mut shared = 0;
    while !one.is_empty() && split(one).1 == split(other).1 {
        (one, other, shared) = (split(one).0, split(other).0, shared + 1);
    }
    ([one, other], shared)
}
