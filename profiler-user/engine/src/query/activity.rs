//! What a wait's labels say of it, and whether views lead with it.

use crate::model::{WaitKind, WaitState};
use crate::profile::proto::Label;
use crate::profile::{EVENT_LOOP, IDLE, Measure, OWN_NAME, Parsed, SERVICE_NAME, STATE, WAIT_KIND};

/// Views for people lead with the first of these, and fold the others.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Activity {
    /// Running, or held up in its work.
    #[default]
    Active,
    /// Waiting for a timer, a child or something unknown, which is mostly by design.
    Paused,
    /// With nothing to do.
    Free,
    /// Of the profiler itself.
    Nsprof,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// Of memory, and of lost samples.
    #[default]
    Unknown,
    Running,
    Waiting(WaitKind),
}

impl Activity {
    pub const ALL: [Self; 4] = [Self::Active, Self::Paused, Self::Free, Self::Nsprof];

    pub fn of(profile: &Parsed, set: &[Label]) -> Self {
        use WaitKind::{Child, Client, Other, Timer, Work};
        match State::of(profile, set) {
            _ if profile.label(set, SERVICE_NAME) == OWN_NAME => Self::Nsprof,
            State::Waiting(Client | Work) => Self::Free,
            // A stored wait without a kind may be at a lock, unless its thread never woke.
            _ if profile.label(set, WAIT_KIND).is_empty()
                && profile.label(set, IDLE).is_empty() =>
            {
                Self::Active
            }
            State::Waiting(Child | Timer | Other) if profile.label(set, EVENT_LOOP).is_empty() => {
                Self::Paused
            }
            _ => Self::Active,
        }
    }

    /// By set of labels. Only waits have any but the first.
    pub fn of_each(profile: &Parsed, measure: &Measure) -> Vec<Self> {
        match measure.has_waits() {
            true => profile.label_sets.iter().map(|set| Self::of(profile, set)).collect(),
            false => vec![Self::Active; profile.label_sets.len()],
        }
    }

    /// With none given, any is.
    #[inline]
    pub fn is_among(self, wanted: &[Self]) -> bool {
        wanted.is_empty() || wanted.contains(&self)
    }
}

impl State {
    /// A stored wait that has no kind gets the one that its state suggests.
    pub(super) fn of(profile: &Parsed, set: &[Label]) -> Self {
        let by_state = || match profile.label(set, STATE).parse().ok()? {
            WaitState::Runnable => Some(WaitKind::Cpu),
            WaitState::Uninterruptible => Some(WaitKind::Disk),
            WaitState::Sleeping => Some(WaitKind::Other),
        };
        let kind = profile.label(set, WAIT_KIND).parse().ok().or_else(by_state);
        kind.map_or(Self::Unknown, Self::Waiting)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::Running => "running",
            Self::Waiting(kind) => kind.into(),
        }
    }
}
