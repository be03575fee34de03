//! `report`'s flags, and the query that they ask for.

use std::fs;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use engine::query::{
    Activity, Aggregate, Need, Options, Pattern, Scale, Selection, Sides, StackFilter, Stepping,
    TimeRange, parse_length,
};
use engine::view::{self, Order, TableSize};

use crate::cli::agent::DEFAULT_FOLDER;
use crate::cli::output::{self, Output};
use crate::cli::record::DEFAULT_FILE;
use crate::cli::{UsageError, help, symbols, values};
use crate::model::{EVENTS, EventKind};
use crate::profile::Matcher;
use crate::reading::{Query, Source};

const WAIT: &str = EVENTS[EventKind::Wait as usize].flag;
/// The events that have waits, and those that have stalls.
const WITH_WAITS: [&str; 2] = [WAIT, "wall"];
const WITH_STALLS: [&str; 3] = [EVENTS[EventKind::Cpu as usize].flag, WAIT, "wall"];
/// On a terminal: in one table, and in each of several.
const ROWS: usize = 30;
const ROWS_OF_A_PART: usize = 10;
const VALUES_OF_A_LABEL: usize = 5;
/// What the figures take, left of the names, and what a comparison adds.
const FIGURE_COLUMNS: usize = 46;
const CHANGE_COLUMNS: usize = 8;
/// The heading, the services and the advice take these from a table's rows.
const OVERVIEW_LINES: usize = 18;
const NARROWEST_NAME: usize = 26;
/// The flags that do not go with a view of time.
const OTHER_VIEWS: [&str; 10] = [
    "callers",
    "list",
    "labels",
    "sort",
    "base",
    "base_since",
    "base_until",
    "base_where",
    "scale",
    "fail_above",
];

/// Read profiles and stores: print the time by function, merge them, or compare them
#[derive(clap::Args)]
#[command(after_long_help = help::after(help::REPORT), after_help = help::REPORT)]
pub struct Arguments {
    /// pprof files, folded stacks, agents' stores and folders; - is stdin [default: /var/lib/nsprof,
    /// or else profile.pb.gz]
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// What to show: cpu, wait, wall (cpu plus wait), memory, or a sample type of another tool's
    /// file [default: the file's own]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// From this time: RFC 3339, a local '2026-12-25 14:00', 14:00, yesterday, or a duration ago such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    since: Option<i64>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    until: Option<i64>,
    /// Keep only samples whose labels match: KEY=GLOB or KEY!=GLOB
    #[arg(long = "where", value_name = "MATCH")]
    conditions: Vec<Matcher>,
    /// Keep only the stacks that have such a function
    #[arg(long, value_name = "REGEX")]
    focus: Option<Pattern>,
    /// Drop the stacks that have such a function
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Pattern>,
    /// Group by these labels. With -n 0, print only the groups' totals
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = key)]
    by: Vec<String>,
    /// Print the callers and callees of each such function
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["list", "labels", "output"])]
    callers: Option<Pattern>,
    /// Print each such function's time by source line
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["labels", "output"])]
    list: Option<Pattern>,
    /// Look for source files in this folder: for --list, and to put their text in a page
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    pub(super) source: Vec<PathBuf>,
    /// Print the labels' keys, and their heaviest values
    #[arg(long, conflicts_with_all = ["by", "output"])]
    pub(super) labels: bool,
    /// Print the total in each step of time, and a row of bars for each group of --by [default: a step
    /// that suits the range]
    #[arg(long, value_name = "STEP", value_parser = step, conflicts_with_all = OTHER_VIEWS)]
    pub(super) over_time: Option<Option<i64>>,
    /// Print each time that a thread with work to do was held in one place for this long, such as 100ms
    #[arg(long, value_name = "DURATION", value_parser = length, conflicts_with_all = OTHER_VIEWS)]
    #[arg(conflicts_with_all = ["over_time", "by"])]
    pub(super) stalls: Option<i64>,
    /// Show who ended each wait, and which service waits for which
    #[arg(long, conflicts_with_all = OTHER_VIEWS, conflicts_with_all = ["over_time", "stalls"])]
    wakers: bool,
    /// The order of the table's functions [default: self]
    #[arg(long, value_name = "ORDER")]
    sort: Option<Order>,
    /// Show an interpreter's own native frames, which otherwise count for the script's function
    #[arg(long)]
    native: bool,
    /// Show what grew and shrank since these profiles
    #[arg(long, value_name = "FILE|DIR")]
    base: Vec<PathBuf>,
    /// Begin the base at this time. Without --base, it is taken from the same profiles
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    base_since: Option<i64>,
    /// End the base at this time
    #[arg(long, value_name = "TIME", value_parser = values::time, allow_hyphen_values = true)]
    base_until: Option<i64>,
    /// The base's own conditions, in place of those of --where
    #[arg(long, value_name = "MATCH")]
    base_where: Vec<Matcher>,
    /// How the base is scaled [default: processes for other builds, pods or hosts; none for whole runs of
    /// a command; else time]
    #[arg(long, value_name = "HOW")]
    scale: Option<Scale>,
    /// Exit 3 if the total, or one function, grew by more than this share of the base's total, and by
    /// more than sampling noise explains
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub(super) fail_above: Option<f64>,
    #[arg(short = 'n', long, value_name = "COUNT", help = format!(
        "Print this many rows in each table [default: {ROWS} on a terminal, or {ROWS_OF_A_PART} there with several tables, or the waits that fit; else all]"
    ))]
    rows: Option<usize>,
    /// Write the result here, and no table; the extension picks the format, and - is pprof on stdout
    #[arg(short, long, value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(Output::try_from))]
    pub(super) output: Vec<Output>,
    /// Look for debug files in this folder, or on this debuginfod server
    #[arg(long, value_name = "DIR|URL")]
    symbols: Vec<String>,
}

