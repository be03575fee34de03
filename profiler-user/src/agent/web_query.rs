//! What the web page can ask about the store, and how a query process answers it.

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::ValueEnum;
use engine::page::{Archive, MOST_SLICES};
use engine::query::{Activity, Need, Options, Pattern, Scale, Selection, Sides, event_names};
use engine::view::{heat_map, source};

use crate::model::{limits, text};
use crate::profile::{CodeKept, Detail, LabelsKept};
use crate::reading::{self, Query, Source};
use crate::session::SymbolSources;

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
    /// One function's source lines, as text.
    Lines,
    /// As JSON.
    HeatMap,
    Pprof,
}

/// A URL's query. Times are milliseconds since 1970.
#[derive(Clone, Default)]
pub struct Parameters {
    current: Selection,
    base: Selection,
    event: Option<String>,
    scale: Option<Scale>,
    /// As a page's URL has it.
    function: String,
    /// Labels that a timeline must have, though summaries lack them.
    by: Vec<String>,
    /// The waiting threads of a heat map.
    activities: Vec<Activity>,
}

impl FromStr for Parameters {
    type Err = String;

    fn from_str(query: &str) -> Result<Self, String> {
        let mut parameters = Self::default();
        let Self { current, base, event, scale, function, by, activities } = &mut parameters;
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let time = || {
                let time = value
                    .parse::<u64>()
                    .ok()
                    .and_then(|it| i64::try_from(it).ok()?.checked_mul(1_000_000));
                time.map(Some).ok_or(format!("{key} must be milliseconds since 1970"))
            };
            match &*key {
                "since" => current.range.since = time()?,
                "until" => current.range.until = time()?,
                "base-since" => base.range.since = time()?,
                "base-until" => base.range.until = time()?,
                "event" if event_names().any(|name| name == value) => *event = Some(value.into()),
                "event" => return Err(format!("there is no event {}", text::printable(&value))),
                "scale" => *scale = Some(value.parse().map_err(|_| "there is no such scale")?),
                "function" | "by" if value.len() > 2 * limits::NAME_BYTES => {
                    return Err(format!("{key} is too long"));
                }
                "function" => *function = value.into(),
                "activity" if activities.len() < Activity::ALL.len() => {
                    activities.push(value.parse().map_err(|_| "there is no such activity")?)
                }
                "by" => *by = vec![value.into()],
                "where" | "base-where" => {
                    let conditions =
                        if key == "where" { &mut current.conditions } else { &mut base.conditions };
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
        let Parameters { current, base, event, scale, function, by, activities } = parameters;
        let need = match self {
            Self::Timeline => {
                Need::Archive(Detail::in_slices(LabelsKept::All, CodeKept::Markers, MOST_SLICES))
            }
            Self::Stacks => Need::Archive(Detail {
                // Each place's count and longest wait go by them.
                keeps_times: matches!(event.as_deref(), Some("wait" | "wall")),
                ..Detail::in_slices(LabelsKept::of_places(), CodeKept::Functions, 1)
            }),
            Self::Lines => Need::Lines(Pattern::choice(&function)),
            Self::HeatMap => heat_map::need(current.range, activities)?,
            Self::Pprof => Need::Pprof { has_every_window: false },
        };
        let (code, sides) = (need.code(), Sides::new(current, base, false));
        let query = Query {
            sources: vec![Source::open(&query_config.store)?],
            base_sources: Vec::new(),
            options: Options { sides, event, scale, by, ..reading::options(vec![need]) },
            symbols: SymbolSources { folders: query_config.symbols, servers: None },
            read_limit: Some(MOST_BYTES),
            conceals_addresses: true,
        };
        let mut aggregate = query.answer().await?;
        let sent = if let Some(archive) = Archive::take(&mut aggregate, code, true) {
            archive.write_gzipped(&mut output)
        } else if let Some(profile) = aggregate.take_profile()? {
            profile.write_gzipped(&mut output)
        } else if let Some(heat_map) = heat_map::of(&aggregate) {
            serde_json::to_writer(&mut output, &heat_map).map_err(Into::into)
        } else {
            aggregate.sources = reading::excerpts(&aggregate, &query_config.source, true);
            output.write_all(source::of_chosen(&aggregate).as_bytes())
        };
        sent.and_then(|()| output.flush()).context("cannot send the answer")
    }
}
