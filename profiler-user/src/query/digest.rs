//! What profiles add up to. It keeps only what its views will show.

use anyhow::{Result, ensure};

use super::{Cube, Detail, Extent, Frames, Totals};
use crate::model::{EventKind, text};
use crate::profile::{LOST, Matcher, Measure, Merger, Parsed, Profile, TRUNCATED};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Current,
    /// What the current side is compared with.
    Base,
}

#[derive(Clone, Default)]
pub struct Wants {
    pub totals: bool,
    /// The label that groups the totals.
    pub by: Option<String>,
    pub cube: Option<Detail>,
    pub pprof: bool,
}

impl Wants {
    pub(super) fn has_functions(&self) -> bool {
        self.totals || self.pprof || self.cube.as_ref().is_some_and(|cube| cube.has_stacks)
    }
}

#[derive(Default)]
pub struct Digest {
    /// That of the first profile.
    measure: Option<Measure>,
    pub frames: Frames,
    pub current: Extent,
    pub base: Option<Extent>,
    pub totals: Option<Totals>,
    pub cube: Option<Cube>,
    mergers: Option<[Merger; 2]>,
    /// Above 1, only one file in this many was read.
    pub stride: usize,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

impl Digest {
    pub fn new(wants: &Wants, has_base: bool) -> Self {
        Self {
            base: has_base.then(Extent::default),
            totals: wants.totals.then(|| Totals::new(wants.by.clone())),
            cube: wants.cube.clone().map(Cube::new),
            mergers: wants.pprof.then(Default::default),
            ..Self::default()
        }
    }

    pub fn measure(&self) -> Measure {
        self.measure.clone().unwrap_or_else(|| EventKind::default().into())
    }

    pub(super) fn extent(&mut self, side: Side) -> &mut Extent {
        self.base.as_mut().filter(|_| side == Side::Base).unwrap_or(&mut self.current)
    }

    /// Takes the samples that fail a condition out of a profile.
    pub(super) fn select(&mut self, profile: &mut Parsed, conditions: &[Matcher], side: Side) {
        if conditions.is_empty() {
            return;
        }
        let is_kept: Vec<_> =
            profile.label_sets.iter().map(|set| profile.matches(set, conditions)).collect();
        let extent = self.extent(side);
        let mut samples = std::mem::take(&mut profile.samples);
        for sample in samples.extract_if(.., |sample| !is_kept[sample.label_set as usize]) {
            let value = profile.value(&sample);
            extent.filtered = extent.filtered.saturating_add(value);
            if profile.marker(&sample) == Some(LOST) {
                extent.filtered_lost = extent.filtered_lost.saturating_add(value);
            }
        }
        profile.samples = samples;
        recount(profile);
    }

    pub fn add(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        let (ours, theirs) =
            (self.measure.get_or_insert_with(|| profile.measure().clone()), profile.measure());
        let shown = |it: &Measure| text::printable(&format!("{}/{}", it.kind, it.unit));
        ensure!(ours == theirs, "it measures {}, and the others {}", shown(theirs), shown(ours));
        self.extent(side).add(profile);
        if let Some(mergers) = &mut self.mergers {
            mergers[side as usize].add(profile);
        }
        if self.totals.is_some() || self.cube.is_some() {
            let located = self.frames.locate(profile);
            if let Some(totals) = &mut self.totals {
                totals.add(profile, &located, self.frames.len(), side);
            }
            if let Some(cube) = &mut self.cube {
                cube.add(profile, &located, side);
            }
        }
        Ok(())
    }

    /// What makes the base as long as the current side. A heap profile, say, has no length.
    pub fn base_factor(&self) -> f64 {
        match (self.current.covered(), self.base.as_ref().map_or(0, Extent::covered)) {
            (0, _) | (_, 0) => 1.0,
            (current, base) => current as f64 / base as f64,
        }
    }

    /// The merged profile, if one was wanted. A base is in it as `pprof -diff_base` would put it.
    pub fn take_profile(&mut self) -> Result<Option<Profile>> {
        let Some([mut current, base]) = self.mergers.take() else { return Ok(None) };
        if self.base.as_ref().is_some_and(|base| base.profiles > 0) {
            let mut base = Parsed::of(&base.finish())?;
            base.scale(-self.base_factor());
            base.label_all("pprof::base", "true");
            (base.start, base.comments) = (0, Vec::new());
            current.add(&base);
        }
        Ok(Some(Profile { duration_nanos: self.current.covered(), ..current.finish() }))
    }
}

/// A profile's comments count the whole of it. Of a part, only these counts can be known.
fn recount(profile: &mut Parsed) {
    let is_ours = profile.comments.iter().any(|comment| comment.starts_with("samples taken"));
    let count = |wanted: fn(Option<&str>) -> bool| {
        let samples = profile.samples.iter().filter(|sample| wanted(profile.marker(sample)));
        samples.map(|sample| profile.values(sample)[0]).fold(0, i64::saturating_add)
    };
    let counts = [
        ("samples taken", count(|marker| marker != Some(LOST))),
        ("samples lost", count(|marker| marker == Some(LOST))),
        ("stacks truncated", count(|marker| marker == Some(TRUNCATED))),
    ];
    profile.comments =
        counts.iter().filter(|_| is_ours).map(|(key, count)| format!("{key}: {count}")).collect();
}
