//! Never run: it gives the compiler a few seconds of varied work.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

fn tally<Key: Clone + Debug + Hash + Ord>(mut keys: Vec<Key>) -> String {
    keys.sort();
    let mut counts = HashMap::<Key, usize>::new();
    for key in keys {
        *counts.entry(key).or_default() += 1;
    }
    format!("{:?}", counts.into_iter().collect::<BTreeMap<_, _>>())
}

macro_rules! tallies {
    ($($name:ident: $key:ty),*) => {
        $(pub fn $name(keys: Vec<$key>) -> String { tally(keys) })*
    };
}

tallies!(bytes: u8, words: u64, texts: String, pairs: (u32, String), lists: Vec<i16>);
