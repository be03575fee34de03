//! What is known of each place's waits besides their sum: how many, how long, and who else had a part.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::located::Located;
use super::places::{Places, Setting};
use super::{Activity, Frames, Place, Shown, State};
use crate::model::{EventKind, WaitKind};
use crate::profile::{DEADLOCKED_WITH, Moment, Parsed, SERVICE_NAME, SUSPECTED};

/// Past this many, further ones go without their threads' names and numbers. It also bounds unended waits.
const MOST_PARTIES: usize = 1 << 16;
/// In nanoseconds. One window's waits that go on were all listed within this time.
const ONE_LISTING: i64 = 500_000_000;
/// Of the waits that hold an event loop: how long one is to be noted, and how many of the last are.
pub const LONG_HOLD: i64 = 50_000_000;
const NOTED_HOLDS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Holder,
    Waker,
}

/// A thread or a device that had a part in some waits.
#[derive(PartialEq, Eq, Hash)]
pub struct Party {
    pub place: Place,
    pub thread: Thread,
    pub is_suspected: bool,
}

/// Each is empty if it is not known.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub pid: String,
    pub tid: String,
    pub name: String,
    pub deadlocked_with: String,
}

/// One place's waits.
#[derive(Clone, Default)]
pub struct Waits {
    /// By position in [`HoldUps::parties`].
    pub parties: HashMap<(Role, u32), i64>,
    /// The rest are of the part of its time that has samples' times.
    pub timed: i64,
    pub ended: f64,
    pub longest: i64,
    /// When some were last seen to go on, how many, and when the first of those began.
    going_on: (i64, u32, i64),
    /// How many held an event loop for long, and the starts of the last of them.
    pub long_holds: f64,
    pub holds: Vec<i64>,
}

/// Of the current side.
#[derive(Default)]
pub struct HoldUps {
    pub parties: IndexSet<Party, RandomState>,
    /// By service: its CPU time, and its last quota in millicores.
    pub cpu: BTreeMap<String, i64>,
    pub quotas: BTreeMap<String, u64>,
    /// By thread and place, the parts of a wait that had no waker or no holder since it had not ended.
    unended: HashMap<(u32, u32), [i64; 2]>,
}

impl Waits {
    /// How many were still going on near this time, and when the first of them began.
    pub fn unended(&self, end: i64) -> Option<(u32, i64)> {
        let (seen, count, since) = self.going_on;
        (count > 0 && seen.saturating_add(4 * ONE_LISTING) >= end).then_some((count, since))
    }

    pub fn add(&mut self, other: &Self) {
        for (&party, &value) in &other.parties {
            add_to(self.parties.entry(party).or_default(), value);
        }
        add_to(&mut self.timed, other.timed);
        (self.ended, self.longest) = (self.ended + other.ended, self.longest.max(other.longest));
        self.note_going_on(other.going_on);
        self.long_holds += other.long_holds;
        self.holds.extend(&other.holds);
        self.holds.sort_unstable();
        self.holds.drain(..self.holds.len().saturating_sub(NOTED_HOLDS));
    }

    fn count(&mut self, moment: &Moment, holds_event_loop: bool) {
        let length = moment.length.cast_signed();
        let start = moment.time.saturating_sub(length);
        add_to(&mut self.timed, moment.weight.cast_signed());
        (self.ended, self.longest) = (self.ended + moment.ended_waits(), self.longest.max(length));
        if moment.follows {
            self.note_going_on((moment.time, 1, start));
        } else if holds_event_loop && length >= LONG_HOLD {
            self.holds.push(start);
            self.long_holds += moment.ended_waits();
        }
    }

    fn note_going_on(&mut self, new @ (time, added, start): (i64, u32, i64)) {
        let (seen, count, since) = self.going_on;
        if time > seen.saturating_add(ONE_LISTING) {
            self.going_on = new;
        } else if added > 0 && time >= seen.saturating_sub(ONE_LISTING) {
            self.going_on = (seen, count.saturating_add(added), since.min(start));
        }
    }
}

