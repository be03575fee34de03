//! Values by stack, for each group of `--by`.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::located::Located;
use super::{Shown, Side, add_on};
use crate::profile::Parsed;

pub struct StackTable {
    by: Vec<String>,
    /// Whether an interpreter's own frames are kept, whatever people are shown.
    has_every_frame: bool,
    /// The frame between a sleeper's stack and its waker's, if stacks go on into those.
    divider: Option<u32>,
    /// The values of those keys.
    pub groups: IndexSet<Vec<String>, RandomState>,
    /// A position in `groups`, and then frames, root first.
    pub paths: IndexSet<Box<[u32]>, RandomState>,
    /// For each path, by side.
    pub sums: Vec<[i64; 2]>,
}

impl StackTable {
    pub(super) fn new(by: &[String], has_every_frame: bool, divider: Option<u32>) -> Self {
        let (groups, paths, sums) = Default::default();
        Self { by: by.to_vec(), has_every_frame, divider, groups, paths, sums }
    }

    /// Each path keeps its position.
    pub(super) fn emptied(mut self) -> Self {
        self.sums.fill([0; 2]);
        self
    }

    /// Each stack that has a value, with its group's position.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u32], [i64; 2])> {
        let paths = self.paths.iter().zip(&self.sums).filter(|(_, sums)| **sums != [0; 2]);
        paths.map(|(path, &sums)| (path[0] as usize, &path[1..], sums))
    }

    /// `known` has the paths of the profile's rows, as far as they have been looked up.
    pub(super) fn add<'a>(
        &mut self,
        profile: &Parsed,
        located: &Located,
        samples: impl Iterator<Item = &'a Shown<'a>>,
        side: Side,
        known: &mut Vec<Option<u32>>,
    ) {
        let (mut groups, mut path) = (vec![None; profile.label_sets.len()], Vec::new());
        known.resize(profile.rows(), None);
        for &Shown { sample, value, .. } in samples {
            let position = *known[sample.row as usize].get_or_insert_with(|| {
                let set = sample.label_set as usize;
                path.clear();
                path.push(*groups[set].get_or_insert_with(|| {
                    let values =
                        self.by.iter().map(|key| profile.label(&profile.label_sets[set], key));
                    self.groups.insert_full(values.collect()).0 as u32
                }));
                match profile.stack(sample) {
                    stack if self.has_every_frame => {
                        located.stack(stack).rev().for_each(|it| path.push(it))
                    }
                    stack => located.shown(stack).rev().for_each(|it| path.push(it)),
                }
                if let Some((divider, (_, stack))) =
                    self.divider.zip(profile.party(sample.parties.waker))
                {
                    path.push(divider);
                    match self.has_every_frame {
                        true => path.extend(located.stack(stack)),
                        false => path.extend(located.shown(stack)),
                    }
                }
                self.paths.get_index_of(path.as_slice()).unwrap_or_else(|| {
                    self.sums.push([0; 2]);
                    self.paths.insert_full(path.as_slice().into()).0
                }) as u32
            });
            add_on(&mut self.sums[position as usize], side, value);
        }
    }
}
