//! The rows of each of the live view's tables.

use foldhash::{HashMap, HashSet};

use crate::model::text;
use crate::profile::{APP, ROLE};
use crate::query::{Activity, Aggregate, Cost, CostCounter, FrameKind, Place, StackTable};
use crate::view::places::{self, Section};
use crate::view::units;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Functions,
    Processes,
    Containers,
}

pub struct Row {
    /// Safe for a terminal, and the same from one second to the next. A place's has two lines.
    pub name: String,
    pub kind: FrameKind,
    pub cost: Cost,
    /// Of a place: the function whose callers it leads to.
    pub function: Option<String>,
    /// The folded threads that it stands for, or is one of.
    pub folded: Option<Activity>,
}

impl Row {
    fn new(name: String, kind: FrameKind, cost: Cost) -> Self {
        Self { name, kind, cost, function: None, folded: None }
    }

    fn plain(name: String, value: i64) -> Self {
        Self::new(name, FrameKind::Native, Cost { own: value, total: value })
    }
}

/// A row of the processes or the containers, whose samples alone are looked at.
#[derive(Clone)]
pub struct Scope {
    pub tab: Tab,
    pub name: String,
}

/// The samples in a scope.
pub struct Samples<'a> {
    aggregate: &'a Aggregate,
    /// A set of labels, frames from the root, and a value.
    stacks: Vec<(usize, &'a [u32], i64)>,
    /// Of all activities, where `stacks` has only the open one.
    pub sections: Vec<Section<'a>>,
    pub open: Activity,
}

