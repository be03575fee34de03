//! `nsprof report`.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};

use super::agent::DEFAULT_FOLDER;
use super::output::{self, Contents, Output};
use super::sudo_user::SudoUser;
use super::{UsageError, say, symbols, values};
use crate::model::{EventKind, text};
use crate::profile::Matcher;
use crate::query::{Aggregate, AggregateOptions, Query, Selection, Source, TimeRange, name_of};
use crate::view::{self, TableSize};

/// On a terminal: in one table, and in each of several.
const ROWS: usize = 30;
const ROWS_OF_A_PART: usize = 10;
/// What the figures take, left of the names.
const FIGURE_COLUMNS: usize = 46;

/// Read profiles and stores: print the time by function, merge them, or compare them
#[derive(clap::Args)]
pub struct Arguments {
    /// pprof files, agents' stores and folders of either; - is stdin [default: /var/lib/nsprof]
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// What to show: cpu, wait, wall (cpu plus wait), memory, or a sample type of another tool's
    /// file [default: the file's own]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// From this time: RFC 3339, a local '2026-12-25 14:00', or a duration ago such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    since: Option<i64>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    until: Option<i64>,
    /// Keep only samples whose labels match: KEY=GLOB or KEY!=GLOB
    #[arg(long = "where", value_name = "MATCH")]
    conditions: Vec<Matcher>,
    /// Group by this label
    #[arg(long, value_name = "KEY")]
    by: Option<String>,
    /// Show what grew and shrank since these profiles
    #[arg(long, value_name = "FILE|DIR")]
    base: Vec<PathBuf>,
    /// Begin the base at this time. Without --base, it is taken from the same profiles
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    base_since: Option<i64>,
    /// End the base at this time
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    base_until: Option<i64>,
    #[arg(short = 'n', long, value_name = "COUNT", help = format!(
        "Print this many rows in each table [default: {ROWS} on a terminal, or {ROWS_OF_A_PART} there with --by, a base or memory, or the waits that fit; else all]"
    ))]
    rows: Option<usize>,
    /// Write the result here, and no table; the extension picks the format, and - is pprof on stdout
    #[arg(short, long, value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(Output::try_from))]
    output: Vec<Output>,
    /// Look for debug files in this folder, or on this debuginfod server
    #[arg(long, value_name = "DIR|URL")]
    symbols: Vec<String>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let query = arguments.query()?;
    let mut aggregate = query.answer().await?;
    aggregate.notes.iter().for_each(|note| log::warn!("{note}; passed over"));
    explain_event(&aggregate)?;
    explain_gaps(&aggregate, &query)?;
    let heading = view::heading(&aggregate);
    if arguments.output.is_empty() {
        print(&format!("{heading}\n{}", view::tables(&aggregate, arguments.size(&aggregate))))?;
        return Ok(ExitCode::SUCCESS);
    }
    let is_for_compiler = arguments.output.iter().any(Output::is_for_compiler);
    ensure!(
        !is_for_compiler || aggregate.choice.events().contains(&EventKind::Cpu.info().flag),
        "a .pgo file needs CPU profiles"
    );
    say(&heading);
    let profile = aggregate.take_profile()?.unwrap_or_default();
    let contents =
        Contents { profile: &profile, aggregate: &aggregate, by: arguments.by.as_deref() };
    let owner = SudoUser::from_environment();
    Ok(ExitCode::from(u8::from(!output::write_all(&arguments.output, &contents, owner.as_ref()))))
}

impl Arguments {
    fn query(&self) -> Result<Query> {
        let range = checked_range(self.since, self.until, "--")?;
        let base_range = checked_range(self.base_since, self.base_until, "--base-")?;
        let has_base = !self.base.is_empty() || base_range.is_bounded();
        if has_base && self.output.iter().any(Output::is_for_compiler) {
            bail!(UsageError("a .pgo file cannot hold a comparison; leave out the base".into()));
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
            [] => open(&[DEFAULT_FOLDER.into()])
                .context("no FILE or DIR was given, and no agent's store is at hand")?,
            paths => open(paths)?,
        };
        let base = if self.base.is_empty() { sources.clone() } else { open(&self.base)? };
        let options = output::aggregate_options(&self.output, self.by.as_deref());
        Ok(Query {
            current: Selection { sources, range },
            base: has_base.then_some(Selection { sources: base, range: base_range }),
            conditions: self.conditions.clone(),
            options: AggregateOptions {
                event: self.event.clone(),
                totals: self.output.is_empty(),
                by: self.by.clone(),
                ..options
            },
            symbols,
            read_limit: None,
            conceals_addresses: false,
        })
    }

