//! The rows of each of the live view's tables.

use foldhash::HashMap;

use crate::model::text;
use crate::query::{Aggregate, Cost, CostCounter, FrameKind, StackTable};
use crate::view::units;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Functions,
    Processes,
    Containers,
}

pub struct Row {
    /// Safe for a terminal, and the same from one second to the next.
    pub name: String,
    pub kind: FrameKind,
    pub cost: Cost,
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
}

impl<'a> Samples<'a> {
    pub fn of(aggregate: &'a Aggregate, scopes: &[Scope]) -> Self {
        let in_table = |stack_table: &'a StackTable| {
            let is_inside =
                |set: &Vec<_>| scopes.iter().all(|scope| owner(set, scope.tab) == scope.name);
            let inside: Vec<_> = stack_table.label_sets.iter().map(is_inside).collect();
            let sums =
                stack_table.sums().into_iter().filter(move |&((set, _), _)| inside[set as usize]);
            sums.map(|((set, stack), [value, _])| {
                (set as usize, &*stack_table.stacks[stack as usize], value)
            })
        };
        Self { aggregate, stacks: aggregate.stack_table.iter().flat_map(in_table).collect() }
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
        let row = |(name, value): (&str, _)| Row {
            name: name.to_owned(),
            kind: FrameKind::Native,
            cost: Cost { own: value, total: value },
        };
        values.into_iter().map(row).collect()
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
        let row =
            |(it, cost)| Row { name: units::function(frames, it), kind: frames.kind(it), cost };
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
            let details: Vec<_> = inner.as_deref().into_iter().chain(container).collect();
            format!("{pid:>7} {:<16} {}", get("comm").unwrap_or(""), details.join(" "))
        }
    };
    text::printable(name.trim_end())
}