impl<'a> Samples<'a> {
    pub fn of(aggregate: &'a Aggregate, scopes: &[Scope], open: Option<Activity>) -> Self {
        let in_table = |stack_table: &'a StackTable| {
            let is_inside =
                |set: &Vec<_>| scopes.iter().all(|scope| owner(set, scope.tab) == scope.name);
            let inside: Vec<_> = stack_table.label_sets.iter().map(is_inside).collect();
            let sums =
                stack_table.sums().into_iter().filter(move |&((set, ..), _)| inside[set as usize]);
            sums.map(|((set, stack, place), [value, _])| {
                (place, (set as usize, &*stack_table.stacks[stack as usize], value))
            })
        };
        let samples: Vec<_> = aggregate.stack_table.iter().flat_map(in_table).collect();
        let mut values = HashMap::<u32, [i64; 2]>::default();
        for &(place, (.., value)) in samples.iter().filter(|_| aggregate.has_places()) {
            values.entry(place).or_default()[0] += value;
        }
        let sections = places::sections(aggregate, &values);
        let open = open.unwrap_or_else(|| places::leading(&sections));
        let is_open = |place: u32| {
            aggregate.places.all.get_index(place as usize).is_none_or(|it| it.activity == open)
        };
        let stacks =
            samples.into_iter().filter(|&(place, _)| is_open(place)).map(|it| it.1).collect();
        Self { aggregate, stacks, sections, open }
    }

    /// Those of the open activity, then each folded one with its first few. A search finds any.
    pub fn places(&self, is_searching: bool) -> Vec<Row> {
        let aggregate = self.aggregate;
        let (open, folded): (Vec<_>, Vec<_>) =
            self.sections.iter().partition(|section| section.activity == self.open);
        let row = |&(place, [value, _]): &(&Place, [i64; 2])| {
            let name = [places::manner, places::callers].map(|part| part(aggregate, place));
            Row {
                function: place
                    .own
                    .or(place.frames.first().copied())
                    .map(|it| units::function(&aggregate.frames, it)),
                folded: Some(place.activity).filter(|activity| *activity != self.open),
                ..Row::plain(name.join("\n"), value)
            }
        };
        let mut rows: Vec<_> = open.iter().flat_map(|section| &section.rows).map(row).collect();
        let minor = rows.split_off(open.first().map_or(0, |section| section.notable));
        for &Section { activity, total: [total, _], rows: ref all, notable } in folded {
            let name = format!("▸ {}\n{}", places::title(activity), places::explanation(activity));
            rows.push(Row { folded: Some(activity), ..Row::plain(name, total) });
            let shown = if is_searching { all.len() } else { notable.min(places::PREVIEWED) };
            rows.extend(all[..shown].iter().map(row));
        }
        rows.extend(minor);
        rows
    }

    pub fn pids(&self) -> HashSet<u32> {
        let sets: HashSet<_> = self.stacks.iter().map(|&(set, ..)| set).collect();
        let tables = self.aggregate.stack_table.iter();
        let labels = tables.flat_map(|table| sets.iter().flat_map(|&set| &table.label_sets[set]));
        labels.filter(|(key, _)| key == "pid").filter_map(|(_, pid)| pid.parse().ok()).collect()
    }

    pub fn total(&self) -> i64 {
        self.stacks.iter().map(|&(.., value)| value).sum()
    }

    pub fn rows(&self, tab: Tab) -> Vec<Row> {
        if tab == Tab::Functions {
            return self.tally(|stack| stack.iter().rev().copied().collect());
        }
        let sets =
            self.aggregate.stack_table.iter().flat_map(|stack_table| &stack_table.label_sets);
        let owners: Vec<_> = sets.map(|set| owner(set, tab)).collect();
        let mut values = HashMap::<&str, i64>::default();
        self.stacks
            .iter()
            .for_each(|&(set, _, value)| *values.entry(&owners[set]).or_default() += value);
        values.into_iter().map(|(name, value)| Row::plain(name.to_owned(), value)).collect()
    }

    /// The functions that call this one, and those that it calls, with the value of those calls.
    pub fn neighbours(&self, name: &str) -> [Vec<Row>; 2] {
        let frames = &self.aggregate.frames;
        let is_it: Vec<_> =
            (0..frames.len() as u32).map(|it| units::function(frames, it) == name).collect();
        [(1, 0), (0, 1)].map(|(this, other)| {
            self.tally(|stack| {
                let calls = stack.windows(2).filter(|call| is_it[call[this] as usize]);
                calls.map(|call| call[other]).collect()
            })
        })
    }

    /// Each frame that `pick` gives counts once for a sample, and the first gets its self value.
    fn tally(&self, pick: impl Fn(&[u32]) -> Vec<u32>) -> Vec<Row> {
        let (frames, mut costs) = (&self.aggregate.frames, CostCounter::default());
        costs.reserve(frames.len());
        self.stacks.iter().for_each(|&(_, stack, value)| costs.add(pick(stack).into_iter(), value));
        let row = |(it, cost)| Row::new(units::function(frames, it), frames.kind(it), cost);
        costs.drain().filter(|(_, cost)| cost.total != 0).map(row).collect()
    }
}

/// The process or the container that has these labels.
fn owner(labels: &[(String, String)], tab: Tab) -> String {
    let get =
        |key: &str| labels.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
    let Some(pid) = get("pid") else { return crate::profile::LOST.into() };
    let short_id = get("container_id").map(|id| id.get(..12).unwrap_or(id));
    let in_pod = get("pod").map(|pod| {
        [get("namespace"), Some(pod), get("container")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/")
    });
    let container = in_pod.as_deref().or(short_id);
    let name = match (tab, container) {
        (Tab::Containers, Some(container)) => container.to_owned(),
        (Tab::Containers, None) => {
            format!("(host) {}", get("unit").or(get("cgroup")).unwrap_or(""))
        }
        _ => {
            let inner =
                get("ns_pid").filter(|inner| *inner != pid).map(|it| format!("PID {it} inside"));
            let details = [get(APP), get(ROLE), inner.as_deref(), container];
            let details: Vec<_> = details.into_iter().flatten().collect();
            format!("{pid:>7} {:<16} {}", get("comm").unwrap_or(""), details.join(" "))
        }
    };
    text::printable(name.trim_end())
}
