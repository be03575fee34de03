//! What the web page draws, as JSON. `page/dataset.js` has the same types.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::names::fit_all;
use super::{places, resident, source};
use crate::profile::{FLEETING_LABELS, Measure, Resident};
use crate::query::{Activity, Aggregate, FrameKind, Scale, Scaling, Side, StackTable, name_of};

/// About what the table has room for.
const NAME_COLUMNS: usize = 56;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Dataset<'a> {
    measure: &'a Measure,
    /// What is shown and what could be, as `-e` has them.
    event: &'a str,
    events: Vec<&'a str>,
    /// By frame.
    names: Vec<&'a str>,
    kinds: Vec<FrameKind>,
    /// By frame, for the names that are too long for a row.
    folded: BTreeMap<usize, String>,
    tree: Tree,
    label_sets: Vec<&'a [(String, String)]>,
    places: Vec<Place<'a>>,
    residents: Vec<&'a Resident>,
    slices: Vec<Slice>,
    has_base: bool,
    /// What the base is multiplied by, unless that goes by the time of the range in view.
    base_factor: Option<f64>,
    /// For each side: milliseconds without the gaps that slices may span.
    covered: [f64; 2],
    /// Stretches of the current side's time that no profile covers.
    gaps: Vec<[f64; 2]>,
    /// For each side, what one sample stands for.
    sample_weights: [f64; 2],
    /// By frame, as `report --list` prints them.
    listings: BTreeMap<u32, String>,
    /// The labels that the samples had, and that are not here. One that ends in a dot is a beginning.
    omitted_labels: &'a [&'a str],
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Place<'a> {
    activity: Activity,
    state: &'a str,
    manner: String,
    callers: String,
    /// The frame of the program's nearest function.
    own: Option<u32>,
    rank: u8,
}

/// Every prefix of every stack, each before its extensions. The first is the empty one.
#[derive(Serialize)]
struct Tree {
    depths: Vec<u32>,
    frames: Vec<u32>,
    /// The node at which each stack ends, in order.
    stacks: Vec<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Slice {
    /// Milliseconds since 1970.
    start: f64,
    end: f64,
    is_base: bool,
    /// Three numbers for each: a stack, a set of labels, a value.
    rows: Vec<i64>,
    /// For each row, if the dataset has places.
    places: Vec<u32>,
}

pub fn write_dataset(
    aggregate: &Aggregate,
    sources: &[PathBuf],
    output: impl Write,
) -> io::Result<()> {
    let (measure, has_places) = (aggregate.measure(), aggregate.has_places());
    let stack_table = aggregate.stack_table.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    let (names, kinds): (Vec<_>, Vec<_>) = aggregate.frames.iter().unzip();
    let (tree, positions) = tree(stack_table, &names);
    let milliseconds = |nanoseconds: i64| nanoseconds as f64 / 1e6;
    let slices = [Side::Current, Side::Base].into_iter().flat_map(|side| {
        let positions = &positions;
        stack_table.slices(side).map(move |slice| {
            let row = |(&(set, stack, place), &value): (&(u32, u32, u32), _)| {
                ([positions[stack as usize], set.into(), value], place)
            };
            let mut rows: Vec<_> = slice.values.iter().map(row).collect();
            rows.sort_unstable();
            Slice {
                start: milliseconds(slice.span.start),
                end: milliseconds(slice.span.end),
                is_base: side == Side::Base,
                rows: rows.iter().flat_map(|&(row, _)| row).collect(),
                places: rows.iter().filter(|_| has_places).map(|&(_, place)| place).collect(),
            }
        })
    });
    // A view without stacks has no use for the names in them.
    let mut used = vec![""; names.len()];
    tree.frames.iter().skip(1).for_each(|&frame| used[frame as usize] = names[frame as usize]);
    let places = aggregate.places.all.iter().map(|place| Place {
        activity: place.activity,
        state: place.state.name(),
        manner: places::manner(aggregate, place),
        callers: places::callers(aggregate, place),
        own: place.own,
        rank: place.rank(&aggregate.frames),
    });
    let remarks =
        [aggregate.note_on_windows(), places::note_on_goroutines(aggregate).map(Into::into)];
    let dataset = Dataset {
        measure: &measure,
        event: name_of(&measure),
        events: aggregate.choice.events(),
        places: places.collect(),
        residents: resident::by_growth(aggregate),
        slices: slices.collect(),
        folded: folded(&used),
        names: used,
        kinds,
        tree,
        label_sets: stack_table.label_sets.iter().map(Vec::as_slice).collect(),
        has_base: aggregate.base.is_some(),
        base_factor: Some(aggregate.scaling())
            .filter(|it| it.0 != Scaling::Asked(Scale::Time))
            .map(|it| it.1),
        covered: [Some(&aggregate.current), aggregate.base.as_ref()]
            .map(|coverage| milliseconds(coverage.map_or(0, |coverage| coverage.covered()))),
        gaps: aggregate
            .current
            .gaps()
            .iter()
            .map(|it| [it.start, it.end].map(milliseconds))
            .collect(),
        sample_weights: [Some(&aggregate.current), aggregate.base.as_ref()]
            .map(|coverage| coverage.map_or(0.0, |coverage| coverage.sample_weight())),
        listings: source::for_page(aggregate, sources),
        omitted_labels: if aggregate.is_summarised { &FLEETING_LABELS } else { &[] },
        notes: aggregate.notes.iter().cloned().chain(remarks.into_iter().flatten()).collect(),
    };
    Ok(serde_json::to_writer(output, &dataset)?)
}

fn folded(names: &[&str]) -> BTreeMap<usize, String> {
    let long = || names.iter().enumerate().filter(|(_, name)| name.len() > NAME_COLUMNS);
    let fitted = fit_all(long().map(|(_, &name)| name.to_owned()), NAME_COLUMNS);
    long().map(|(frame, _)| frame).zip(fitted).collect()
}

/// Also returns each stack's position in the tree's list. Siblings go by name, so that a frame stays put as the range changes.
fn tree(stack_table: &StackTable, names: &[&str]) -> (Tree, Vec<i64>) {
    let mut by_name: Vec<_> = (0..names.len()).collect();
    by_name.sort_by_key(|&frame| names[frame]);
    let mut ranks = vec![0; names.len()];
    by_name.into_iter().enumerate().for_each(|(rank, frame)| ranks[frame] = rank);
    let ranked =
        |stack: usize| stack_table.stacks[stack].iter().map(|&frame| ranks[frame as usize]);
    let mut order: Vec<_> = (0..stack_table.stacks.len()).collect();
    order.sort_unstable_by(|&one, &other| ranked(one).cmp(ranked(other)));

    let mut tree = Tree { depths: vec![0], frames: vec![0], stacks: Vec::new() };
    let (mut positions, mut last) = (vec![0; order.len()], &[][..]);
    for position in order {
        let stack = &*stack_table.stacks[position];
        let shared = stack.iter().zip(last).take_while(|(one, other)| one == other).count();
        tree.depths.extend(shared as u32 + 1..=stack.len() as u32);
        tree.frames.extend(&stack[shared..]);
        (positions[position], last) = (tree.stacks.len() as i64, stack);
        tree.stacks.push(tree.frames.len() - 1);
    }
    (tree, positions)
}