impl Arguments {
    pub(super) fn query(&self) -> Result<Query> {
        let now = i64::try_from(jiff::Timestamp::now().as_nanosecond())?;
        let selection = |range: TimeRange, conditions: &[Matcher]| Selection {
            range: range.as_of(now),
            conditions: conditions.to_vec(),
        };
        let sides = Sides::new(
            selection(checked_range(self.since, self.until, "--")?, &self.conditions),
            selection(
                checked_range(self.base_since, self.base_until, "--base-")?,
                &self.base_where,
            ),
            !self.base.is_empty(),
        );
        let has_tracks = self.output.iter().any(Output::has_tracks);
        if sides.base.is_some() && (has_tracks || self.output.iter().any(Output::is_for_compiler)) {
            let format = if has_tracks { ".firefox.json.gz" } else { ".pgo" };
            bail!(UsageError(format!(
                "a {format} file cannot hold a comparison; leave out the base"
            )));
        }
        if self.is_of_time() && !self.output.iter().all(Output::is_json) {
            bail!(UsageError("with --over-time or --stalls, -o can only be a .json file".into()));
        }
        let lacks = |events: &[&str]| {
            self.event.as_ref().is_some_and(|it| !events.contains(&&*it.trim().to_lowercase()))
        };
        if self.stalls.is_some() && lacks(&WITH_STALLS) {
            bail!(UsageError("--stalls goes by CPU samples and waits; leave out -e".into()));
        }
        if self.wakers && lacks(&WITH_WAITS) {
            bail!(UsageError("--wakers goes by waits; leave out -e".into()));
        }
        match self.paths.iter().chain(&self.base).filter(|path| *path == Path::new("-")).count() {
            0 => {}
            1 if !std::io::stdin().is_terminal() => {}
            _ => bail!(UsageError(
                "- reads one profile from stdin, which must be a pipe or a file".into()
            )),
        }
        let symbols = symbols::sources(&self.symbols)?;
        self.output.iter().try_for_each(Output::check)?;

        let open = |paths: &[PathBuf]| {
            paths.iter().map(|path| Source::open(path)).collect::<Result<Vec<_>>>()
        };
        let sources = match self.paths.as_slice() {
            [] => open(&[default_path().into()]).with_context(|| {
                format!("no FILE or DIR was given, and no agent's store is at hand, nor a {DEFAULT_FILE}")
            })?,
            paths => open(paths)?,
        };
        Ok(Query {
            sources,
            base_sources: open(&self.base)?,
            options: self.options(sides),
            symbols,
            read_limit: None,
            conceals_addresses: !self.output.is_empty(),
        })
    }

