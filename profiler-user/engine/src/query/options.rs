//! What a query asks for.

use super::moves::Moves;
use super::{Activity, Libraries, Pattern, Scale, Sides, StackFilter, Stepping};
use crate::profile::{CodeKept, Detail};

#[derive(Clone, Default)]
pub struct Options {
    pub sides: Sides,
    /// As `report -e` takes it. Without it, the first profile's default is shown.
    pub event: Option<String>,
    /// The labels that group the totals, and are the roots of stacks.
    pub by: Vec<String>,
    pub stack_filter: StackFilter,
    pub scale: Option<Scale>,
    /// The waiting threads whose functions and stacks count. With none given, all do.
    pub activities: Vec<Activity>,
    /// Whether each place has its wakers, and each stack goes on into its waker's.
    pub has_wakers: bool,
    /// Whether people see an interpreter's own frames.
    pub keeps_native: bool,
    /// For a file that programs read: each tier of a JavaScript function keeps its own name.
    pub keeps_tiers: bool,
    pub libraries: Libraries,
    pub needs: Vec<Need>,
    /// Known only after a first reading: see [`super::Aggregate::revised`].
    pub moves: Moves,
}

/// What a view is made from. An aggregate keeps nothing else.
#[derive(Clone)]
pub enum Need {
    /// Totals by function and by place.
    Table,
    /// Those too, and the callers and callees of some functions.
    Calls(Pattern),
    /// Those too, and some functions' values by source line.
    Lines(Pattern),
    Labels,
    /// The stacks that people see.
    Stacks,
    /// With every frame.
    WholeStacks,
    Tracks,
    /// The total in each step of time.
    Steps(Stepping),
    /// Those of at least this many nanoseconds: in the event, if one is given, and else on a CPU and off it.
    Stalls(i64),
    /// The merged profile. Unless it is to have every window, it has those that recorded the event.
    Pprof {
        has_every_window: bool,
    },
    /// What a page needs to answer queries of its own.
    Archive(Detail),
}

impl Need {
    /// How much of the code it goes by.
    pub fn code(&self) -> CodeKept {
        match self {
            Self::Labels | Self::Steps(_) => CodeKept::Markers,
            Self::Lines(_) | Self::Pprof { .. } => CodeKept::Lines,
            Self::Archive(detail) => detail.code,
            _ => CodeKept::Functions,
        }
    }

    /// Whether it uses the samples' times, where they are known.
    pub fn has_times(&self) -> bool {
        match self {
            Self::Tracks | Self::Steps(_) | Self::Stalls(_) | Self::Pprof { .. } => true,
            Self::Archive(detail) => detail.keeps_times,
            _ => false,
        }
    }
}

impl Options {
    pub fn has_functions(&self) -> bool {
        self.stack_filter.is_given() || self.needs.iter().any(|it| it.code() != CodeKept::Markers)
    }

    pub fn has(&self, is_it: impl Fn(&Need) -> bool) -> bool {
        self.needs.iter().any(is_it)
    }

    /// The keys of the conditions and of the groups.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.sides.conditions().map(|it| &it.key).chain(&self.by).map(String::as_str)
    }

    pub(super) fn patterns(&mut self) -> impl Iterator<Item = &mut Pattern> {
        let of_needs = self.needs.iter_mut().filter_map(|need| match need {
            Need::Calls(pattern) | Need::Lines(pattern) => Some(pattern),
            _ => None,
        });
        of_needs.chain(&mut self.stack_filter.focus).chain(&mut self.stack_filter.ignore)
    }

    /// Whether data without its samples' times is of no use.
    pub fn needs_only_times(&self) -> bool {
        let is_of_times = |need: &Need| match need {
            Need::Steps(stepping) => stepping.is_heat_map,
            need => matches!(need, Need::Stalls(_)),
        };
        !self.needs.is_empty() && self.needs.iter().all(is_of_times)
    }

    pub fn calls(&self) -> Option<&Pattern> {
        self.needs.iter().find_map(|it| if let Need::Calls(it) = it { Some(it) } else { None })
    }

    pub fn lines(&self) -> Option<&Pattern> {
        self.needs.iter().find_map(|it| if let Need::Lines(it) = it { Some(it) } else { None })
    }
}
