//! Some functions' values by source line, with the lines' text where it can be found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::calls::for_each_function;
use super::table::{Order, TableSize, cell, cell_heading, functions};
use crate::model::text;
use crate::query::{Aggregate, Cost, Files, Group, Pattern, SourceLine};

/// Lines that are shown around one with samples.
const CONTEXT: i64 = 2;
const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_LINE: usize = 200;
const MOST_IN_A_PAGE: usize = 2000;

type Lines = BTreeMap<i64, [Cost; 2]>;

/// The source files of some totals.
struct Sources<'a> {
    paths: &'a Files,
    folders: &'a [PathBuf],
    /// Whether only the folders are read, and neither the path that the profile gives nor where a link leads.
    is_confined: bool,
    /// By position in `paths`.
    texts: BTreeMap<usize, Option<String>>,
}

pub fn listings(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    size: TableSize,
) -> String {
    let Some(totals) = &aggregate.totals else { return String::new() };
    let (mut sampled, mut sources) =
        (by_function(group), Sources::new(&totals.files, size.sources, false));
    for_each_function(aggregate, group, pattern, size, |frame| {
        sources.listings(aggregate, group, sampled.remove(&frame).unwrap_or_default())
    })
}

/// By frame, for the heaviest functions that have lines. Others will see a page, and a path is the
/// profiled process's own word, so text comes from `folders` alone.
pub fn for_page(aggregate: &Aggregate, folders: &[PathBuf]) -> BTreeMap<u32, String> {
    let Some((totals, group)) =
        aggregate.lines.as_ref().and_then(|it| Some((it, it.groups.values().next()?)))
    else {
        return BTreeMap::new();
    };
    let (mut sampled, mut sources) =
        (by_function(group), Sources::new(&totals.files, folders, true));
    sampled.retain(|_, files| files.values().flat_map(BTreeMap::keys).any(|&line| line != 0));
    let ranked = functions(aggregate, group, Some(Order::Total)).into_iter();
    let listings = ranked.filter_map(|(frame, _)| {
        Some((frame, sources.listings(aggregate, group, sampled.remove(&frame)?)))
    });
    listings.take(MOST_IN_A_PAGE).collect()
}

/// By frame, file and line.
fn by_function(group: &Group) -> BTreeMap<u32, BTreeMap<usize, Lines>> {
    let mut sampled = BTreeMap::<_, BTreeMap<_, Lines>>::new();
    for (&SourceLine { frame, file, line }, &costs) in &group.answers.lines {
        sampled.entry(frame).or_default().entry(file).or_default().insert(line, costs);
    }
    sampled
}

fn listing(
    aggregate: &Aggregate,
    group: &Group,
    (path, sampled): (&str, &Lines),
    content: Option<&str>,
) -> String {
    if sampled.keys().all(|&line| line == 0) {
        return "Its lines are not known: the program has no debug information for them.\n".into();
    }
    let lines: Vec<_> = content.iter().flat_map(|content| content.lines()).collect();
    let text_of = |line: i64| lines.get(usize::try_from(line).ok()?.checked_sub(1)?);
    let around = |&line: &i64| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
    let context = sampled.keys().filter(|&&line| line > 0).flat_map(around);
    let shown: BTreeSet<_> =
        context.filter(|&it| text_of(it).is_some()).chain(sampled.keys().copied()).collect();

    let [own, total] = ["self", "total"].map(|title| cell_heading(aggregate, title));
    let advice = if content.is_some() { "" } else { " (not found; give its folder with --source)" };
    let mut listing = format!("{own} {total}   line  {}{advice}\n", text::printable(path));
    let blank = " ".repeat(own.len() + 1 + total.len());
    for &line in &shown {
        if content.is_some() && shown.first() != Some(&line) && !shown.contains(&(line - 1)) {
            writeln!(listing, "{blank} {:>6}", "…").ok();
        }
        let figures = sampled.get(&line).map_or(blank.clone(), |costs| {
            let values = [costs.map(|it| it.own), costs.map(|it| it.total)];
            values.map(|it| cell(aggregate, group, it)).join(" ")
        });
        let code = text::printable(&text_of(line).unwrap_or(&"").replace('\t', "    "));
        let number = if line == 0 { "?".into() } else { line.to_string() };
        let row = format!("{figures} {number:>6}  {}", super::units::shortened(code, LONGEST_LINE));
        writeln!(listing, "{}", row.trim_end()).ok();
    }
    listing
}

impl<'a> Sources<'a> {
    fn new(paths: &'a Files, folders: &'a [PathBuf], is_confined: bool) -> Self {
        Self { paths, folders, is_confined, texts: BTreeMap::new() }
    }

    /// Of one function, for each file that it has lines in.
    fn listings(
        &mut self,
        aggregate: &Aggregate,
        group: &Group,
        files: BTreeMap<usize, Lines>,
    ) -> String {
        let listings = files.into_iter().map(|(file, lines)| {
            let path = &self.paths[file];
            if !self.texts.contains_key(&file) {
                self.texts.insert(file, self.read(Path::new(path)));
            }
            listing(aggregate, group, (path, &lines), self.texts[&file].as_deref())
        });
        listings.collect()
    }

    /// A folder may hold any tail of the path, and the longest wins. The path is the profiled
    /// process's own word, so only a plain file of a source's size is opened.
    fn read(&self, path: &Path) -> Option<String> {
        let names = path.components().rev().take_while(|it| matches!(it, Component::Normal(_)));
        let tails = names.scan(Vec::new(), |tail, name| {
            tail.insert(0, name);
            Some(PathBuf::from_iter(&*tail))
        });
        let tails: Vec<_> = tails.collect();
        let folders = Vec::from_iter(self.folders.iter().flat_map(fs::canonicalize));
        let in_folders =
            tails.iter().rev().flat_map(|tail| folders.iter().map(move |it| it.join(tail)));
        let is_source = |path: &PathBuf| {
            (!self.is_confined || folders.iter().any(|folder| path.starts_with(folder)))
                && fs::metadata(path)
                    .is_ok_and(|it| it.is_file() && (1..=LARGEST_FILE).contains(&it.len()))
        };
        let candidates = in_folders.chain((!self.is_confined).then(|| path.to_owned()));
        let bytes = candidates
            .flat_map(fs::canonicalize)
            .filter(is_source)
            .find_map(|it| fs::read(it).ok())?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Others see a page, so a link in a folder does not lead it to a file outside.
    #[test]
    fn a_page_stays_in_its_folders() {
        let root = tempfile::tempdir().unwrap();
        let (folders, paths) = ([root.path().join("source")], Files::default());
        fs::create_dir(&folders[0]).unwrap();
        fs::write(root.path().join("secret"), "outside").unwrap();
        fs::write(folders[0].join("real.c"), "inside").unwrap();
        for (link, target) in [("out.c", "../secret"), ("in.c", "real.c")] {
            std::os::unix::fs::symlink(target, folders[0].join(link)).unwrap();
        }
        let read = |path: &str, is_confined| {
            Sources::new(&paths, &folders, is_confined).read(path.as_ref())
        };
        assert_eq!([read("/a/in.c", true), read("/a/out.c", true)], [Some("inside".into()), None]);
        assert_eq!(read("/a/out.c", false), Some("outside".into()));
    }
}
