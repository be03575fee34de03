//! A file of history as the one profile that a server is sent.

use std::path::Path;

use anyhow::Result;
use engine::query::merge_rare_stacks;

use crate::model::limits;
use crate::profile::{
    CodeKept, Detail, Grade, LabelsKept, Merger, Parsed, Section, Sum, SumFile, Summer,
};

/// As pprof, history takes about 50 times its size of the agent's own memory. So a larger file than this
/// goes without its threads, its lines and its rare stacks.
const LARGEST_AS_IT_IS: u64 = 2 << 20;
/// Rare stacks are merged whenever the sum has this many bytes.
const MOST_GATHERED: usize = 32 << 20;

/// Without its load addresses. The same file always gives the same samples in the same order.
pub fn as_profile(path: &Path, grade: Grade) -> Result<Parsed> {
    let is_large = grade < Grade::CommonStacks && path.metadata()?.len() > LARGEST_AS_IT_IS;
    merge(SumFile::open(path, Section::Stacks)?, is_large)
}

fn merge(file: SumFile, is_thinned: bool) -> Result<Parsed> {
    let mut gathered = Summer::new(Detail::in_slices(LabelsKept::Lasting, CodeKept::Functions, 1));
    let mut merger = Merger::default();
    file.for_each_slice(limits::PROFILE_MEMORY, !is_thinned, |slice| {
        slice.conceal_addresses();
        match is_thinned {
            true => gathered.add(slice, false),
            false => merger.add(slice),
        }
        if gathered.memory() > MOST_GATHERED {
            add_thinned(&mut gathered, &mut merger)
        } else {
            Ok(())
        }
    })?;
    add_thinned(&mut gathered, &mut merger)?;
    Parsed::of(&merger.finish())
}

fn add_thinned(gathered: &mut Summer, merger: &mut Merger) -> Result<()> {
    for part in gathered.take_parts() {
        let mut sum = Sum::of(part, limits::PROFILE_MEMORY)?;
        let whole = sum.piece(&[0]);
        merge_rare_stacks(whole, &crate::runtimes::libraries());
        merger.add(whole);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{SumWriter, example};

    #[test]
    fn a_thinned_file_keeps_its_total_and_its_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = SumWriter::new(file.as_file(), Some(Grade::Whole), usize::MAX);
        for window in 1..=3 {
            let rare = Vec::from_iter((0..100).map(|it| format!("main;rare_{window}_{it};leaf")));
            let mut stacks = Vec::from_iter(rare.iter().map(|it| (&**it, "pid=1", 1)));
            stacks.push(("main;hot", "pid=2", 10_000));
            let mut profile = Parsed::of(&example::profile(10 * window, 10, &stacks)).unwrap();
            writer.add(&mut profile, Section::Stacks).unwrap();
        }
        writer.finish(true).unwrap();
        let figures = [false, true].map(|is_thinned| {
            let sent =
                merge(SumFile::open(file.path(), Section::Stacks).unwrap(), is_thinned).unwrap();
            let samples: i64 = sent.samples.iter().map(|it| sent.values(it)[0]).sum();
            (sent.samples.len(), samples, sent.length().as_secs())
        });
        assert_eq!(figures, [(301, 30_300, 30), (151, 30_300, 30)]);
    }
}