    fn size(&self, aggregate: &Aggregate) -> TableSize {
        let screen = (std::io::stdout().is_terminal())
            .then(|| ratatui::crossterm::terminal::size().unwrap_or((80, 24)));
        let columns = screen.map(|(columns, _)| columns);
        let has_parts = self.by.is_some()
            || aggregate.is_of_memory()
            || !self.base.is_empty()
            || self.base_since.or(self.base_until).is_some();
        let fitting = screen.map(|(_, lines)| match has_parts {
            _ if aggregate.has_waits() => view::places_fitting(lines.into()),
            true => ROWS_OF_A_PART,
            false => ROWS,
        });
        TableSize {
            rows: self.rows.or(fitting).unwrap_or(usize::MAX),
            name_columns: columns
                .map_or(usize::MAX, |it| usize::from(it).saturating_sub(FIGURE_COLUMNS).max(34)),
            has_callers: true,
        }
    }
}

fn checked_range(since: Option<i64>, until: Option<i64>, prefix: &str) -> Result<TimeRange> {
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        bail!(UsageError(format!("{prefix}since must be before {prefix}until")));
    }
    Ok(TimeRange { since, until })
}

/// Says what else the profiles have, and fails if that is all they have.
fn explain_event(aggregate: &Aggregate) -> Result<()> {
    let (measure, others) = (aggregate.measure(), aggregate.choice.others());
    let name = text::printable(name_of(&measure));
    for (side, place) in [(Some(&aggregate.current), ""), (aggregate.base.as_ref(), " of the base")]
    {
        if side.is_some_and(|side| side.profiles == 0 && side.without_event > 0) {
            let events = name.replace("wall", "cpu,wait");
            bail!("the profiles{place} have no {name}, only {others}; record with -e {events}");
        }
    }
    aggregate.note_on_windows().inspect(|note| log::warn!("{note}"));
    match &aggregate.empty_default {
        Some(default) => {
            let default = text::printable(name_of(default));
            log::warn!("{default} is all zero, so this is {name}; -e also takes {others}");
        }
        None if aggregate.choice.is_default() && aggregate.choice.events().len() > 1 => {
            log::info!("this is {name}; -e also takes {others}");
        }
        None => {}
    }
    Ok(())
}

/// Says why a result is empty, or less than it seems.
fn explain_gaps(aggregate: &Aggregate, query: &Query) -> Result<()> {
    let sides = [(&aggregate.current, &query.current, "")].into_iter();
    let base = aggregate
        .base
        .iter()
        .zip(&query.base)
        .map(|(coverage, base)| (coverage, base, " in the base"));
    for (coverage, selection, place) in sides.chain(base) {
        let names: Vec<_> = selection.sources.iter().map(Source::shown).collect();
        ensure!(coverage.listed > 0, "there are no profiles in {}", names.join(", "));
        match &coverage.available {
            Some(span) if coverage.profiles == 0 => log::warn!(
                "no samples{place}: no profile is of that time; they run from {}",
                view::span(span)
            ),
            _ if coverage.total != 0 => {}
            _ if coverage.filtered != 0 => log::warn!("no samples{place}: --where matched none"),
            _ if aggregate.choice.events().len() > 1 => {
                log::warn!("no samples{place}: the profiles have none of this event");
            }
            _ => log::warn!("no samples{place}: the profiles are empty"),
        }
        if coverage.filtered_lost != 0 {
            let measure = aggregate.measure();
            let (lost, what) =
                (view::amount(coverage.filtered_lost, &measure), view::title(&measure));
            log::warn!(
                "{lost} of {what}{place} was lost with its labels, and some of it may match --where"
            );
        }
    }
    Ok(())
}

/// A reader such as `head` may leave early.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
