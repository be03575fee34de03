//! When each of a profile's processes was alive.
//!
//! A process that has a sample in a window lived through it, unless a [`proto::Stay`] says otherwise.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::covered::hull;
use super::{Covered, Parsed, proto};
use crate::model::EventKind;

/// In nanoseconds. A process that lives for less lives for as long as its work takes, so its life
/// measures nothing.
const BRIEF: i64 = 2_000_000_000;

#[derive(Clone, Default)]
pub struct Lives {
    /// By source and by the position of a set of labels. A process can have several sets.
    pub all: IndexMap<(u32, u32), Life, RandomState>,
    /// By source, which is a store or a file, when it was recording.
    pub watched: BTreeMap<u32, Covered>,
}

#[derive(Clone)]
pub struct Life {
    /// Nanoseconds since 1970.
    pub span: Range<i64>,
    /// Its CPU time, or its value of the profile's default type where there is none.
    pub cost: i64,
    /// Whether it is known to have begun and ended within moments.
    pub is_brief: bool,
}

impl Life {
    pub fn add(&mut self, other: &Self) {
        self.span = hull(&self.span, &other.span);
        self.cost = self.cost.saturating_add(other.cost);
        self.is_brief &= other.is_brief;
    }
}

impl Lives {
    pub fn insert(&mut self, key: (u32, u32), life: &Life) {
        self.all.entry(key).and_modify(|sum| sum.add(life)).or_insert_with(|| life.clone());
    }

    pub fn add(&mut self, other: &Self) {
        other.all.iter().for_each(|(&key, life)| self.insert(key, life));
        other.watched.iter().for_each(|(&it, time)| self.watched.entry(it).or_default().add(time));
    }

    pub(super) fn keep_time(&mut self, range: &Range<i64>) {
        self.watched.values_mut().for_each(|time| *time = time.part(range));
        self.all.retain(|_, life| {
            life.cost = super::share_within(life.cost, &life.span, range);
            life.span = life.span.start.max(range.start)..life.span.end.min(range.end);
            !life.span.is_empty()
        });
    }

    /// A file does not know which source it is in.
    pub fn set_source(&mut self, source: u32) {
        let Self { all, watched } = std::mem::take(self);
        all.iter().for_each(|(&(_, labels), life)| self.insert((source, labels), life));
        watched.values().for_each(|time| self.watched.entry(source).or_default().add(time));
    }
}

impl proto::Stay {
    /// An exec keeps the PID, so a stay is also of one program. These are its labels `exe` and `build_id`.
    pub fn program(exe: &str, build_id: &str) -> u32 {
        crc32fast::hash(format!("{exe}\0{build_id}").as_bytes())
    }
}

impl Parsed {
    /// The PID and the program by which a [`proto::Stay`] names these labels' process.
    pub(super) fn stayer(&self, set: &[proto::Label]) -> Option<(u32, u32)> {
        let pid = self.label(set, "pid").parse().ok()?;
        Some((pid, proto::Stay::program(&self.label(set, "exe"), &self.label(set, "build_id"))))
    }

    /// Works out [`super::Facts::lives`]. It comes before any filter, which would hide a process.
    pub fn settle_lives(&mut self) -> &mut Lives {
        let lives = self.facts.lives.take().unwrap_or_else(|| self.lives());
        self.facts.lives.insert(lives)
    }

    pub(super) fn lives(&self) -> Lives {
        let column = self.column(&EventKind::Cpu.into()).unwrap_or(self.shown);
        let mut costs = vec![None; self.label_sets.len()];
        for sample in &self.samples {
            let cost: &mut i64 = costs[sample.label_set as usize].get_or_insert_default();
            *cost = cost.saturating_add(self.values(sample)[column]);
        }
        let stays = self.facts.stays.iter().map(|it| ((it.pid, it.program), it));
        let (stays, whole): (HashMap<_, _>, _) = (stays.collect(), self.span());
        let life = |(position, cost): (usize, Option<i64>)| {
            let cost = cost?;
            let stayer = (!stays.is_empty()).then(|| self.stayer(&self.label_sets[position]));
            let stay = stayer.flatten().and_then(|it| stays.get(&it));
            let clamped = |time: i64| time.clamp(whole.start, whole.end);
            let span = stay.map_or(whole.clone(), |it| clamped(it.start)..clamped(it.end));
            let is_inside = whole.start < span.start && span.end < whole.end;
            let is_brief = is_inside && span.end - span.start < BRIEF;
            Some(((0, position as u32), Life { span, cost, is_brief }))
        };
        let all = costs.into_iter().enumerate().filter_map(life).collect();
        Lives { all, watched: [(0, self.covered())].into() }
    }
}
