//! What the web page can ask about the store, and how a query process answers it.

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::model::{limits, text};
use crate::profile::Matcher;
use crate::query::{
    AggregateOptions, Detail, LabelsKept, Pattern, Query, Scale, Selection, Source, TimeRange,
    event_names,
};
use crate::session::SymbolSources;
use crate::view;

/// It brings a query process its [`Parameters`], since any user can read a command line.
pub const PARAMETERS_VARIABLE: &str = "NSPROF_QUERY";
/// How much of the store's profiles one query reads, besides summaries. It takes some seconds.
const MOST_BYTES: u64 = 128 << 20;
const MOST_CONDITIONS: usize = 32;
const LONGEST_CONDITION: usize = 4096;

#[derive(Clone, clap::Args)]
pub struct QueryConfig {
    pub store: PathBuf,
    /// Folders of debug files.
    pub symbols: Vec<PathBuf>,
    /// The only folders from which source text is shown.
    #[arg(long)]
    pub source: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum WebQuery {
    /// Values by labels, slice by slice.
    Timeline,
    Stacks,
    Pprof,
}

/// A URL's query. Times are milliseconds since 1970.
#[derive(Clone, Default)]
pub struct Parameters {
    range: TimeRange,
    base: TimeRange,
    conditions: Vec<Matcher>,
    base_conditions: Vec<Matcher>,
    event: Option<String>,
    scale: Option<Scale>,
    /// With one, the stacks are left out, and its source lines are sent.
    function: Option<Pattern>,
    /// Labels that a timeline must have, though summaries lack them.
    by: Vec<String>,
}

impl FromStr for Parameters {
    type Err = String;

    fn from_str(query: &str) -> Result<Self, String> {
        let mut parameters = Self::default();
        let Self { range, base, conditions, base_conditions, event, scale, function, by } =
            &mut parameters;
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let time = || {
                let time = value
                    .parse::<u64>()
                    .ok()
                    .and_then(|it| i64::try_from(it).ok()?.checked_mul(1_000_000));
                time.map(Some).ok_or(format!("{key} must be milliseconds since 1970"))
            };
            match &*key {
                "since" => range.since = time()?,
                "until" => range.until = time()?,
                "base-since" => base.since = time()?,
                "base-until" => base.until = time()?,
                "event" if event_names().any(|name| name == value) => *event = Some(value.into()),
                "event" => return Err(format!("there is no event {}", text::printable(&value))),
                "scale" => {
                    *scale =
                        Some(Scale::from_str(&value, false).map_err(|_| "there is no such scale")?)
                }
                "function" | "by" if value.len() > limits::NAME_BYTES => {
                    return Err(format!("{key} is too long"));
                }
                "function" => *function = Some(Pattern::exact(&value)?),
                "by" => *by = vec![value.into()],
                "where" | "base-where" => {
                    let conditions =
                        if key == "where" { &mut *conditions } else { &mut *base_conditions };
                    if conditions.len() == MOST_CONDITIONS || value.len() > LONGEST_CONDITION {
                        return Err("there are too many conditions, or one is too long".into());
                    }
                    conditions.push(value.parse()?);
                }
                key => return Err(format!("there is no parameter {}", text::printable(key))),
            }
        }
        Ok(parameters)
    }
}

impl WebQuery {
    pub async fn answer(
        self,
        parameters: Parameters,
        query_config: QueryConfig,
        mut output: impl Write,
    ) -> Result<()> {
        let sources = vec![Source::open(&query_config.store)?];
        let Parameters { range, base, conditions, base_conditions, event, scale, function, by } =
            parameters;
        let current = Selection { sources, range, conditions };
        let base = current.base(None, base, base_conditions);
        let stack_table = match self {
            Self::Timeline => {
                Some(Detail { labels: LabelsKept::All, has_stacks: false, has_times: true })
            }
            Self::Stacks => Some(Detail {
                labels: LabelsKept::Only(Vec::new()),
                has_stacks: function.is_none(),
                has_times: false,
            }),
            Self::Pprof => None,
        };
        let query = Query {
            base,
            current,
            read_limit: Some(MOST_BYTES),
            conceals_addresses: true,
            options: AggregateOptions {
                event,
                scale,
                by,
                lines: function,
                pprof: stack_table.is_none(),
                stack_table,
                ..AggregateOptions::default()
            },
            symbols: SymbolSources { folders: query_config.symbols, servers: None },
        };
        let mut aggregate = query.answer().await?;
        match aggregate.take_profile()? {
            Some(profile) => profile.write_gzipped(&mut output),
            None => view::write_dataset(&aggregate, &query_config.source, &mut output),
        }
        .and_then(|()| output.flush())
        .context("cannot send the answer")
    }
}
