//! How a runtime's frames compare with those of its own profiler.
//!
//! A function's total is the share of the samples with any of the runtime's functions that have it
//! on their stack. The top functions are each profiler's 20 by total and 20 by their own time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use nsprof_tests::Profile;

use super::stacks::is_true_root;
use super::table::{Table, Target};

const TOP: usize = 20;

#[derive(Default)]
pub struct Totals {
    samples: f64,
    total: BTreeMap<String, f64>,
    own: BTreeMap<String, f64>,
}

impl Totals {
    /// Outermost first.
    pub fn add(&mut self, functions: Vec<String>, samples: f64) {
        let Some(leaf) = functions.last() else { return };
        self.samples += samples;
        *self.own.entry(leaf.clone()).or_default() += samples;
        for function in BTreeSet::from_iter(functions) {
            *self.total.entry(function).or_default() += samples;
        }
    }

    fn percent(&self, function: &str) -> f64 {
        100.0 * self.total.get(function).unwrap_or(&0.0) / self.samples
    }

    fn top(&self) -> impl Iterator<Item = &String> {
        [&self.total, &self.own].into_iter().flat_map(|times| {
            let mut functions: Vec<_> = times.iter().collect();
            functions.sort_by(|one, other| other.1.total_cmp(one.1));
            functions.into_iter().take(TOP).map(|(function, _)| function)
        })
    }
}

/// `profile` has the samples with the runtime's frames.
pub fn add_roots(job: &str, profile: &Profile, table: &mut Table) -> Result<()> {
    let count = |profile: &Profile| profile.count() as f64;
    ensure!(count(profile) >= 1000.0, "{job} ran too little:\n{profile}");
    let roots: BTreeMap<_, _> =
        profile.samples.iter().map(|it| (it.stack[0].address, &it.stack[0])).collect();
    let roots: BTreeSet<_> =
        roots.into_iter().filter(|it| is_true_root(it.1)).map(|it| it.0).collect();
    let rooted = profile.filter(|sample| roots.contains(&sample.stack[0].address));
    let what = format!("{job}: reach their root, of {} stacks", count(profile));
    table.row(what, 100.0 * count(&rooted) / count(profile), "%").target(Target::AtLeast(99.0));
    let unnamed = profile.filter(|it| {
        it.stack.iter().any(|it| {
            it.name.is_empty()
                && it.module.starts_with('[')
                && !it.is_in_kernel
                && it.module != "[vdso]"
        })
    });
    table.row(
        format!("{job}: have an unnamed frame of the runtime's"),
        100.0 * count(&unnamed) / count(profile),
        "%",
    );
    Ok(())
}

pub fn add_difference(job: &str, ours: &Totals, theirs: &Totals, table: &mut Table) -> Result<()> {
    let distance = |function: &&String| (ours.percent(function) - theirs.percent(function)).abs();
    let top = ours.top().chain(theirs.top());
    let worst = top
        .max_by(|one, other| distance(one).total_cmp(&distance(other)))
        .context("no functions")?;
    table
        .row(format!("{job}: largest difference in a top function"), distance(&worst), "points")
        .target(Target::AtMost(3.0));
    table.note(format!(
        "- {job}: {worst} has {:.1}%, and {:.1}% by the peer",
        ours.percent(worst),
        theirs.percent(worst)
    ));
    Ok(())
}