impl HoldUps {
    /// Takes what the profile says of the CPUs that its threads waited for.
    pub(super) fn note_cpus(&mut self, profile: &Parsed) {
        if let Some(column) = profile.column(&EventKind::Cpu.into()) {
            let mut sums = vec![0; profile.label_sets.len()];
            for sample in &profile.samples {
                add_to(&mut sums[sample.label_set as usize], profile.values(sample)[column]);
            }
            for (set, sum) in profile.label_sets.iter().zip(sums).filter(|it| it.1 > 0) {
                add_to(self.cpu.entry(profile.label(set, SERVICE_NAME)).or_default(), sum);
            }
        }
        for (labels, service) in profile.facts.vitals.services() {
            if service.figures.millicores > 0 {
                self.quotas.insert(labels.get(SERVICE_NAME).into(), service.figures.millicores);
            }
        }
    }

    /// Gives the waits of one profile by group and place. `groups` has each set of labels' group.
    /// Unless all wakers are wanted, only a lock's are kept.
    pub(super) fn find(
        &mut self,
        code @ (profile, ..): (&Parsed, &Located, &Frames),
        (samples, groups): (&[Shown], &[usize]),
        places: &Places,
        has_all_wakers: bool,
    ) -> HashMap<(usize, u32), Waits> {
        let (mut found, mut known) = (HashMap::<_, Waits>::default(), HashMap::default());
        let mut rows = vec![None; profile.rows()];
        for &Shown { sample, value, place, .. } in samples {
            let key = (groups[sample.label_set as usize], place);
            let is_wanted = has_all_wakers || places.all[place as usize].is_for(WaitKind::Lock);
            let numbers =
                [(Role::Waker, sample.parties.waker), (Role::Holder, sample.parties.holder)];
            let parties = numbers.map(|(role, number)| {
                (is_wanted && number != 0).then_some(())?;
                let party =
                    known.entry((role, number)).or_insert_with(|| self.intern(code, role, number));
                add_to(
                    found.entry(key).or_default().parties.entry((role, *party)).or_default(),
                    value,
                );
                Some((role, *party))
            });
            rows[sample.row as usize] = Some((key, is_wanted.then_some(parties)));
        }
        for moment in profile.moments.iter().flatten().filter(|it| it.event == EventKind::Wait) {
            let Some((key @ (_, place), parties)) = rows[moment.sample as usize] else { continue };
            let waits = found.entry(key).or_default();
            waits.count(moment, places.all[place as usize].setting.holds_event_loop);
            if let Some(parties) = parties {
                self.join_parts(waits, (moment, place), parties);
            }
        }
        found
    }

    /// Gives a wait's earlier parts, which are in earlier profiles, to the parties of its last.
    fn join_parts(
        &mut self,
        waits: &mut Waits,
        (moment, place): (&Moment, u32),
        parties: [Option<(Role, u32)>; 2],
    ) {
        let before = moment.length.saturating_sub(moment.weight).cast_signed();
        if before == 0 && !moment.follows {
            return;
        }
        // Those of another wait, whose end was not seen, are no longer than this one's own.
        let mut earlier = self
            .unended
            .remove(&(moment.thread, place))
            .unwrap_or_default()
            .map(|it| it.min(before));
        for (earlier, party) in earlier.iter_mut().zip(parties) {
            match party {
                Some(party) => {
                    add_to(waits.parties.entry(party).or_default(), std::mem::take(earlier))
                }
                None => add_to(earlier, moment.weight.cast_signed()),
            }
        }
        if moment.follows && self.unended.len() < MOST_PARTIES {
            self.unended.insert((moment.thread, place), earlier);
        }
    }

    fn intern(
        &mut self,
        (profile, located, frames): (&Parsed, &Located, &Frames),
        role: Role,
        number: u32,
    ) -> u32 {
        let (labels, stack) = profile.party(number).unwrap_or_default();
        let label = |key| profile.label(labels, key);
        let mut setting = Setting::of(profile, labels, Activity::Active);
        if role == Role::Holder && setting.state == State::Unknown {
            setting.state = State::Running;
        }
        let place = Place::with_callers(&Vec::from_iter(located.stack(stack)), frames);
        let [pid, tid, name, deadlocked_with] =
            ["pid", "tid", "thread", DEADLOCKED_WITH].map(label);
        let mut party = Party {
            place: place.in_setting(setting),
            thread: Thread { pid, tid, name, deadlocked_with },
            is_suspected: !label(SUSPECTED).is_empty(),
        };
        if self.parties.len() >= MOST_PARTIES && !self.parties.contains(&party) {
            party.thread = Thread::default();
        }
        self.parties.insert_full(party).0 as u32
    }
}

fn add_to(sum: &mut i64, value: i64) {
    *sum = sum.saturating_add(value);
}
