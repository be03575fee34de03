//! The totals of groups and of services, before their tables.

use std::cmp::Reverse;
use std::fmt::Write;

use super::owners::{self, Service};
use super::table::{TableSize, more};
use super::units::{self, amount, change, relative_change, share};
use crate::model::text;
use crate::query::{Aggregate, Amount, Group, Totals};

/// Unless a table has no limit.
const MOST_SERVICES: usize = 6;
const MOST_SERVICES_IN_A_LINE: usize = 3;

/// What grew comes first. Outside a comparison, a large idle pool is not to put its group first.
fn rank(aggregate: &Aggregate, amount: Amount) -> impl Ord + use<> {
    let change = aggregate.judge().map(|judge| judge.change(amount.total));
    let sizes = change.map_or([amount.active[0], amount.total[0]], |it| [it.growth(), it.now]);
    (change.map(|it| it.verdict()), Reverse(sizes.map(i64::unsigned_abs)))
}

fn titles(aggregate: &Aggregate, what: &str) -> String {
    match aggregate.base {
        Some(_) => {
            format!("{:>10} {:>7} {:<7}{:>10} {:>10}  {what}\n", "change", "by", "", "base", "now")
        }
        None if aggregate.has_waits() => {
            format!("{:>10} {:>10} {:>6}  {what}\n", "active", "total", "")
        }
        None => format!("{:>10} {:>6}  {what}\n", "total", ""),
    }
}

fn line(aggregate: &Aggregate, Amount { total, active }: Amount, name: &str) -> String {
    let measure = aggregate.measure();
    if let Some(it) = aggregate.judge().map(|judge| judge.change(total)) {
        let [base, now] = [it.base, it.now].map(|value| amount(value, &measure));
        let (growth, verdict) = (change(it.growth(), &measure), <&str>::from(it.verdict()));
        return format!(
            "{growth:>10} {:>7} {verdict:<7}{base:>10} {now:>10}  {name}\n",
            relative_change(it)
        );
    }
    let active = aggregate.has_waits().then(|| format!("{:>10} ", amount(active[0], &measure)));
    let (value, share) = (amount(total[0], &measure), share(total[0], aggregate.current.total));
    format!("{}{value:>10} {share:>6}  {name}\n", active.unwrap_or_default())
}

/// A list of the groups, and then a table for each.
pub fn by_labels(
    aggregate: &Aggregate,
    totals: &Totals,
    size: TableSize,
    table: impl Fn(&Group) -> String,
) -> String {
    let (keys, key) = (aggregate.by(), aggregate.by().last().map_or("", String::as_str));
    let mut groups: Vec<_> = totals.groups.iter().collect();
    groups.sort_by_cached_key(|&(values, group)| (rank(aggregate, group.amount), values));
    let (mut list, mut details) =
        (titles(aggregate, &text::printable(&keys.join(", "))), String::new());
    for (values, group) in groups {
        let mut values: Vec<_> = values.iter().map(|value| units::label_value(value)).collect();
        if let Some((last, name)) = values.last_mut().zip(owners::name(key, group)) {
            *last += &format!(" {name}");
        }
        list += &line(aggregate, group.amount, &values.join(", "));
        list.extend(
            owners::apps(key, group)
                .iter()
                .map(|(app, part)| line(aggregate, *part, &format!("  {app}"))),
        );
        if size.rows > 0 {
            let pairs =
                keys.iter().zip(values).map(|(key, it)| format!("{}={it}", text::printable(key)));
            write!(details, "\n{}\n{}", pairs.collect::<Vec<_>>().join(", "), table(group)).ok();
        }
    }
    list + &details
}

/// Of a table of everything, the most telling first. There are none unless there are several.
pub fn services(aggregate: &Aggregate) -> Vec<Service> {
    // A pool's threads wait all the time, so its total is the same whatever holds them up.
    let totals =
        aggregate.totals.as_ref().filter(|_| !(aggregate.has_waits() && aggregate.base.is_some()));
    let all = totals.and_then(|totals| totals.groups.get(&Vec::new()));
    let mut services = all.map(owners::services).filter(|it| it.len() > 1).unwrap_or_default();
    services.sort_by_cached_key(|it| (rank(aggregate, it.amount), it.title.clone()));
    services
}

pub fn list_of_services(aggregate: &Aggregate, services: &[Service], size: TableSize) -> String {
    let size =
        TableSize { rows: if size.rows == usize::MAX { size.rows } else { MOST_SERVICES }, ..size };
    let lines = services.iter().take(size.rows).map(|it| line(aggregate, it.amount, &it.title));
    titles(aggregate, "service") + &String::from_iter(lines) + &more(services.len(), size)
}

/// For waits, whose rows name their services and need the room.
pub fn line_of_services(aggregate: &Aggregate, services: &[Service]) -> String {
    let parts = services.iter().take(MOST_SERVICES_IN_A_LINE).map(|it| {
        format!(
            "{} {}",
            it.title.split(" (").next().unwrap_or_default(),
            super::places::threads(aggregate, it.amount.active[0])
        )
    });
    let more = services
        .len()
        .checked_sub(MOST_SERVICES_IN_A_LINE + 1)
        .map(|it| format!("{} more", it + 1));
    format!("Active threads by service: {}\n", Vec::from_iter(parts.chain(more)).join(", "))
}
