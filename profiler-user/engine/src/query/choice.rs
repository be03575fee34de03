//! Which of a profile's sample types is shown.

use anyhow::{Result, bail};
use indexmap::IndexMap;

use crate::model::{EVENTS, EventKind, text};
use crate::profile::{Measure, Parsed, Sample};

const WALL: &str = "wall";

/// What `-e` takes for nsprof's own profiles.
pub fn event_names() -> impl Iterator<Item = &'static str> {
    let [cpu, wait, others @ ..] = &EVENTS;
    [cpu.flag, wait.flag, WALL].into_iter().chain(others.iter().map(|event| event.flag))
}

fn measure_of_event(name: &str) -> Option<Measure> {
    let event = EVENTS.iter().find(|event| event.flag.eq_ignore_ascii_case(name));
    event.map(|it| it.kind.into()).or(name.eq_ignore_ascii_case(WALL).then(Measure::wall))
}

/// What `-e` takes for it.
pub fn name_of(measure: &Measure) -> &str {
    let unless_event = if *measure == Measure::wall() { WALL } else { &measure.kind };
    measure.event().map_or(unless_event, |event| event.flag)
}

#[derive(Default)]
pub struct Choice {
    /// Without a name, the first profile's default is shown.
    wanted: Option<String>,
    measure: Option<Measure>,
    /// The sample types of all profiles, and whether any sample has some of each.
    offered: IndexMap<Measure, bool>,
}

/// The columns of one profile that add up to what is shown.
pub struct Columns(Vec<usize>);

impl Columns {
    pub fn of(measure: &Measure, profile: &Parsed) -> Option<Self> {
        let columns = match *measure == Measure::wall() {
            true => [EventKind::Cpu, EventKind::Wait].map(|it| profile.column(&it.into())).to_vec(),
            false => vec![profile.column(measure)],
        };
        columns.into_iter().collect::<Option<_>>().map(Self)
    }

    pub fn positions(&self) -> &[usize] {
        &self.0
    }

    #[inline]
    pub fn value(&self, profile: &Parsed, sample: &Sample) -> i64 {
        let values = profile.values(sample);
        self.0.iter().map(|&column| values[column]).fold(0, i64::saturating_add)
    }
}

impl Choice {
    pub fn new(wanted: Option<String>) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub fn is_default(&self) -> bool {
        self.wanted.is_none()
    }

    pub fn measure(&self) -> Measure {
        let wanted = || measure_of_event(self.wanted.as_ref()?);
        self.measure.clone().or_else(wanted).unwrap_or_else(|| EventKind::default().into())
    }

    /// As [`Self::offer`], and notes which sample types are not all zero.
    pub(super) fn columns(&mut self, profile: &Parsed) -> Result<Option<Columns>> {
        let columns = self.offer(profile)?;
        let is_in = |it: Columns| profile.samples.iter().any(|one| it.value(profile, one) != 0);
        for (measure, has_any) in self.offered.iter_mut().filter(|_| self.wanted.is_none()) {
            *has_any = *has_any || Columns::of(measure, profile).is_some_and(is_in);
        }
        Ok(columns)
    }

    /// Absent for a window in which other events were recorded. Any other profile must have it.
    pub fn offer(&mut self, profile: &Parsed) -> Result<Option<Columns>> {
        let wall = Some(Measure::wall()).filter(|wall| Columns::of(wall, profile).is_some());
        let offered: Vec<_> = profile.columns.iter().cloned().chain(wall).collect();
        if self.measure.is_none() {
            self.measure = match &self.wanted {
                Some(name) => {
                    let event = measure_of_event(name);
                    offered
                        .iter()
                        .find(|it| it.kind == *name || Some(*it) == event.as_ref())
                        .cloned()
                }
                None => Some(profile.measure().clone()),
            };
        }
        let columns = self.measure.as_ref().and_then(|measure| Columns::of(measure, profile));
        let is_event = |it: &Measure| it.event().is_some() || *it == Measure::wall();
        let wants_event = match (&self.measure, &self.wanted) {
            (Some(measure), _) => is_event(measure),
            (None, name) => name.as_deref().and_then(measure_of_event).is_some(),
        };
        if columns.is_none() && !(wants_event && offered.iter().any(is_event)) {
            let shown = |it: &Measure| text::printable(&format!("{}/{}", it.kind, it.unit));
            let Some(name) = &self.wanted else {
                let [theirs, ours] = [profile.measure(), &self.measure()].map(shown);
                bail!("it measures {theirs}, and the others {ours}");
            };
            bail!("it has no {}, only {}", text::printable(name), listed(offered.iter()));
        }
        offered.into_iter().for_each(|measure| _ = self.offered.entry(measure).or_default());
        Ok(columns)
    }

    /// Those of [`event_names`] that some profile has.
    pub fn events(&self) -> Vec<&'static str> {
        let is_offered = |measure: Measure| self.offered.contains_key(&measure);
        event_names().filter(|name| measure_of_event(name).is_some_and(is_offered)).collect()
    }

    /// All that `-e` takes for these profiles: those events, or another tool's sample types.
    pub fn names(&self) -> Vec<&str> {
        let events = self.events();
        let others = self.offered.keys().map(name_of).filter(|it| !events.contains(it));
        let others = others.filter(|&name| events.is_empty() || name != "samples");
        events.iter().copied().chain(others).collect()
    }

    /// What else `-e` takes for these profiles, as a list for people.
    pub fn others(&self) -> String {
        let shown = self.measure();
        listed(self.offered.keys().filter(|measure| **measure != shown))
    }

    /// The first sample type that is not all zero, if the default one is.
    pub(super) fn substitute(&self) -> Option<String> {
        let is_empty =
            self.is_default() && self.offered.get(self.measure.as_ref()?) == Some(&false);
        let (measure, _) = self.offered.iter().find(|(_, has_any)| is_empty && **has_any)?;
        Some(name_of(measure).to_owned())
    }
}

/// The count of CPU samples is left out beside their time, which says the same.
fn listed<'a>(measures: impl Iterator<Item = &'a Measure> + Clone) -> String {
    let has_event = measures.clone().any(|measure| measure.event().is_some());
    let measures = measures.filter(|measure| !has_event || **measure != Measure::samples());
    measures.map(|measure| text::printable(name_of(measure))).collect::<Vec<_>>().join(", ")
}