    fn is_of_time(&self) -> bool {
        self.over_time.is_some() || self.stalls.is_some()
    }

    fn options(&self, sides: Sides) -> Options {
        let mut options = output::options_for(&self.output);
        let has_table = self.fail_above.is_some()
            || (self.output.is_empty() && !self.labels && !self.is_of_time());
        let stepping =
            |step| Stepping { step, activities: vec![Activity::Active], is_heat_map: false };
        options.needs.extend(self.over_time.map(stepping).map(Need::Steps));
        options.needs.extend(self.stalls.map(Need::Stalls));
        let (calls, lines) =
            (self.callers.clone().map(Need::Calls), self.list.clone().map(Need::Lines));
        let needs =
            [has_table.then_some(Need::Table), self.labels.then_some(Need::Labels), calls, lines];
        options.needs.extend(needs.into_iter().flatten());
        Options {
            sides,
            event: self.event.clone().or(self.wakers.then(|| WAIT.into())),
            has_wakers: self.wakers,
            by: self.by.clone(),
            stack_filter: StackFilter { focus: self.focus.clone(), ignore: self.ignore.clone() },
            scale: self.scale,
            keeps_native: self.native,
            ..options
        }
    }

    /// `is_of_store` says that nobody chose what was recorded.
    pub(super) fn size(&self, aggregate: &Aggregate, is_of_store: bool) -> TableSize {
        let screen = (self.output.is_empty() && std::io::stdout().is_terminal())
            .then(|| ratatui::crossterm::terminal::size().unwrap_or((80, 24)));
        let has_question = self.callers.is_some() || self.list.is_some();
        let has_parts = !self.by.is_empty()
            || has_question
            || self.stalls.is_some()
            || aggregate.is_of_memory()
            || aggregate.base.is_some();
        let has_services = is_of_store && !has_question && !view::services(aggregate).is_empty();
        let fitting = screen.map(|(_, lines)| match has_parts {
            _ if aggregate.has_waits()
                && self.sort.is_none()
                && !has_question
                && !self.is_of_time() =>
            {
                view::places_fitting(lines.into(), self.wakers)
            }
            true => ROWS_OF_A_PART,
            false if has_services => {
                usize::from(lines).saturating_sub(OVERVIEW_LINES).clamp(ROWS_OF_A_PART / 2, ROWS)
            }
            false => ROWS,
        });
        let figures = FIGURE_COLUMNS + if aggregate.base.is_some() { CHANGE_COLUMNS } else { 0 };
        let room = |(columns, _): (u16, u16)| {
            usize::from(columns).saturating_sub(figures).max(NARROWEST_NAME)
        };
        TableSize {
            rows: self
                .rows
                .or(self.labels.then_some(VALUES_OF_A_LABEL))
                .or(fitting)
                .unwrap_or(usize::MAX),
            name_columns: screen.map_or(usize::MAX, room),
            has_callers: true,
            order: self.sort,
            has_services,
        }
    }
}

/// The agent's store, or without one what `record` has just written.
fn default_path() -> &'static str {
    let has_store = fs::read_dir(DEFAULT_FOLDER).is_ok_and(|mut files| files.next().is_some());
    if has_store || !Path::new(DEFAULT_FILE).exists() {
        return DEFAULT_FOLDER;
    }
    log::info!("reading {DEFAULT_FILE}");
    DEFAULT_FILE
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("expected a percentage, such as 5".into())
}

/// In nanoseconds.
fn length(text: &str) -> Result<i64, String> {
    let length = parse_length(text.trim()).ok().filter(|it| it.as_millis() > 0);
    let nanoseconds = length.and_then(|it| it.as_nanos().try_into().ok());
    nanoseconds.ok_or("expected a duration of at least 1ms, such as 100ms, 10s or 5m".into())
}

fn step(text: &str) -> Result<i64, String> {
    length(text).map_err(|expected| format!("{expected}; a FILE or DIR goes before this flag"))
}

fn key(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned())
        .filter(|key| !key.is_empty())
        .ok_or("expected a label's key".into())
}

fn checked_range(since: Option<i64>, until: Option<i64>, prefix: &str) -> Result<TimeRange> {
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        bail!(UsageError(format!("{prefix}since must be before {prefix}until")));
    }
    Ok(TimeRange { since, until })
}
