//! Self and total time by function.

use std::fmt::Write;

use foldhash::{HashMap, HashSet};

use crate::model::text;
use crate::profile::{Profile, proto};

const NAME_COLUMNS: usize = 100;

#[derive(Default)]
pub struct Row {
    pub name: String,
    /// Nanoseconds in the function itself, and with all that it calls.
    pub own: i64,
    pub total: i64,
}

/// The functions at a location, innermost first. One without a name goes by its module.
pub fn names_at(profile: &Profile, location: &proto::Location) -> Vec<String> {
    if location.line.is_empty() {
        let path = profile
            .mapping(location.mapping_id)
            .map_or("", |mapping| profile.string(mapping.filename));
        return vec![format!("[unknown] in {}", path.rsplit('/').next().unwrap_or(path))];
    }
    let functions = location.line.iter().filter_map(|line| profile.function(line.function_id));
    functions.map(|function| profile.string(function.name).to_owned()).collect()
}

/// The hottest first.
pub fn rows(profile: &Profile) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let mut by_name: HashMap<String, usize> = HashMap::default();
    let mut row_of = |name: String| {
        *by_name.entry(name).or_insert_with_key(|name| {
            rows.push(Row { name: name.clone(), ..Row::default() });
            rows.len() - 1
        })
    };
    let at_location: HashMap<u64, Vec<usize>> = profile
        .location
        .iter()
        .map(|location| {
            (location.id, names_at(profile, location).into_iter().map(&mut row_of).collect())
        })
        .collect();
    let mut seen = HashSet::default();
    for sample in &profile.sample {
        let time = sample.value.last().copied().unwrap_or(0);
        seen.clear();
        for &row in sample.location_id.iter().filter_map(|id| at_location.get(id)).flatten() {
            rows[row].own += if seen.is_empty() { time } else { 0 };
            rows[row].total += if seen.insert(row) { time } else { 0 };
        }
    }
    rows.sort_unstable_by(|a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name)));
    rows
}

pub fn render(rows: &[Row], whole: i64) -> String {
    let mut table = format!("{:>9} {:>6} {:>9} {:>6}  function\n", "self", "", "total", "");
    for row in rows {
        let cell = |time: i64| {
            format!(
                "{:>8.2}s {:>5.1}%",
                time as f64 / 1e9,
                100.0 * time as f64 / whole.max(1) as f64
            )
        };
        let name = text::printable(&row.name);
        let name = name
            .char_indices()
            .nth(NAME_COLUMNS)
            .map_or(name.clone(), |(end, _)| format!("{}…", &name[..end]));
        writeln!(table, "{} {}  {name}", cell(row.own), cell(row.total)).ok();
    }
    table
}
