//! The rows of each of the live view's tables.

use std::cmp::Reverse;

use engine::query::{Activity, Aggregate, Cost, FrameKind, Group};
use engine::view::places::{self, Section};
use engine::view::{Order, calls, table, units, wakers};
use foldhash::HashMap;

use crate::model::text;
use crate::profile::{APP, LOST, ROLE};

/// Of each role, under a place.
const CULPRITS: usize = 2;

/// The labels by which a process or a container is shown.
pub const OWNER_KEYS: [&str; 11] = [
    "pid",
    "ns_pid",
    "comm",
    APP,
    ROLE,
    "container_id",
    "namespace",
    "pod",
    "container",
    "unit",
    "cgroup",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Functions,
    Processes,
    Containers,
}

pub struct Row {
    /// The same from one second to the next, and no other row's.
    pub id: String,
    /// Safe for a terminal. A place's has two lines.
    pub name: String,
    pub kind: FrameKind,
    pub cost: Cost,
    /// The function whose callers it leads to.
    pub frame: Option<u32>,
    /// The folded threads that it stands for, or is one of.
    pub folded: Option<Activity>,
}

impl Row {
    fn plain(name: String, value: i64) -> Self {
        Self {
            id: name.clone(),
            name,
            kind: FrameKind::Native,
            cost: Cost { own: value, total: value },
            frame: None,
            folded: None,
        }
    }

    fn of_function(aggregate: &Aggregate, frame: u32, cost: Cost) -> Self {
        let (name, kind) =
            (units::function(&aggregate.frames, frame), aggregate.frames.kind(frame));
        Self { id: name.clone(), name, kind, cost, frame: Some(frame), folded: None }
    }
}

/// A row of the processes or the containers, whose samples alone are looked at.
#[derive(Clone, PartialEq)]
pub struct Scope {
    pub tab: Tab,
    pub name: String,
}

pub fn functions(aggregate: &Aggregate, group: &Group, order: Order) -> Vec<Row> {
    let ranked = table::functions(aggregate, group, Some(order)).into_iter();
    ranked.map(|(frame, cost)| Row::of_function(aggregate, frame, cost)).collect()
}

/// The callers and the callees of the function that the aggregate was asked about.
pub fn neighbours(aggregate: &Aggregate, group: &Group) -> Option<[Vec<Row>; 2]> {
    let frame = *calls::matching(aggregate, group, aggregate.options.calls()?, None).first()?;
    let row = |(frame, [total, _]): (u32, [i64; 2])| {
        Row::of_function(aggregate, frame, Cost { own: 0, total })
    };
    Some(
        calls::neighbours(aggregate, group)
            .remove(&frame)?
            .map(|rows| rows.into_iter().map(row).collect()),
    )
}

/// Those of the open activity, then each folded one with its first few. A search finds any.
pub fn places(
    aggregate: &Aggregate,
    sections: &[Section],
    open: Activity,
    is_searching: bool,
) -> Vec<Row> {
    let rows_of = |all: &[places::Row]| {
        Vec::from_iter(all.iter().flat_map(|it| with_culprits(aggregate, it, open)))
    };
    let (open, folded): (Vec<_>, Vec<_>) = sections.iter().partition(|it| it.activity == open);
    let (notable, minor) = open.first().map(|it| it.rows.split_at(it.notable)).unwrap_or_default();
    let mut rows = rows_of(notable);
    for section in folded {
        let &Section { activity, total, rows: ref all, .. } = section;
        let name = format!("▸ {}\n{}", <&str>::from(activity), places::explanation(activity));
        rows.push(Row { folded: Some(activity), ..Row::plain(name, total) });
        rows.extend(rows_of(if is_searching { all } else { &all[..section.previewed()] }));
    }
    rows.extend(rows_of(minor));
    rows
}

/// A place, and under it those who held it up.
fn with_culprits(aggregate: &Aggregate, row: &places::Row, open: Activity) -> Vec<Row> {
    let name = [places::manner, places::callers].map(|part| part(aggregate, row.place)).join("\n");
    let folded = Some(row.place.setting.activity).filter(|activity| *activity != open);
    let culprits = wakers::shown(aggregate, row, CULPRITS).into_iter().enumerate();
    let culprits = culprits.map(|(position, culprit)| {
        let [who, callers] = culprit.lines(aggregate);
        let row = Row::plain(format!("↳ {who}\n  {callers}"), culprit.value);
        Row { id: format!("{name} {position}"), folded, frame: culprit.place.function(), ..row }
    });
    let place = Row { frame: row.place.function(), folded, ..Row::plain(name.clone(), row.value) };
    [place].into_iter().chain(culprits).collect()
}

/// Of an aggregate that goes by [`OWNER_KEYS`].
pub fn owners(aggregate: &Aggregate, tab: Tab) -> Vec<Row> {
    let mut sums = HashMap::<_, i64>::default();
    for (values, group) in aggregate.totals.iter().flat_map(|totals| &totals.groups) {
        *sums.entry(owner(values, tab)).or_default() += group.counted[0];
    }
    let mut sums: Vec<_> = sums.into_iter().filter(|it| it.1 != 0).collect();
    sums.sort_by(|one, other| (Reverse(one.1), &one.0).cmp(&(Reverse(other.1), &other.0)));
    sums.into_iter().map(|(name, value)| Row::plain(name, value)).collect()
}

/// The process or the container that has these values for [`OWNER_KEYS`].
pub fn owner(values: &[String], tab: Tab) -> String {
    let get = |key: &str| {
        let (_, value) = OWNER_KEYS.iter().zip(values).find(|(own, _)| **own == key)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    };
    let Some(pid) = get("pid") else { return LOST.into() };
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
