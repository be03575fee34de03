//! pprof takes a profile's first mapping for the main program's.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Profile;
use super::proto::Mapping;

/// Puts the executable first that has the most of the column `shown`.
pub fn put_first(profile: &mut Profile, shown: usize) -> Option<()> {
    let key = profile.string_table.iter().position(|text| text == "exe");
    let mut weights = HashMap::<i64, u64>::default();
    for sample in &profile.sample {
        for label in sample.label.iter().filter(|label| Some(label.key as usize) == key) {
            let weight = weights.entry(label.str).or_default();
            *weight = weight.saturating_add(sample.value[shown].unsigned_abs());
        }
    }
    // Of a file's two mappings, the one without names is what `pprof BINARY PROFILE` is for.
    let rank = |mapping: &Mapping| {
        let path = profile.string(mapping.filename);
        let weight = weights.get(&mapping.filename);
        let is_other = path.starts_with('[') || path.contains(".so");
        (Reverse(weight), is_other, weight.is_some() && mapping.has_functions)
    };
    let main = profile.mapping.iter().min_by_key(|mapping| rank(mapping))?.id;
    let swapped =
        |id: u64| [(1, main), (main, 1)].iter().find(|it| it.0 == id).map_or(id, |it| it.1);
    profile.mapping.swap(0, main as usize - 1);
    profile.mapping.iter_mut().for_each(|it| it.id = swapped(it.id));
    profile.location.iter_mut().for_each(|it| it.mapping_id = swapped(it.mapping_id));
    Some(())
}
